package kube

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const gatherTimeout = 5 * time.Second

// Gauge reports one value.
type Gauge func(desc *prometheus.Desc, value float64, labels ...string)

// AddGauges has the leader export gauges that are counted afresh for each scrape, so none outlives its object.
func AddGauges(mgr manager.Manager, gather func(context.Context, Gauge) error, descs ...*prometheus.Desc) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		c := &collector{gather: gather, descs: descs}
		if err := metrics.Registry.Register(c); err != nil {
			return err
		}
		<-ctx.Done()
		metrics.Registry.Unregister(c)
		return nil
	}))
}

type collector struct {
	gather func(context.Context, Gauge) error
	descs  []*prometheus.Desc
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), gatherTimeout)
	defer cancel()
	err := c.gather(ctx, func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	})
	if err != nil {
		out <- prometheus.NewInvalidMetric(c.descs[0], err)
	}
}
