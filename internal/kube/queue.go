package kube

import (
	"math/bits"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"tailscale.com/syncs"
)

// A request's rank says how many of its namespace's wait before it: under 8 for rank 0, and four times as many for each next.
const (
	firstRankBits = 3
	ranks         = 6
)

// NewsPriority is for a request that only reports what nobody is waiting for.
const NewsPriority = -2

// newsAtOnce bounds those in progress. They come by the thousand, and each that is in flight slows the API server for a new route's writes.
const newsAtOnce = 4

// class groups priorities: a change, the answer to a recent change, and all that can wait.
type class int

const (
	changeClass class = iota
	answerClass
	otherClass
	// delayedClass is for a request of any priority that was added for later.
	delayedClass
)

// fairQueue is controller-runtime's queue, in which a namespace's requests fall behind the others' as its backlog grows.
// Few workers at a time get news. With no backlog it changes nothing.
type fairQueue[R comparable] struct {
	priorityqueue.PriorityQueue[R]

	mu      sync.Mutex
	queued  map[R]class
	backlog map[string][delayedClass + 1]int

	// news holds the requests that have one of the slots.
	news  syncs.Map[R, struct{}]
	slots syncs.Semaphore
}

func newFairQueue[R comparable](name string, limiter workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R] {
	return &fairQueue[R]{
		PriorityQueue: priorityqueue.New(name, func(o *priorityqueue.Opts[R]) { o.RateLimiter = limiter }),
		queued:        map[R]class{}, backlog: map[string][delayedClass + 1]int{}, slots: syncs.NewSemaphore(newsAtOnce),
	}
}

func namespaceOf[R comparable](request R) string {
	switch r := any(request).(type) {
	case reconcile.Request:
		return r.Namespace
	case interface{ Namespace() string }:
		return r.Namespace()
	}
	return ""
}

// ranked folds a rank into a priority. Changes and their answers go by rank first, so that a flood of changes holds up
// nobody else's status. All lower priorities stay behind both.
func ranked(priority, rank int) int {
	switch {
	case priority > 0:
		return priority
	case priority >= -1:
		return priority - 2*rank
	}
	return priority*ranks - rank
}

// unranked is the inverse of ranked.
func unranked(priority int) int {
	switch {
	case priority > 0:
		return priority
	case priority > -2*ranks:
		return priority % 2
	}
	return priority / ranks
}

// enqueue records a request, and returns its rank.
func (q *fairQueue[R]) enqueue(request R, c class) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	namespace := namespaceOf(request)
	counts, kept := q.backlog[namespace], c
	if before, ok := q.queued[request]; ok {
		counts[before]--
		kept = min(before, c)
	}
	ahead := 0
	for _, count := range counts[:c+1] {
		ahead += count
	}
	counts[kept]++
	q.queued[request], q.backlog[namespace] = kept, counts
	return min((bits.Len(uint(ahead>>firstRankBits))+1)/2, ranks-1)
}

func (q *fairQueue[R]) dequeue(request R) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c, ok := q.queued[request]
	if !ok {
		return
	}
	delete(q.queued, request)
	namespace := namespaceOf(request)
	counts := q.backlog[namespace]
	counts[c]--
	q.backlog[namespace] = counts
	if counts == [delayedClass + 1]int{} {
		delete(q.backlog, namespace)
	}
}

func (q *fairQueue[R]) AddWithOpts(o priorityqueue.AddOpts, requests ...R) {
	priority := ptr.Deref(o.Priority, 0)
	c := min(max(class(-priority), changeClass), otherClass)
	if o.After > 0 || o.RateLimited {
		c = delayedClass
	}
	for _, request := range requests {
		o.Priority = new(ranked(priority, q.enqueue(request, c)))
		q.PriorityQueue.AddWithOpts(o, request)
	}
}

func (q *fairQueue[R]) GetWithPriority() (request R, priority int, shutdown bool) {
	request, priority, shutdown = q.PriorityQueue.GetWithPriority()
	q.dequeue(request)
	priority = unranked(priority)
	// A worker that is told to shut down does not call Done.
	if priority == NewsPriority && !shutdown {
		q.slots.Acquire()
		q.news.Store(request, struct{}{})
	}
	return request, priority, shutdown
}

func (q *fairQueue[R]) Done(request R) {
	if _, hadSlot := q.news.LoadAndDelete(request); hadSlot {
		q.slots.Release()
	}
	q.PriorityQueue.Done(request)
}

func (q *fairQueue[R]) Get() (request R, shutdown bool) {
	request, _, shutdown = q.GetWithPriority()
	return request, shutdown
}

func (q *fairQueue[R]) Add(request R) { q.AddWithOpts(priorityqueue.AddOpts{}, request) }

func (q *fairQueue[R]) AddAfter(request R, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: after}, request)
}

func (q *fairQueue[R]) AddRateLimited(request R) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, request)
}
