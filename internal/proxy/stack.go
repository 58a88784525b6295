package proxy

import (
	"cmp"
	"context"
	"net"
	"sync"

	"tailscale.com/ipn"
	"tailscale.com/wgengine/netstack"

	"github.com/tailspan/tailspan/internal/proxy/guard"
	"github.com/tailspan/tailspan/internal/proxy/ingress"
	"github.com/tailspan/tailspan/internal/proxy/memory"
	"github.com/tailspan/tailspan/internal/proxy/plane"
	"github.com/tailspan/tailspan/internal/proxy/private"
	"github.com/tailspan/tailspan/internal/proxy/stream"
	"github.com/tailspan/tailspan/internal/routes"
)

// beforeLogin is a state store that calls a function when it is first read. tsnet reads it after it has made its
// WireGuard device and before it logs in, and offers no other hook in between.
type beforeLogin struct {
	ipn.StateStore
	once func()
}

func (s beforeLogin) ReadState(id ipn.StateKey) ([]byte, error) {
	s.once()
	return s.StateStore.ReadState(id)
}

// hookDevice must be called before the device starts.
func (n *node) hookDevice(ctx context.Context, c Config) {
	n.server.Store = &beforeLogin{n.server.Store, sync.OnceFunc(func() {
		n.rejections.Listen(n.server.Sys().Tun.Get())
		ingress.AdmitFragments(n.server.Sys().Tun.Get())
		// watchStreams reports a stack that cannot be found.
		if stack, err := private.Stack(n.server.Sys().Netstack.Get()); err == nil {
			stream.DelayFINAcks(n.server.Sys().Tun.Get(), stack)
		}
		if err := memory.LimitQueues(ctx, n.server.Sys(), c.MemoryLimit); err != nil {
			c.Log.Error(err, "WireGuard's queues are not limited, so fast transfers may take more memory")
		}
	})}
}

// watchStreams looks after the proxy's TCP connections and their memory until ctx ends.
func (p *Proxy) watchStreams(ctx context.Context, network *netstack.Impl) *stream.Tailnet {
	c := p.config
	stack, err := private.Stack(network)
	if err != nil {
		c.Log.Error(err, "Connections on the tailnet get no keepalives, and end with a FIN in place of a reset")
	}
	if private.ErrQueued != nil {
		c.Log.Error(private.ErrQueued, "Stalled connections on the tailnet go unnoticed, and a reset may overtake their data")
	}
	streams := stream.NewGroup(cmp.Or(c.DeadPeerTimeout, routes.DefaultDeadPeerTimeout)).Tailnet(network, stack)
	go streams.Run(ctx)
	go memory.NewGuard(c.MemoryLimit, streams, p.flows, c.Metrics, c.Log).Run(ctx)
	return streams
}

// dialer returns what connects on the Pod's own network. A router's packet filter admits only the routes that an admin gave it.
func (p *Proxy) dialer(device routes.Device) plane.Dialer {
	// A connection gets its keepalive settings when it joins a group.
	dialer := &net.Dialer{KeepAlive: -1}
	switch {
	case p.config.DialCluster != nil:
		return p.config.DialCluster
	case device.Router != nil:
		return dialer.DialContext
	}
	dialer.ControlContext = guard.New(p.config.PodIPs, net.DefaultResolver.LookupAddr).Control
	return dialer.DialContext
}

// dialInto returns a dialer whose TCP connections are in a group.
func dialInto(group *stream.Group, dial plane.Dialer) plane.Dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return group.Cluster(conn), nil
	}
}
