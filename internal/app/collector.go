package app

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// leanPercent is below Go's default because most of the heap is caches, which last. It would keep as much again in reserve.
	leanPercent    = 35
	defaultPercent = 100
	// leastGoal keeps a small heap from being collected at every change of a route, which would double that change's cost.
	leastGoal = 12 << 20
)

// PaceCollector sets how far the heap may grow between two garbage collections, now and after each.
func PaceCollector() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	var base uint64
	for _, s := range samples {
		base += s.Value.Uint64()
	}
	room := leastGoal - min(samples[0].Value.Uint64(), leastGoal)
	debug.SetGCPercent(int(min(max(leanPercent, 100*room/max(base, 1)), defaultPercent)))
	// Nothing refers to this, so the next collection frees it.
	runtime.AddCleanup(new(*byte), func(struct{}) { PaceCollector() }, struct{}{})
}
