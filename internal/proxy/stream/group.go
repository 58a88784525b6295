package stream

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"tailscale.com/syncs"

	"github.com/tailspan/tailspan/internal/routes"
)

const (
	maxCheckInterval = 5 * time.Second
	// spareProbes is the keepalive count. It is high so that the group's timeout ends a connection, and not the stack.
	spareProbes = 20
	// flushTime is the time that packets are given to pass through WireGuard's queues.
	flushTime = 250 * time.Millisecond
)

// Group is the TCP connections of one proxy. It ends those whose peer has gone without a word.
type Group struct {
	// Buffers are lent to the connections that are busy.
	Buffers Buffers

	// timeout is how long a peer may leave every packet unanswered.
	timeout time.Duration

	lastReset syncs.AtomicValue[time.Time]

	mu    sync.Mutex
	conns map[*Conn]struct{}
}

// NewGroup returns a group that gives up on a peer after the given silence, once it runs.
func NewGroup(deadPeerTimeout time.Duration) *Group {
	return &Group{timeout: deadPeerTimeout, conns: map[*Conn]struct{}{}}
}

func (g *Group) keepAlive() net.KeepAliveConfig {
	idle, interval := routes.KeepAlive(g.timeout)
	return net.KeepAliveConfig{Enable: true, Idle: idle, Interval: interval, Count: spareProbes}
}

// maxBackoff bounds the wait between retransmissions, so that a peer that is there is heard from in time.
func (g *Group) maxBackoff() time.Duration { return min(g.timeout/6, 2*time.Minute) }

// Cluster adds a connection on the Pod's own network. What is not TCP is returned as it is.
func (g *Group) Cluster(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	return g.add(newKernel(tcp))
}

func (g *Group) add(s socket) *Conn {
	c := newConn(s, g)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns[c] = struct{}{}
	return c
}

func (g *Group) remove(c *Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.conns, c)
}

func (g *Group) all() []*Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.conns))
}

// ResetAll resets every connection, and returns when the resets have had time to leave.
func (g *Group) ResetAll() {
	for _, c := range g.all() {
		c.Reset()
	}
	g.FlushResets()
}

// FlushResets returns when the resets so far have had time to leave.
func (g *Group) FlushResets() {
	time.Sleep(max(flushTime/10, flushTime-time.Since(g.lastReset.Load())))
}

// Run watches the connections until ctx ends. Keepalives alone would not do: a stack sends none while it has data
// in flight, and a connection's end goes unnoticed while nothing reads from it.
func (g *Group) Run(ctx context.Context) {
	for interval := min(g.keepAlive().Interval, maxCheckInterval); ctx.Err() == nil; time.Sleep(interval) {
		for _, c := range g.all() {
			c.check(time.Now())
		}
	}
}

func (c *Conn) check(now time.Time) {
	c.tuneOnce()
	s := c.status()
	c.Backlog(now)
	c.mu.Lock()
	silent := c.heard.unchanged(s.segments, now) >= c.group.timeout && s.probing
	c.mu.Unlock()
	switch closed := c.closed.Load(); {
	case s.ended && closed:
		c.group.remove(c)
	case s.ended, silent && s.finished && !closed:
		// What has arrived can still be read.
		c.end()
	case silent:
		c.Reset()
	}
}
