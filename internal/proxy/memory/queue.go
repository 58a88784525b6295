package memory

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tailscale/wireguard-go/device"
)

const (
	// maxQueued is four of WireGuard's batches, and takes 32 MiB.
	maxQueued = 512
	// relief is the room that is added when nothing moves.
	relief = 256
	// The count starts above zero, so that a packet that was never counted cannot take it below.
	countOffset = 1 << 20
)

// queue is the limit of one of WireGuard's pools, which it sets itself only on phones.
type queue struct {
	cond         *sync.Cond
	count, limit *uint32
}

func limitQueue(pool *device.WaitPool) (*queue, error) {
	cond, condErr := fieldOf[sync.Cond](pool, "cond")
	count, countErr := fieldOf[uint32](pool, "count")
	limit, limitErr := fieldOf[uint32](pool, "max")
	if err := errors.Join(condErr, countErr, limitErr); err != nil {
		return nil, err
	}
	cond.L.Lock()
	defer cond.L.Unlock()
	*count, *limit = countOffset, countOffset+maxQueued
	return &queue{cond: cond, count: count, limit: limit}, nil
}

func (q *queue) run(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(tick) {
		q.step()
	}
}

// step keeps packets that wait for an absent peer's handshake from holding up everyone else's.
func (q *queue) step() {
	q.set(func(count, limit uint32) uint32 {
		switch {
		case count > limit:
			return count + relief
		case count == limit:
			// The count stays above this only if no packet at all moves before the next step.
			return limit - 1
		default:
			return max(countOffset+maxQueued, min(limit, count+relief))
		}
	})
}

func (q *queue) set(next func(count, limit uint32) uint32) {
	q.cond.L.Lock()
	defer q.cond.L.Unlock()
	*q.limit = next(*q.count, *q.limit)
	q.cond.Broadcast()
}
