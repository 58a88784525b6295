// Package flow forwards the connections and UDP flows of each route, and counts and limits them.
package flow

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"tailscale.com/syncs"

	"github.com/tailspan/tailspan/internal/proxy/stream"
	"github.com/tailspan/tailspan/internal/routes"
)

// The limits of one proxy. At them, a new connection or flow displaces one of a route that holds more, or is refused.
const (
	MaxConnections = 8192
	MaxUDPFlows    = 4096
)

const pollInterval = 50 * time.Millisecond

// Tracker knows every open connection of a proxy.
type Tracker struct {
	// Log is for failed dials, and Now tells their time. Both may be set before the first connection.
	Log logr.Logger
	Now func() time.Time

	connections, udpFlows atomic.Int64
	// lastOpened is in Unix nanoseconds.
	lastOpened atomic.Int64
	udp        udpTable
	shares     shares

	opened, bytes, failed *prometheus.CounterVec

	logs *rate.Limiter
	// suspects are the routes that have failed lately.
	suspects syncs.Map[*Route, struct{}]

	mu     sync.Mutex
	routes map[string]*Route
}

// NewTracker returns a tracker that exports its counters to registry.
func NewTracker(registry prometheus.Registerer) *Tracker {
	counter := func(name, help, label string) *prometheus.CounterVec {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"route", label})
		registry.MustRegister(c)
		return c
	}
	t := &Tracker{
		Now: time.Now, logs: rate.NewLimiter(logsPerSecond, logBurst),
		routes: map[string]*Route{}, shares: shares{bySocket: map[*stream.Conn]*place{}},
		opened: counter("tailspan_proxy_connections_total", "TCP connections and UDP flows accepted.", "protocol"),
		bytes:  counter("tailspan_proxy_bytes_total", "Bytes forwarded, towards the backend or the client.", "direction"),
		failed: counter("tailspan_proxy_errors_total", "Connections that were refused or could not be forwarded.", "reason"),
	}
	for protocol, open := range map[routes.Protocol]*atomic.Int64{routes.TCP: &t.connections, routes.UDP: &t.udpFlows} {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "tailspan_proxy_open_connections", Help: "TCP connections and UDP flows that are open.",
			ConstLabels: prometheus.Labels{"protocol": protocol.Network()},
		}, func() float64 { return float64(open.Load()) }))
	}
	return t
}

// Route is the connections of one route. They outlive changes to the route, and end when it is removed.
type Route struct {
	tracker *Tracker
	id      string
	ctx     context.Context
	cancel  context.CancelFunc

	// The byte counters are made at first use, so that an idle route exports none.
	counting            sync.Once
	toBackend, toClient prometheus.Counter

	mu sync.Mutex
	// records are about the version of the route that since names.
	since    int64
	records  map[Destination]*record
	refusals streak
	excused  bool
}

// Route returns the route with the given ID.
func (t *Tracker) Route(id string) *Route {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.routes[id] == nil {
		ctx, cancel := context.WithCancel(context.Background())
		t.routes[id] = &Route{tracker: t, id: id, ctx: ctx, cancel: cancel, records: map[Destination]*record{}}
	}
	return t.routes[id]
}

// Keep drops the routes that a table does not have, or only reserves, and forgets the failures of those that have changed.
func (t *Tracker) Keep(table *routes.Table) {
	t.mu.Lock()
	ids := slices.Collect(maps.Keys(t.routes))
	t.mu.Unlock()
	for _, id := range ids {
		if route, ok := table.Route(id); !ok || route.Reserved != nil {
			t.Drop(id)
		} else {
			t.Route(id).revise(route.Since)
		}
	}
}

// Drop resets a route's connections and removes its counters. The Route that it had refuses all from then on.
func (t *Tracker) Drop(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.routes[id] == nil {
		return
	}
	t.routes[id].cancel()
	delete(t.routes, id)
	for _, counter := range []*prometheus.CounterVec{t.opened, t.bytes, t.failed} {
		counter.DeletePartialMatch(prometheus.Labels{"route": id})
	}
}

// ResetDropped returns once the connections of every dropped route have been reset. Drop only begins that.
func (t *Tracker) ResetDropped() {
	t.shares.mu.Lock()
	sockets := maps.Clone(t.shares.bySocket)
	t.shares.mu.Unlock()
	for socket, p := range sockets {
		if p.route.ctx.Err() != nil {
			socket.Reset()
		}
	}
}

// AwaitQuiet returns once nothing new has arrived for the given time, counted from now at the earliest.
func (t *Tracker) AwaitQuiet(ctx context.Context, quiet time.Duration) {
	start := time.Now()
	poll(ctx, func() bool {
		return time.Since(start) >= quiet && time.Since(time.Unix(0, t.lastOpened.Load())) >= quiet
	})
}

// Drain returns once no TCP connection is open.
func (t *Tracker) Drain(ctx context.Context) {
	poll(ctx, func() bool { return t.connections.Load() == 0 })
}

func poll(ctx context.Context, done func() bool) {
	for !done() && ctx.Err() == nil {
		time.Sleep(pollInterval)
	}
}

// fail counts a connection that was not forwarded. reason is one of a few fixed words.
func (r *Route) fail(reason string) {
	if r.ctx.Err() == nil {
		r.tracker.failed.WithLabelValues(r.id, reason).Inc()
	}
}

// enter takes a place for a connection or flow of a part of the route. It returns nil if there is none.
func (r *Route) enter(protocol routes.Protocol, part string) (p *place, leave func()) {
	open, bytes := &r.tracker.connections, int64(connectionBytes)
	if protocol == routes.UDP {
		open, bytes = &r.tracker.udpFlows, udpFlowBytes
		r.tracker.udp.shed()
	}
	p = r.take(protocol, r.accountOf(part), bytes)
	if p == nil {
		return nil, nil
	}
	open.Add(1)
	r.tracker.lastOpened.Store(time.Now().UnixNano())
	r.tracker.opened.WithLabelValues(r.id, protocol.Network()).Inc()
	return p, func() {
		p.release()
		open.Add(-1)
	}
}
