package stream

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// resetPatience is how long a reset waits behind data that its receiver is not taking.
	resetPatience = 3 * time.Second
	forever       = time.Duration(math.MaxInt64)
)

// End is one of the two connections of a Join. It may be a layer, such as TLS, on a Conn.
type End struct {
	net.Conn
	// Count, if set, is told the bytes that are written to the connection.
	Count func(bytes float64)
}

// direction is the copy from one end to the other.
type direction struct {
	src, dst End
	from, to *Conn
	// patience is how long to wait for a receiver that takes nothing, once the sender has sent its FIN and gone.
	patience time.Duration

	done atomic.Bool
	// whole is set once the FIN has been passed on, and refused if the receiver would take no more.
	whole, refused atomic.Bool
	// delivered is set once the copy is done, and the receiver has all of it or never will.
	delivered bool
}

// Join copies both ways, and returns when it has closed both connections. If ctx ends first, it resets them.
func Join(ctx context.Context, client, backend End) {
	near, far := Of(client.Conn), Of(backend.Conn)
	defer context.AfterFunc(ctx, func() {
		near.Reset()
		far.Reset()
	})()
	// A client may pause a download for as long as it likes. A backend cannot keep the place of a client that has gone.
	up := &direction{src: client, dst: backend, from: near, to: far, patience: near.group.timeout}
	down := &direction{src: backend, dst: client, from: far, to: near, patience: forever}
	finish := sync.OnceFunc(func() {
		near.whenEnded(nil)
		far.whenEnded(nil)
		start := time.Now()
		poll(func() bool { return up.settled(down, start) && down.settled(up, start) })
		up.close()
		down.close()
	})
	near.whenEnded(&finish)
	far.whenEnded(&finish)
	var copying sync.WaitGroup
	copying.Go(up.copy)
	down.copy()
	copying.Wait()
	finish()
}

func (d *direction) copy() {
	defer d.done.Store(true)
	count := d.dst.Count
	if count == nil {
		count = func(float64) {}
	}
	readErr, writeErr := d.to.group.Buffers.copy(d.dst.Conn, d.src.Conn, count)
	switch {
	case writeErr != nil:
		d.refused.Store(true)
		d.to.end()
	case !errors.Is(readErr, io.EOF):
		d.from.end()
	case d.passFIN() != nil:
		d.to.end()
	default:
		d.whole.Store(true)
	}
}

func (d *direction) passFIN() error {
	for conn := d.dst.Conn; conn != nil; conn = beneath(conn) {
		if secure, ok := conn.(*tls.Conn); ok {
			// TLS gives its closing message only a few seconds to fit into the send buffer.
			d.to.AwaitSent()
			if err := secure.CloseWrite(); err != nil {
				return err
			}
		}
	}
	return d.to.CloseWrite()
}

// settled reports whether the receiver has had all that it is going to get. It is asked once an end has gone, or
// both have sent their FIN. What an end sent before it went, such as an error reply, is still delivered.
func (d *direction) settled(reverse *direction, start time.Time) bool {
	if d.to.ctx.Err() != nil || d.isDelivered() {
		return true
	}
	patience := d.patience
	if d.from.closed.Load() || !d.from.status().finished || reverse.refused.Load() {
		patience = resetPatience
	}
	return d.to.stuck(start, patience)
}

func (d *direction) isDelivered() bool {
	d.delivered = d.delivered || (d.done.Load() && d.to.sent())
	return d.delivered
}

func (d *direction) close() {
	if d.whole.Load() && d.isDelivered() {
		_ = d.to.Close()
	} else {
		d.to.Reset()
	}
}
