package ingress

import (
	"slices"
	"time"
)

// A control server consults autoApprovers only when a host begins to advertise a Service. So while any Service waits for
// approval, those that do are withdrawn for pauseLength in each pausePeriod, first after approvalPatience.
const (
	pausePeriod = 30 * time.Second
	// pauseLength lets the control server ask the device for its Services.
	pauseLength = 5 * time.Second
)

// reapplication paces the new advertisements of waiting Services.
type reapplication struct {
	// began is when the first Service began to wait.
	began time.Time
	timer *time.Timer
	// approved holds the Services that the device has hosted. If one of them waits, an admin has refused it.
	approved map[string]bool
}

// advertised returns the names without those that are to be withdrawn now, and has refresh called when that changes.
func (r *reapplication) advertised(names []string, waiting map[string]time.Time, refresh func()) []string {
	approved, due := make(map[string]bool, len(names)), 0
	for _, name := range names {
		_, waits := waiting[name]
		approved[name] = r.approved[name] || !waits
		if !approved[name] {
			due++
		}
	}
	r.approved = approved
	if r.timer != nil {
		r.timer.Stop()
	}
	if due == 0 {
		r.began = time.Time{}
		return names
	}
	if r.began.IsZero() {
		r.began = time.Now()
	}
	phase := (time.Since(r.began) + pausePeriod - approvalPatience) % pausePeriod
	if phase >= pauseLength {
		r.timer = time.AfterFunc(pausePeriod-phase, refresh)
		return names
	}
	r.timer = time.AfterFunc(pauseLength-phase, refresh)
	return slices.DeleteFunc(names, func(name string) bool { return !approved[name] })
}
