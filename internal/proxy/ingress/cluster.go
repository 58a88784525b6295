package ingress

import (
	"container/list"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailspan/tailspan/internal/proxy/flow"
	"github.com/tailspan/tailspan/internal/proxy/httpproxy"
	"github.com/tailspan/tailspan/internal/proxy/stream"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	// maxUnnamed bounds the connections that have not yet said which name they want, and so are in no route's share.
	maxUnnamed = 1024
	// maxFromCluster leaves most of a proxy's connections to the tailnet, since any Pod can open these.
	maxFromCluster = flow.MaxConnections / 4
	// acceptBackoff keeps a listener from spinning while the process is out of file descriptors.
	acceptBackoff = 100 * time.Millisecond
)

// cluster takes the connections of Pods, which have looked up a route's name in the cluster's DNS. All routes share its ports,
// and are told apart by the name that a client asks for.
type cluster struct {
	*web
	listeners map[routes.ClusterPort]net.Listener
	// ids has the route of each name.
	ids     atomic.Pointer[map[string]string]
	unnamed unnamed
	callers callers
}

// apply comes after the web server has its routes.
func (c *cluster) apply(ports []routes.ClusterPort) {
	ids := map[string]string{}
	for i := 0; len(ports) > 0 && i < len(c.served); i++ {
		for _, name := range append([]string{c.served[i].Name}, c.served[i].Ingress.Aliases...) {
			ids[name] = c.served[i].ID
		}
	}
	c.ids.Store(&ids)
	for port, l := range c.listeners {
		if !slices.Contains(ports, port) {
			_ = l.Close()
			delete(c.listeners, port)
		}
	}
	for _, port := range ports {
		if c.listeners[port] != nil {
			continue
		}
		// The tailnet's clients must not depend on this, so it is no failure of a route.
		l, err := net.Listen("tcp", net.JoinHostPort(c.env.ListenHost, strconv.Itoa(int(port.Listen))))
		if err != nil {
			c.env.Log.Error(err, "Pods cannot reach a port by its routes' names", "port", port.Port)
			c.recheck.Reset(recheckInterval)
			continue
		}
		c.listeners[port] = l
		go c.accept(l, port.Port)
	}
}

func (c *cluster) accept(l net.Listener, port uint16) {
	for {
		switch conn, err := l.Accept(); {
		case err == nil:
			go c.serve(c.env.Streams.Cluster(conn), port)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptBackoff)
		}
	}
}

func (c *cluster) serve(client net.Conn, port uint16) {
	from := stream.AddrPort(client.RemoteAddr()).Addr()
	if !c.callers.enter(from) {
		stream.Of(client).Reset()
		return
	}
	defer c.callers.leave(from)
	leave := c.unnamed.enter(stream.Of(client))
	hello := httpproxy.ReadHello(client)
	leave()
	id, found := routes.LookUp(*c.ids.Load(), hello.Name)
	if !found {
		stream.Of(client).Reset()
		return
	}
	c.env.Flows.Route(id).Serve(client, func() { c.server.ServeCluster(id, port, client, hello) })
}

// unnamed holds the connections that are still to name a route. The oldest gives way, so silent clients lock no other out.
type unnamed struct {
	mu      sync.Mutex
	waiting list.List
}

func (u *unnamed) enter(conn *stream.Conn) (leave func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.waiting.Len() >= maxUnnamed {
		u.waiting.Remove(u.waiting.Front()).(*stream.Conn).Reset()
	}
	place := u.waiting.PushBack(conn)
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.waiting.Remove(place)
	}
}

// callers counts each Pod's connections. One gets another only while it holds fewer than are free, so some are left for the next.
type callers struct {
	mu    sync.Mutex
	held  map[netip.Addr]int
	total int
}

func (c *callers) enter(from netip.Addr) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[from] >= maxFromCluster-c.total {
		return false
	}
	if c.held == nil {
		c.held = map[netip.Addr]int{}
	}
	c.held[from]++
	c.total++
	return true
}

func (c *callers) leave(from netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total--
	c.held[from]--
	if c.held[from] == 0 {
		delete(c.held, from)
	}
}
