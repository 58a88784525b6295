package bed

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// ProbeReport says how a path fared while it was probed.
type ProbeReport struct {
	Attempts int
	Failures []error
	// LongestGap is the longest time with no success, counting from the start and up to the stop.
	LongestGap time.Duration
}

func (r ProbeReport) String() string {
	return fmt.Sprintf("%d of %d failed, longest gap %.2f s", len(r.Failures), r.Attempts, r.LongestGap.Seconds())
}

// Probe starts an attempt at every interval, without waiting for earlier ones, so that one that hangs hides no
// outage and stretches none. Stop waits for the attempts under way; it may be called again, for the same report.
func Probe(ctx context.Context, interval time.Duration, attempt func(context.Context) error) (stop func() ProbeReport) {
	p := &prober{start: time.Now()}
	p.lastSuccess = p.start
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			wg.Go(func() { p.record(attempt(ctx)) })
			select {
			case <-ticker.C:
			case <-done:
				return
			case <-ctx.Done():
				return
			}
		}
	})
	return sync.OnceValue(func() ProbeReport {
		stopped := time.Now()
		close(done)
		wg.Wait()
		p.report.LongestGap = max(p.report.LongestGap, stopped.Sub(p.lastSuccess))
		return p.report
	})
}

type prober struct {
	start       time.Time
	mu          sync.Mutex
	lastSuccess time.Time
	report      ProbeReport
}

func (p *prober) record(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.report.Attempts++
	if err != nil {
		p.report.Failures = append(p.report.Failures, fmt.Errorf("after %v: %w", now.Sub(p.start).Round(time.Millisecond), err))
		return
	}
	p.report.LongestGap = max(p.report.LongestGap, now.Sub(p.lastSuccess))
	p.lastSuccess = now
}
