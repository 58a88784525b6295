package ingress

import (
	"context"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/tailspan/tailspan/internal/proxy/endpoints"
	"github.com/tailspan/tailspan/internal/proxy/guard"
	"github.com/tailspan/tailspan/internal/proxy/plane"
	"github.com/tailspan/tailspan/internal/routes"
)

// attemptTimeout is what a connection gives each endpoint that it tries, but the last.
const attemptTimeout = 2 * time.Second

// backend spreads connections over a routes.Backend.
type backend struct {
	*routes.Backend
	dial   plane.Dialer
	finder *endpoints.Finder
	turn   atomic.Uint32
	// early holds a new Service's Pods, which are tried first until its cluster IP is sure to work. until is that time.
	early *backend
	until time.Time
	fresh time.Time
}

// newBackend starts at any address, or a table that changes often would favour one.
func newBackend(to *routes.Backend, env plane.Env) *backend {
	b := &backend{Backend: to, dial: env.DialCluster, finder: env.Endpoints}
	b.turn.Store(rand.Uint32N(math.MaxUint16))
	return b
}

// backendOf returns the backend of a port that forwards bytes.
func (p *Plane) backendOf(port routes.Port, early *routes.Early) *backend {
	b := newBackend(port.Backend, p.env)
	for i := 0; early != nil && i < len(early.Ports); i++ {
		if first := early.Ports[i]; first.Protocol == port.Protocol && first.Port == port.Port && first.Backend != nil {
			b.early = newBackend(first.Backend, p.env)
			b.early.until, b.early.fresh = time.Unix(early.Until, 0), early.FreshUntil()
			p.env.Endpoints.Expect(first.Backend, b.early.fresh)
		}
	}
	return b
}

// connect dials the backend. Where it has no port, as behind routes.AnyPort, the one that the client dialled is used.
func (b *backend) connect(ctx context.Context, protocol routes.Protocol, client netip.Addr, dialled uint16) (net.Conn, error) {
	if b.early != nil && time.Now().Before(b.early.until) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		if conn, err := b.early.connect(attempt, protocol, client, dialled); err == nil {
			return conn, nil
		}
	}
	query := endpoints.Query{Backend: b.Backend, Client: client, Turn: b.turn.Add(1), Dialled: dialled, Until: b.until, Fresh: b.fresh}
	targets := b.finder.Targets(ctx, query)
	err := endpoints.ErrNone
	for i, target := range targets {
		attempt, cancel := ctx, context.CancelFunc(func() {})
		if i < len(targets)-1 {
			attempt, cancel = context.WithTimeout(ctx, attemptTimeout)
		}
		var conn net.Conn
		conn, err = b.dial(guard.Outside(attempt, b.Fence), protocol.Network(), target)
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}
