package kube

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type testQueue struct{ *fairQueue[reconcile.Request] }

func newTestQueue(t *testing.T) testQueue {
	options := Workers[reconcile.Request](1)
	q := options.NewQueue("", options.RateLimiter).(*fairQueue[reconcile.Request])
	t.Cleanup(q.ShutDown)
	return testQueue{q}
}

func (q testQueue) add(namespace string, priority, count int, after time.Duration) {
	for i := range count {
		q.AddWithOpts(priorityqueue.AddOpts{Priority: &priority, After: after},
			reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: fmt.Sprint(priority, "/", i)}})
	}
}

// drain returns the namespace and the priority of each request, in the order in which workers get them.
func (q testQueue) drain() (order []string) {
	for q.Len() > 0 {
		request, priority, _ := q.GetWithPriority()
		order = append(order, fmt.Sprint(request.Namespace, " ", priority))
		q.Done(request)
	}
	return order
}

func TestAFloodHoldsUpNeitherAnotherNamespacesChangeNorItsAnswer(t *testing.T) {
	for _, after := range []time.Duration{0, time.Millisecond} {
		g, q := NewWithT(t), newTestQueue(t)
		q.add("a", 0, 5000, after)
		g.Eventually(q.Len, "1m").Should(Equal(5000))
		q.add("b", -1, 1, 0)
		q.add("b", 0, 1, 0)
		order := q.drain()
		g.Expect(slices.Index(order, "b 0")).To(Equal(8))
		g.Expect(slices.Index(order, "b -1")).To(Equal(9))
		g.Expect(order).To(HaveLen(5002))
		g.Expect(q.queued).To(BeEmpty())
		g.Expect(q.backlog).To(BeEmpty())
	}
}

func TestANamespacesRequestsKeepTheirPriorities(t *testing.T) {
	g, q := NewWithT(t), newTestQueue(t)
	for _, priority := range []int{handler.LowPriority, -2, 0, -1} {
		q.add("a", priority, 3000, 0)
	}
	g.Expect(slices.Compact(q.drain())).To(Equal([]string{"a 0", "a -1", "a -2", "a -100"}))
}

func TestAChangeGoesBeforeItsNamespacesBacklogOfNews(t *testing.T) {
	g, q := NewWithT(t), newTestQueue(t)
	q.add("a", -2, 3000, 0)
	q.add("a", -1, 3000, 0)
	q.add("a", 0, 1, 0)
	g.Expect(q.drain()[0]).To(Equal("a 0"))
}

func TestFewWorkersAtATimeGetNews(t *testing.T) {
	for priority, atOnce := range map[int]int{0: 8, -1: 8, NewsPriority: newsAtOnce, handler.LowPriority: 8} {
		synctest.Test(t, func(t *testing.T) {
			g, q := NewWithT(t), newTestQueue(t)
			q.add("a", priority, 8, 0)
			var begun atomic.Int64
			finish := make(chan struct{})
			for range 8 {
				go func() {
					request, _ := q.Get()
					begun.Add(1)
					<-finish
					q.Done(request)
				}()
			}
			synctest.Wait()
			g.Expect(begun.Load()).To(BeEquivalentTo(atOnce), "priority %d", priority)
			close(finish)
			synctest.Wait()
			g.Expect(begun.Load()).To(BeEquivalentTo(8), "priority %d", priority)
		})
	}
}
