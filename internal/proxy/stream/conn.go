// Package stream carries TCP connections so that their two ends cannot tell: a FIN is passed on as a FIN, and
// every other end of a connection as a reset.
package stream

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tailspan/tailspan/internal/routes"
)

// briefBytes may be written before a connection is tuned. Most connections end sooner, and save the system calls.
const briefBytes = 64 << 10

// socket is a TCP connection in the kernel or in the tailnet device's own network stack.
type socket interface {
	net.Conn
	CloseWrite() error
	// tune sets the options that only a lasting or a busy connection needs.
	tune(keepAlive net.KeepAliveConfig, maxBackoff time.Duration)
	state() state
	// isFIN reports whether a Read's error is surely the peer's FIN. If not, state decides.
	isFIN(err error) bool
	// queued returns the bytes that the peer has not acknowledged, and the memory that unread ones take in this process.
	queued() (unsent, unread int64)
	// abort closes with a reset.
	abort()
}

// state is what a network stack knows of a connection.
type state struct {
	// ended is set once nothing more can be sent, and nothing more will arrive.
	ended bool
	// finished is set if the peer's FIN has arrived, though data before it may be unread.
	finished bool
	// segments counts all that have arrived, keepalives included.
	segments uint64
	// probing is set while the stack is asking the peer for an answer, so that silence means that the peer is gone.
	probing bool
}

// Conn is a TCP connection whose Read gives io.EOF only for the peer's FIN. A bare socket also gives it after a
// reset that a Write has already reported.
type Conn struct {
	socket
	group  *Group
	ctx    context.Context
	cancel context.CancelFunc
	// onEnd is for Join, where context.AfterFunc would be a notable part of a brief connection's cost.
	onEnd atomic.Pointer[func()]

	closed, finished atomic.Bool
	read, written    atomic.Int64
	tuning           sync.Once

	mu              sync.Mutex
	heard, progress mark
}

// mark is a counter's value, and since when it has had it.
type mark struct {
	value uint64
	since time.Time
}

// unchanged returns for how long the counter has had the given value.
func (m *mark) unchanged(value uint64, now time.Time) time.Duration {
	if value != m.value || m.since.IsZero() {
		*m = mark{value, now}
	}
	return now.Sub(m.since)
}

func newConn(s socket, group *Group) *Conn {
	c := &Conn{socket: s, group: group}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Of returns the connection beneath any layers that have a NetConn method, as TLS does.
func Of(conn net.Conn) *Conn {
	for beneath(conn) != nil {
		conn = beneath(conn)
	}
	if c, ok := conn.(*Conn); ok {
		return c
	}
	return newConn(socketOf(conn), NewGroup(routes.DefaultDeadPeerTimeout))
}

// beneath returns nil for a connection that is not a layer on another.
func beneath(conn net.Conn) net.Conn {
	if layer, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return layer.NetConn()
	}
	return nil
}

// Context ends when the connection does, also if nothing is reading from it.
func (c *Conn) Context() context.Context { return c.ctx }

func (c *Conn) end() {
	c.cancel()
	if f := c.onEnd.Swap(nil); f != nil {
		go (*f)()
	}
}

// whenEnded has f started when the connection ends, or now if it has. nil takes that back.
func (c *Conn) whenEnded(f *func()) {
	c.onEnd.Store(f)
	if c.ctx.Err() != nil {
		c.end()
	}
}

func (c *Conn) tuneOnce() {
	c.tuning.Do(func() { c.tune(c.group.keepAlive(), c.group.maxBackoff()) })
}

// status remembers a FIN, since a stack forgets it when a reset follows.
func (c *Conn) status() state {
	s := c.state()
	if s.finished && !s.ended {
		c.finished.Store(true)
	}
	s.finished = s.finished || c.finished.Load()
	return s
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.socket.Read(p)
	c.read.Add(int64(n))
	if err == nil {
		return n, nil
	}
	if c.isFIN(err) {
		c.finished.Store(true)
		return n, io.EOF
	}
	switch s := c.status(); {
	case c.closed.Load():
		return n, &net.OpError{Op: "read", Net: "tcp", Err: net.ErrClosed}
	case !s.ended, s.finished && IsTimeout(err):
		return n, err
	case s.finished:
		return n, io.EOF
	case errors.Is(err, io.EOF):
		err = &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
	}
	c.end()
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	if c.written.Load()+int64(len(p)) > briefBytes {
		c.tuneOnce()
	}
	n, err := c.socket.Write(p)
	c.written.Add(int64(n))
	return n, err
}

// CloseWrite sends a FIN.
func (c *Conn) CloseWrite() error {
	if !c.finished.Load() {
		c.status()
	}
	return c.socket.CloseWrite()
}

// Close sends a FIN after what has been written.
func (c *Conn) Close() error {
	c.closed.Store(true)
	err := c.socket.Close()
	c.end()
	// One with data left stays in its group, so that it still counts and is still watched.
	if unsent, _ := c.queued(); unsent == 0 {
		c.group.remove(c)
	}
	return err
}

// Reset ends the connection at once, and drops what has not been sent.
func (c *Conn) Reset() {
	c.closed.Store(true)
	c.abort()
	c.group.lastReset.Store(time.Now())
	c.end()
	c.group.remove(c)
}

// ResetAfterSending resets the connection once the peer has what was written, or has stopped taking it. It leaves
// a closed connection alone.
func (c *Conn) ResetAfterSending() {
	if c.closed.Load() {
		return
	}
	start := time.Now()
	poll(func() bool { return c.sent() || c.stuck(start, resetPatience) })
	c.Reset()
}

// AwaitSent returns once the peer has all that was written, or never will.
func (c *Conn) AwaitSent() { poll(c.sent) }

func (c *Conn) sent() bool {
	unsent, _ := c.queued()
	return unsent == 0 || c.state().ended
}

// Backlog returns the bytes that wait in the connection's buffers, and for how long none has moved.
func (c *Conn) Backlog(now time.Time) (bytes int64, stalled time.Duration) {
	unsent, unread := c.queued()
	c.mu.Lock()
	defer c.mu.Unlock()
	if unsent+unread == 0 {
		c.progress = mark{}
		return 0, 0
	}
	return unsent + unread, c.progress.unchanged(uint64(c.read.Load()+c.written.Load()-unsent), now)
}

// stuck reports whether no data has moved for patience. It is false until resetPatience after start.
func (c *Conn) stuck(start time.Time, patience time.Duration) bool {
	now := time.Now()
	_, stalled := c.Backlog(now)
	return stalled >= patience && now.Sub(start) >= resetPatience
}

// poll waits until done. Neither network stack has a way to wait for data to be acknowledged.
func poll(done func() bool) {
	for pause := time.Millisecond; !done(); pause = min(2*pause, 250*time.Millisecond) {
		time.Sleep(pause)
	}
}

// IsTimeout reports whether an error is that of a deadline, on either network stack.
func IsTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}
