package board

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/tailspan/tailspan/internal/kube"
)

func TestOnlyANamespacesOwnBulkWaitsForABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wakes atomic.Int64
		g, b := NewWithT(t), New[string, int, int](func(string) { wakes.Add(1) })
		ref := func(namespace string, i int) kube.Ref { return kube.Ref{Namespace: namespace, Name: fmt.Sprint(i)} }
		posted := 0
		add := func(count int) {
			for range count {
				b.Post(ref("busy", posted), "pool", new(1), nil)
				posted++
			}
		}
		taken := func() int { return len(b.Entries("pool", nil)) }
		endBatch := func() {
			time.Sleep(shortestBatch / lullsPerBatch)
			synctest.Wait()
		}

		add(bulk)
		g.Expect(taken()).To(Equal(posted), "a few")
		wakes.Store(0)
		add(100)
		g.Expect(taken()).To(Equal(posted - 100))
		g.Expect(wakes.Load()).To(BeZero())

		b.Post(ref("quiet", 0), "pool", new(1), nil)
		b.Post(ref("busy", 0), "pool", new(2), nil)
		b.Withdraw(ref("busy", 1))
		g.Expect(wakes.Load()).To(BeEquivalentTo(3))
		g.Expect(b.Entries("pool", nil)).To(SatisfyAll(
			ContainElement(HaveField("Ref", ref("quiet", 0))), ContainElement(HaveField("Want", HaveValue(Equal(2)))),
			Not(ContainElement(HaveField("Ref", ref("busy", 1))))))
		last := ref("busy", posted-1)
		g.Expect(b.Entries("pool", map[kube.Ref]json.RawMessage{last: nil})).To(ContainElement(HaveField("Ref", last)),
			"an object that has a route, as after a restart")

		endBatch()
		g.Expect(wakes.Load()).To(BeEquivalentTo(4))
		g.Expect(taken()).To(Equal(posted))
		add(1)
		g.Expect(taken()).To(Equal(posted-1), "the bulk may be going on")
		endBatch()
		g.Expect(wakes.Load()).To(BeEquivalentTo(5))
		add(1)
		g.Expect(taken()).To(Equal(posted), "the bulk is over")
	})
}

func TestObjectsThatMoveToAnotherSiteDoNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New[string, int, int](func(string) {})
		for _, site := range []string{"old", "new"} {
			for i := range 2 * bulk {
				b.Post(kube.Ref{Namespace: "busy", Name: fmt.Sprint(i)}, site, new(1), nil)
			}
		}
		NewWithT(t).Expect(b.Entries("new", nil)).To(HaveLen(2 * bulk))
	})
}

func TestABulkThatGoesOnIsTakenOnceInEachBatch(t *testing.T) {
	for size, length := range map[int]time.Duration{0: time.Second, 20_000: 10 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			g, b := NewWithT(t), New[string, int, int](func(string) {})
			for i := range size {
				b.Post(kube.Ref{Namespace: fmt.Sprint(i), Name: "old"}, "pool", new(1), nil)
			}
			const steps = 50
			for i := range steps {
				b.Post(kube.Ref{Namespace: "busy", Name: fmt.Sprint(i)}, "pool", new(1), nil)
				time.Sleep(length/steps - time.Nanosecond)
			}
			g.Expect(b.Entries("pool", nil)).To(HaveLen(size + bulk))
			time.Sleep(time.Millisecond)
			g.Expect(b.Entries("pool", nil)).To(HaveLen(size + steps))
		})
	}
}

func TestNewsIsWhatASiteHasNotTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, b := NewWithT(t), New[string, int, int](func(string) {})
		ref := func(i int) kube.Ref { return kube.Ref{Namespace: "busy", Name: fmt.Sprint(i)} }
		held := map[kube.Ref]json.RawMessage{ref(0): nil, ref(1): nil, ref(2): nil}
		expectOnce := func(news string) {
			g.Expect(b.HasNews("pool")).To(BeTrue(), news)
			b.Entries("pool", held)
			g.Expect(b.HasNews("pool")).To(BeFalse(), news)
		}

		for i := range 2 * bulk {
			b.Post(ref(i), "pool", new(1), nil)
		}
		expectOnce("the first of a bulk")
		time.Sleep(shortestBatch)
		g.Expect(b.HasNews("pool")).To(BeFalse(), "a batch has had its wait")
		g.Expect(b.Entries("pool", held)).To(HaveLen(2 * bulk))
		b.Close(ref(2*bulk - 1))
		expectOnce("a closing of one that came in a batch")
		b.Post(ref(0), "pool", new(1), nil)
		g.Expect(b.HasNews("pool")).To(BeFalse(), "the same wish again")
		b.Post(ref(0), "pool", new(2), nil)
		expectOnce("an edit")
		b.Close(ref(0))
		expectOnce("a closing")
		b.Withdraw(ref(1))
		expectOnce("a removal")
		b.Post(ref(2), "other", new(1), nil)
		expectOnce("a move")
	})
}
