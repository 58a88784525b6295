package ingress

import (
	"crypto/tls"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailspan/tailspan/internal/proxy/httpproxy"
)

const labelRoute = "route"

var expiryDesc = prometheus.NewDesc("tailspan_proxy_certificate_expiry_timestamp_seconds",
	"When the first of a route's certificates expires.", []string{labelRoute}, nil)

// expiries exports, for each route that has certificates, when the first of them expires.
type expiries struct {
	byRoute atomic.Pointer[map[string]time.Time]
}

func (e *expiries) set(all []httpproxy.Route, issued func(name string) *tls.Certificate) {
	byRoute := map[string]time.Time{}
	for _, route := range all {
		note := func(c *tls.Certificate) {
			if first, ok := byRoute[route.ID]; c != nil && c.Leaf != nil && (!ok || c.Leaf.NotAfter.Before(first)) {
				byRoute[route.ID] = c.Leaf.NotAfter
			}
		}
		for _, key := range route.Ingress.Keys() {
			note(route.Keys[key])
		}
		if route.Ingress.Automatic() {
			note(issued(route.Name))
		}
	}
	e.byRoute.Store(&byRoute)
}

func (e *expiries) Describe(out chan<- *prometheus.Desc) { out <- expiryDesc }

func (e *expiries) Collect(out chan<- prometheus.Metric) {
	if byRoute := e.byRoute.Load(); byRoute != nil {
		for id, at := range *byRoute {
			out <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(at.Unix()), id)
		}
	}
}
