package store

import (
	"context"
	"time"

	"tailscale.com/tstime"

	"github.com/tailspan/tailspan/internal/routes"
)

// Each write of a table costs the manager, the API server and every proxy time for all of its routes.
const (
	pausePerRoute  = 250 * time.Microsecond
	pausePerChange = 50 * time.Millisecond
	// longestPause keeps a change live within a second, whatever the table's size.
	longestPause = 500 * time.Millisecond
)

// pause says when, after a write, the table may next be rendered, and when with further changes.
type pause struct{ render, change time.Time }

// pauseAfter takes a table and when it was written. Several changes in one write tell that more are coming.
func pauseAfter(t *routes.Table, written time.Time) pause {
	var changed time.Duration
	for i := range t.Routes {
		if t.Routes[i].Since == t.Revision {
			changed++
		}
	}
	forSize := time.Duration(len(t.Routes)) * pausePerRoute
	return pause{
		render: written.Add(min(forSize, longestPause)),
		change: written.Add(min(forSize+max(0, changed-1)*pausePerChange, longestPause)),
	}
}

// Pause waits if the table has only just changed. A burst of changes then shares few writes. With none pending it waits less,
// so that objects soon hear that the proxies have their routes.
func (t *Table) Pause(ctx context.Context, pending func() bool) {
	tstime.Sleep(ctx, time.Until(t.pause.render))
	if time.Now().Before(t.pause.change) && pending() {
		tstime.Sleep(ctx, time.Until(t.pause.change))
	}
}
