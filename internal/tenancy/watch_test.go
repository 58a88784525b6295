package tenancy

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/pool/board"
)

func TestALostPoolsObjectsStayBehindNewRoutes(t *testing.T) {
	g, rules, q := NewWithT(t), &Tenancy{}, priorityqueue.New[reconcile.Request]("")
	defer q.ShutDown()
	var priorities []int
	rules.OnChange(func(_ string, priority int) { priorities = append(priorities, priority) })

	rules.poolHandler().Delete(t.Context(), event.DeleteEvent{Object: &ingressv1alpha1.IngressPool{}}, q)
	g.Expect(priorities).To(ConsistOf(BeNumerically("<", board.AnswerPriority)))
	g.Expect(q.Len()).To(BeZero())

	rules.poolHandler().Create(t.Context(), event.CreateEvent{Object: &ingressv1alpha1.IngressPool{}}, q)
	g.Expect(q.Len()).To(Equal(1), "a new pool's zone can take a right away, which must not wait")
}
