package httpproxy

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tailspan/tailspan/internal/proxy/access"
)

// forwarded holds the requests of a connection that have gone to a backend, so that they can be revoked.
type forwarded struct {
	mu sync.Mutex
	// open leads to what cancels each request.
	open map[*exchange]context.CancelFunc
	// last stands for the connection while it is idle.
	last *exchange
}

func (f *forwarded) add(x *exchange, cancel context.CancelFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open == nil {
		f.open = map[*exchange]context.CancelFunc{}
	}
	f.open[x], f.last = cancel, nil
}

// remove takes any request that has been answered, and returns the policy that refused or revoked it, if any.
func (f *forwarded) remove(x *exchange) (refusal *access.Policy) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, wasOpen := f.open[x]
	delete(f.open, x)
	f.last = nil
	if wasOpen && len(f.open) == 0 {
		f.last = x
	}
	return x.refusal
}

// review ends the requests that the caller may no longer make, and an idle connection whose last request was one.
func (c *conn) review() {
	f := &c.forwarded
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last != nil && f.last.review() != nil {
		f.last = nil
		c.socket.Reset()
	}
	for x, cancel := range f.open {
		if x.refusal != nil {
			continue
		}
		x.refusal = x.review()
		if x.refusal == nil {
			continue
		}
		if x.r.ProtoMajor == 1 {
			c.socket.Reset()
		} else {
			// This resets the one stream, even if its handler waits for the client to read.
			_ = http.NewResponseController(x.w).SetWriteDeadline(time.Unix(1, 0))
		}
		cancel()
	}
}

// review judges a request as if it were made now. If it would no longer go to its backend, its old policies hold too.
func (x *exchange) review() *access.Policy {
	if p := x.conn.site.port(x.conn.port); p != nil && p != x.judgedBy {
		now, host := demands{terms: p.terms}, canonicalHost(x.r.Host)
		var found *match
		if l := p.listeners.closest(host); l != nil {
			found = l.find(host, &probe{Request: x.r, key: normal.key(x.path)})
			now = l.demandsOn(x.r, host, x.path, found)
		}
		if found == nil || found.rule.set != x.match.rule.set || !found.rule.leadsTo(x.backend) {
			now.add(p.rules.Renew(x.demands.terms))
			now.paths = append(askedPaths(x.r, x.path, x.match), x.match.rewrittenPaths(x.path)...)
		}
		x.judgedBy, x.demands = p, now
	}
	return x.server.options.Guard.Review(x.conn.call(), x.demands.terms, x.demands.paths)
}

func (r *rule) leadsTo(backend string) bool {
	return slices.ContainsFunc(r.targets, func(t target) bool { return t.upstream != nil && t.upstream.name == backend })
}

// streamTerms returns what gives the present terms of a connection that is routed by its server name.
func (c *conn) streamTerms(judgedBy *port, way access.Way) func() access.Terms {
	return func() access.Terms {
		p := c.site.port(c.port)
		if p == nil || p == judgedBy {
			return way.Terms
		}
		judgedBy = p
		switch l := p.listeners.closest(c.serverName); {
		case l == nil:
			way = way.Outlive(p.terms, p.rules)
		case len(l.streams.closest(c.serverName).shares) == 0:
			way = way.Outlive(l.terms, p.rules)
		default:
			way = way.Follow(l.streams.closest(c.serverName).way, p.rules)
		}
		return way.Terms
	}
}
