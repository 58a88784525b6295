// Package memory keeps a proxy inside its container's memory limit. A connection whose reader is slow fills
// megabytes of buffers, and tsnet's network stack does not limit their sum.
package memory

import (
	"context"
	"runtime"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/tailspan/tailspan/internal/proxy/flow"
)

const (
	tick = 100 * time.Millisecond
	// patience is how many ticks make a connection with data waiting a stalled one.
	patience = 30
	// A byte in a buffer takes at least this many of memory, with its packet's headers and padding.
	overhead = 2
	// Buffers stay large until the data that waits in buffers comes to this part of the limit.
	crowdDivisor = 16
)

// The steps, in percent of the limit. Use is read only at a collection, and can grow by half until the next.
const (
	relaxedPercent  = 20
	tightPercent    = 25
	aimPercent      = 45
	shortPercent    = 50
	fullPercent     = 60
	criticalPercent = 70
)

// Guard takes a further step as memory fills: it shrinks buffers, resets stalled connections, refuses new ones,
// and at last resets any that has data waiting.
type Guard struct {
	limit       int64
	flows       *flow.Tracker
	buffers     *buffers
	stalls      stalls
	arrivals    arrivals
	ticks       int
	tight, full bool
	resets      prometheus.Counter
	log         logr.Logger
}

// NewGuard returns a guard that has not started. The limit is in bytes; with none, the guard only exports its metric.
func NewGuard(limit int64, network *stack.Stack, flows *flow.Tracker, registry prometheus.Registerer, log logr.Logger) *Guard {
	g := &Guard{limit: limit, flows: flows, buffers: newBuffers(network), log: log}
	g.resets = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "tailspan_proxy_stalled_resets_total", Help: "Stalled connections that were reset to stay within the memory limit.",
	})
	registry.MustRegister(g.resets)
	return g
}

// Run guards until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	for ; g.limit > 0 && ctx.Err() == nil; time.Sleep(tick) {
		g.step(used() * 100 / g.limit)
	}
}

// step takes the part of the limit that is in use.
func (g *Guard) step(percent int64) {
	g.ticks++
	if full := percent >= fullPercent; full != g.full {
		g.full = full
		g.flows.SetFull(full)
		g.log.Info("Memory has crossed the level at which new connections are refused", "refusing", full, "percentOfLimit", percent)
	}
	if percent < relaxedPercent || (percent < tightPercent && !g.tight) {
		g.buffers.release()
		g.tight, g.stalls, g.arrivals = false, nil, nil
		return
	}
	connections := g.buffers.connections()
	g.stalls, g.arrivals = g.stalls.next(connections), g.arrivals.next(connections, g.ticks)
	if g.tight = g.stalls.bytes() >= g.limit/crowdDivisor; g.tight {
		g.buffers.shrink(connections)
	} else {
		g.buffers.release()
	}
	if percent < shortPercent {
		return
	}
	age := patience
	if percent >= criticalPercent {
		age = 0
	}
	// A collection can take seconds on a busy node, so one step frees all that is needed.
	stalled := g.stalls.toReset(g.arrivals, age, (percent-aimPercent)*g.limit/100/overhead)
	g.reset(stalled)
	// Only a collection brings the reading down, and a proxy that refuses connections may never start one.
	if len(stalled) > 0 || (g.full && g.ticks%patience == 0) {
		runtime.GC()
	}
	// Pools keep freed buffers through one collection, and at this step a stale reading costs healthy connections.
	if len(stalled) > 0 && percent >= criticalPercent {
		runtime.GC()
	}
}

func (g *Guard) reset(connections []*tcp.Endpoint) {
	if len(connections) == 0 {
		return
	}
	ends := map[flow.Ends]bool{}
	for _, c := range connections {
		ends[endsOf(c)] = true
	}
	g.flows.Cut(ends)
	for _, c := range connections {
		c.Abort()
	}
	g.resets.Add(float64(len(connections)))
}
