package store

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailspan/tailspan/internal/routes"
)

func TestPauseGrowsWithSizeAndBursts(t *testing.T) {
	for _, c := range []struct {
		routes, changed int
		pending         bool
		want            time.Duration
	}{
		{0, 0, true, 0},
		{20, 1, true, 5 * time.Millisecond},
		{20, 3, true, 105 * time.Millisecond},
		{20, 3, false, 5 * time.Millisecond},
		{1000, 1000, true, 500 * time.Millisecond},
		{1000, 1000, false, 250 * time.Millisecond},
		{10000, 1, true, 500 * time.Millisecond},
		{10000, 500, true, 500 * time.Millisecond},
		{10000, 500, false, 500 * time.Millisecond},
	} {
		written := &routes.Table{Revision: 2, Routes: make([]routes.Route, c.routes)}
		for i := range c.changed {
			written.Routes[i].Since = written.Revision
		}
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			table := &Table{pause: pauseAfter(written, start)}
			table.Pause(t.Context(), func() bool { return c.pending })
			if got := time.Since(start); got != c.want {
				t.Errorf("%+v: pauses for %v", c, got)
			}
		})
	}
}
