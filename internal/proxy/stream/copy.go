package stream

import (
	"io"
	"sync"
	"sync/atomic"
)

// An idle connection waits on a small buffer, and borrows a large one only while data keeps coming.
const (
	idleBufferBytes = 2 << 10
	bulkBufferBytes = 64 << 10
	// ampleBufferBytes are lent while up to amplePercent of the limit is. They take fewer system calls.
	ampleBufferBytes = 256 << 10
	amplePercent     = 12
)

var idleBuffers = poolOf(idleBufferBytes)

// bulkBuffers are by size.
var bulkBuffers = map[int]*sync.Pool{bulkBufferBytes: poolOf(bulkBufferBytes), ampleBufferBytes: poolOf(ampleBufferBytes)}

func poolOf(bytes int) *sync.Pool {
	return &sync.Pool{New: func() any { return new(make([]byte, bytes)) }}
}

// Buffers lends large copy buffers. A connection that gets none goes on more slowly. The zero value has no limit.
type Buffers struct {
	lent  atomic.Int64
	limit atomic.Pointer[int64]
}

// Limit bounds the bytes that are lent.
func (b *Buffers) Limit(bytes int64) { b.limit.Store(&bytes) }

// lentOver reports whether more than the given percentage of the limit is lent.
func (b *Buffers) lentOver(percent int64) bool {
	limit := b.limit.Load()
	return limit != nil && b.lent.Load()*100 > *limit*percent
}

func (b *Buffers) borrow() *[]byte {
	size := ampleBufferBytes
	if b.lentOver(amplePercent) {
		size = bulkBufferBytes
	}
	b.lent.Add(int64(size))
	if b.lentOver(100) {
		b.lent.Add(-int64(size))
		return nil
	}
	return bulkBuffers[size].Get().(*[]byte)
}

func (b *Buffers) giveBack(buffer *[]byte) {
	if buffer != nil {
		b.lent.Add(-int64(len(*buffer)))
		bulkBuffers[len(*buffer)].Put(buffer)
	}
}

// shouldGiveBack reports whether to return a large buffer after a read of n bytes. A short read means that the next
// may wait long, and the scarcer buffers are, the sooner one is returned.
func (b *Buffers) shouldGiveBack(n int) bool {
	return n < idleBufferBytes || (n < bulkBufferBytes && b.lentOver(50)) || b.lentOver(100)
}

// copy returns one error or the other. readErr is io.EOF at the end of the data.
func (b *Buffers) copy(dst io.Writer, src io.Reader, count func(bytes float64)) (readErr, writeErr error) {
	idle := idleBuffers.Get().(*[]byte)
	defer idleBuffers.Put(idle)
	var bulk *[]byte
	defer func() { b.giveBack(bulk) }()
	for {
		buffer := *idle
		if bulk != nil {
			buffer = *bulk
		}
		n, err := src.Read(buffer)
		if n > 0 {
			if _, err := dst.Write(buffer[:n]); err != nil {
				return nil, err
			}
			count(float64(n))
		}
		switch {
		case err != nil:
			return err, nil
		case bulk == nil && n == idleBufferBytes:
			bulk = b.borrow()
		case bulk != nil && b.shouldGiveBack(n):
			b.giveBack(bulk)
			bulk = nil
		}
	}
}
