package observe

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tailspan/tailspan/internal/version"
)

func init() {
	promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "tailspan_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version.String()},
	}).Set(1)
}
