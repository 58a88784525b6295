package flow

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailspan/tailspan/internal/routes"
)

const (
	dialTimeout = 10 * time.Second
	// An idle connection waits on a small buffer, and borrows a large one only while data keeps coming.
	idleBufferBytes = 2 << 10
	bulkBufferBytes = 64 << 10
	// MaxDatagramBytes is the largest UDP payload that is forwarded. A larger one is dropped, never cut short.
	MaxDatagramBytes = 16<<10 - 1
	// UDPIdle is how long a UDP flow lives without a datagram in either direction.
	UDPIdle = time.Minute
)

var (
	bulkBuffers     = sync.Pool{New: func() any { return new([bulkBufferBytes]byte) }}
	datagramBuffers = sync.Pool{New: func() any { return new([MaxDatagramBytes + 1]byte) }}
)

// Dial opens the connection to a route's backend or target.
type Dial func(context.Context) (net.Conn, error)

// Forward joins a client to what dial opens, and returns when both are closed. For UDP, each Read and Write of
// either must be one datagram.
func (r *Route) Forward(protocol routes.Protocol, client net.Conn, dial Dial) {
	r.Serve(protocol, client, func() { r.Join(protocol, client, dial) })
}

// Join is Forward for a connection that is already inside Serve.
func (r *Route) Join(protocol routes.Protocol, client net.Conn, dial Dial) {
	ctx, cancel := context.WithTimeout(r.ctx, dialTimeout)
	backend, err := dial(ctx)
	cancel()
	if err != nil {
		r.Fail("dial")
		abort(client)
		return
	}
	defer func() { _ = backend.Close() }()
	defer context.AfterFunc(r.ctx, func() { _ = backend.Close() })()
	pump := pumpStream
	if protocol == routes.UDP {
		a := new(activity)
		defer r.tracker.udp.add(a, client)()
		pump = a.pumpDatagrams
	} else {
		defer r.tracker.joined.add(client, backend)()
	}
	var wg sync.WaitGroup
	wg.Go(func() { pump(backend, client, r.tracker.bytes.WithLabelValues(r.id, "to_backend")) })
	pump(client, backend, r.tracker.bytes.WithLabelValues(r.id, "to_client"))
	wg.Wait()
}

// abort closes with a reset where it can, so that a failure does not look like the end of the data.
func abort(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// pumpStream copies one direction. The end of it is passed on, and the other direction carries on.
func pumpStream(dst, src net.Conn, counter prometheus.Counter) {
	err := copyStream(dst, src, counter)
	if half, ok := dst.(interface{ CloseWrite() error }); ok && errors.Is(err, io.EOF) && half.CloseWrite() == nil {
		return
	}
	if errors.As(err, new(writeError)) {
		// What dst sent before it closed, such as an error reply, is still on its way to src.
		_ = dst.SetReadDeadline(time.Now().Add(dialTimeout))
		return
	}
	_ = dst.Close()
	_ = src.Close()
}

type writeError struct{ error }

func copyStream(dst io.Writer, src io.Reader, counter prometheus.Counter) error {
	idle := make([]byte, idleBufferBytes)
	var bulk *[bulkBufferBytes]byte
	defer func() {
		if bulk != nil {
			bulkBuffers.Put(bulk)
		}
	}()
	for buf := idle; ; {
		n, err := src.Read(buf)
		if n > 0 {
			if _, err := dst.Write(buf[:n]); err != nil {
				return writeError{err}
			}
			counter.Add(float64(n))
		}
		switch {
		case err != nil:
			return err
		case bulk == nil && n == idleBufferBytes:
			bulk, _ = bulkBuffers.Get().(*[bulkBufferBytes]byte)
			buf = bulk[:]
		case bulk != nil && n < idleBufferBytes:
			bulkBuffers.Put(bulk)
			bulk, buf = nil, idle
		}
	}
}

// activity is when a UDP flow last carried a datagram, in Unix nanoseconds.
type activity struct{ last atomic.Int64 }

func (a *activity) pumpDatagrams(dst, src net.Conn, counter prometheus.Counter) {
	defer func() { _, _ = dst.Close(), src.Close() }()
	buf, _ := datagramBuffers.Get().(*[MaxDatagramBytes + 1]byte)
	defer datagramBuffers.Put(buf)
	for {
		expiry := time.Unix(0, a.last.Load()).Add(UDPIdle)
		if time.Now().After(expiry) || src.SetReadDeadline(expiry) != nil {
			return
		}
		n, err := src.Read(buf[:])
		switch {
		case isTimeout(err), errors.Is(err, syscall.ECONNREFUSED), err == nil && n > MaxDatagramBytes:
			continue
		case err != nil:
			return
		}
		a.last.Store(time.Now().UnixNano())
		// UDP may lose a datagram, so one that cannot be written does not end the flow.
		if _, err := dst.Write(buf[:n]); err == nil {
			counter.Add(float64(n))
		}
	}
}

func isTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return errors.Is(err, os.ErrDeadlineExceeded) || (ok && timeout.Timeout())
}
