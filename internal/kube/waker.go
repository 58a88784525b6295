package kube

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

// Waker is a controller source that other code can add requests to without blocking, even before it starts.
type Waker[R comparable] struct {
	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[R]
	early []R
}

// Start implements source.TypedSource.
func (w *Waker[R]) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[R]) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = queue
	for _, request := range w.early {
		queue.Add(request)
	}
	w.early = nil
	return nil
}

// Wake queues a request.
func (w *Waker[R]) Wake(request R) { w.WakeAt(0, request) }

// WakeAt queues a request with a priority. Higher ones go first, and a change to an object has 0.
func (w *Waker[R]) WakeAt(priority int, request R) {
	w.add(priorityqueue.AddOpts{Priority: &priority}, request)
}

// WakeAfter queues a request later, or when the controller starts. A sooner wake-up takes its place.
func (w *Waker[R]) WakeAfter(d time.Duration, request R) {
	w.add(priorityqueue.AddOpts{After: d}, request)
}

func (w *Waker[R]) add(options priorityqueue.AddOpts, request R) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch queue := w.queue.(type) {
	case nil:
		w.early = append(w.early, request)
	case priorityqueue.PriorityQueue[R]:
		queue.AddWithOpts(options, request)
	default:
		queue.AddAfter(request, options.After)
	}
}

// String names the source in the controller's log.
func (w *Waker[R]) String() string { return "in-process wake-ups" }

// Workers returns the options of a controller. Namespaces share its queue fairly, and its wait after an error doubles from 250 ms to 30 s.
func Workers[R comparable](count int) controller.TypedOptions[R] {
	return controller.TypedOptions[R]{
		MaxConcurrentReconciles: count, ReconciliationTimeout: 2 * time.Minute, NewQueue: newFairQueue[R],
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[R](250*time.Millisecond, 30*time.Second),
	}
}
