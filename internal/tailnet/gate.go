package tailnet

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"tailscale.com/tstime"
)

const (
	callsPerSecond = 20
	callBurst      = 60
	maxInFlight    = 8
	// maxWait is the longest that a call queues. Beyond it the caller is told to come back, so that a slow
	// tailnet cannot occupy the workers that other tailnets need.
	maxWait = 500 * time.Millisecond
)

// gate paces all calls to one tailnet.
type gate struct {
	limiter *rate.Limiter
	slots   chan struct{}
	lines   lines

	mu          sync.Mutex
	closedUntil time.Time
	lastEntry   time.Time
}

func newGate() *gate {
	return &gate{
		limiter: rate.NewLimiter(callsPerSecond, callBurst), slots: make(chan struct{}, maxInFlight),
		lines: lines{all: map[string]*line{}},
	}
}

func throttled(message string, after time.Duration) *Error {
	return &Error{Kind: Throttled, Message: message, RetryAfter: after}
}

// enter waits briefly for a turn. The caller must call leave afterwards.
func (g *gate) enter(ctx context.Context) error {
	g.mu.Lock()
	closedUntil, stalled := g.closedUntil, time.Since(g.lastEntry) > maxWait
	g.mu.Unlock()
	if closed := time.Until(closedUntil); closed > maxWait {
		return throttled("the API is rate limiting these credentials", closed)
	}
	if stalled && len(g.slots) == maxInFlight {
		return throttled("the API is slow to answer", time.Second)
	}
	// A line may be as long as can get through within maxWait.
	next, ok := g.lines.join(ctx, int(max(g.limiter.Tokens(), 0)+callsPerSecond*maxWait.Seconds()))
	if !ok {
		return throttled("waiting for a turn at the API", 2*maxWait)
	}
	defer next()
	turn := g.limiter.Reserve()
	delay := turn.Delay()
	if delay > maxWait {
		turn.Cancel()
		return throttled("waiting for a turn at the API", 2*delay)
	}
	if wait := max(delay, time.Until(closedUntil)); wait > 0 && !tstime.Sleep(ctx, wait) {
		return ctx.Err()
	}
	select {
	case g.slots <- struct{}{}:
	case <-time.After(maxWait):
		return throttled("the API is slow to answer", time.Second)
	}
	g.mu.Lock()
	g.lastEntry = time.Now()
	g.mu.Unlock()
	return nil
}

func (g *gate) leave() { <-g.slots }

// closeFor holds back every call, as a Retry-After asks.
func (g *gate) closeFor(d time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if until := time.Now().Add(d); until.After(g.closedUntil) {
		g.closedUntil = until
	}
}
