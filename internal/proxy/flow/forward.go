package flow

import (
	"context"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailspan/tailspan/internal/proxy/stream"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	dialTimeout = 10 * time.Second
	// handshakeTimeout is how long a backend's connection waits for its client to finish connecting.
	handshakeTimeout = 20 * time.Second
)

// Dial opens the connection to a route's backend or target.
type Dial func(context.Context) (net.Conn, error)

// Connect dials for a client that has not been answered yet. It returns what serves the client's connection until
// it ends, or nil if the client is to be refused.
func (r *Route) Connect(protocol routes.Protocol, dial Dial) func(client net.Conn) {
	return r.ConnectFor("", protocol, dial)
}

// ConnectFor is Connect on behalf of a part of the route, as in Assign.
func (r *Route) ConnectFor(part string, protocol routes.Protocol, dial Dial) func(client net.Conn) {
	p, leave := r.enter(protocol, part)
	if p == nil {
		return nil
	}
	backend := r.dial(p.ctx, dial)
	if backend == nil {
		leave()
		return nil
	}
	// The stack does not report a client's handshake that fails, so the backend's connection has a time limit.
	limit := time.AfterFunc(handshakeTimeout, p.cancel)
	keep := context.AfterFunc(p.ctx, func() {
		limit.Stop()
		stream.Of(backend).Reset()
		leave()
	})
	return func(client net.Conn) {
		limit.Stop()
		if !keep() {
			stream.Of(client).Reset()
			return
		}
		defer leave()
		if protocol == routes.UDP {
			p.joinUDP(client, backend)
			return
		}
		p.own(stream.Of(client))
		p.own(stream.Of(backend))
		r.joinTCP(p.ctx, client, backend)
	}
}

// Forward is Connect for a client that has been accepted, and so can only be reset. It returns when both have ended.
func (r *Route) Forward(protocol routes.Protocol, client net.Conn, dial Dial) {
	if serve := r.Connect(protocol, dial); serve != nil {
		serve(client)
	} else {
		stream.Of(client).Reset()
	}
}

// Join is Forward for a TCP connection that is already inside Serve.
func (r *Route) Join(client net.Conn, dial Dial) {
	if backend := r.dial(r.ctx, dial); backend != nil {
		r.joinTCP(r.ctx, client, backend)
	} else {
		stream.Of(client).Reset()
	}
}

// Serve runs handle on an accepted TCP connection, within the limits. It then closes the connection, and returns
// once the client has all that was written.
func (r *Route) Serve(conn net.Conn, handle func()) {
	r.hold(conn, func(_ *place, client *stream.Conn) {
		handle()
		_ = client.Close()
		client.AwaitSent()
	})
}

// hold keeps a place for a TCP client while use runs. It resets a client that gets none, or loses it.
func (r *Route) hold(conn net.Conn, use func(*place, *stream.Conn)) {
	client := stream.Of(conn)
	p, leave := r.enter(routes.TCP, "")
	if p == nil {
		client.Reset()
		return
	}
	defer leave()
	defer context.AfterFunc(p.ctx, client.Reset)()
	p.own(client)
	use(p, client)
}

// dial returns nil if it fails.
func (r *Route) dial(ctx context.Context, dial Dial) net.Conn {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	backend, err := dial(ctx)
	if err != nil {
		r.fail("dial")
		return nil
	}
	return backend
}

func (r *Route) joinTCP(ctx context.Context, client, backend net.Conn) {
	toBackend, toClient := r.ByteCounters()
	stream.Join(ctx, stream.End{Conn: client, Count: toClient.Add}, stream.End{Conn: backend, Count: toBackend.Add})
}

// ByteCounters returns the counters of the route's bytes.
func (r *Route) ByteCounters() (toBackend, toClient prometheus.Counter) {
	r.counting.Do(func() {
		r.toBackend, r.toClient = r.tracker.bytes.WithLabelValues(r.id, "to_backend"), r.tracker.bytes.WithLabelValues(r.id, "to_client")
	})
	return r.toBackend, r.toClient
}
