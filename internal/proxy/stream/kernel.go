package stream

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// kernel is a connection on the Pod's own network. The kernel reports a failure once, to whichever call comes
// first, so it is remembered here.
type kernel struct {
	*net.TCPConn
	raw syscall.RawConn
	// writing and asking are held from a Write, or a query of the socket's error, until that error is in broken.
	writing, asking sync.Mutex
	broken          atomic.Bool
}

func newKernel(conn *net.TCPConn) *kernel {
	// This fails only for a nil connection.
	raw, _ := conn.SyscallConn()
	return &kernel{TCPConn: conn, raw: raw}
}

func socketOf(conn net.Conn) socket {
	if tcp, ok := conn.(*net.TCPConn); ok {
		return newKernel(tcp)
	}
	return opaque{conn}
}

func (k *kernel) Read(p []byte) (int, error) {
	n, err := k.TCPConn.Read(p)
	k.note(err)
	return n, err
}

func (k *kernel) Write(p []byte) (int, error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	n, err := k.TCPConn.Write(p)
	k.note(err)
	return n, err
}

// note remembers a failure. It ignores EPIPE, which means a reset that came after the peer's FIN, or one that was already reported.
func (k *kernel) note(err error) {
	if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != 0 && errno != syscall.EPIPE {
		k.broken.Store(true)
	}
}

// isFIN holds unless another call has taken a reset's error, or may be about to say so.
func (k *kernel) isFIN(err error) bool {
	if !errors.Is(err, io.EOF) || !k.asking.TryLock() {
		return false
	}
	defer k.asking.Unlock()
	if !k.writing.TryLock() {
		return false
	}
	defer k.writing.Unlock()
	return !k.broken.Load()
}

func (k *kernel) abort() {
	_ = k.SetLinger(0)
	_ = k.Close()
}

// opaque is a connection with no TCP socket to ask, such as a UDP flow.
type opaque struct{ net.Conn }

func (opaque) tune(net.KeepAliveConfig, time.Duration) {}
func (opaque) isFIN(error) bool                        { return false }
func (opaque) state() state                            { return state{} }
func (opaque) queued() (unsent, unread int64)          { return 0, 0 }
func (o opaque) abort()                                { _ = o.Close() }

func (o opaque) CloseWrite() error {
	if half, ok := o.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
