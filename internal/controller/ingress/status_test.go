package ingress_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/test/env"
)

var _ = Describe("A Service's status", func() {
	others := metav1.Condition{Type: "Other", Status: metav1.ConditionTrue, Reason: "Set"}

	It("is mended after each of another writer's edits, and keeps that writer's part", func(ctx context.Context) {
		runningPool("mended", "10.231.0.0/24")
		svc := newService("web", annotation.ProxyGroup, "mended")
		e.Create(svc)
		for range 10 {
			Eventually(e.Condition(svc, configured)).Should(env.BeTrueCondition())
			before := svc.DeepCopy()
			svc.Status.Conditions = nil
			meta.SetStatusCondition(&svc.Status.Conditions, others)
			Expect(e.Client.Status().Patch(ctx, svc, client.MergeFrom(before), client.FieldOwner("other"))).To(Succeed())
		}
		Eventually(e.Condition(svc, configured)).Should(env.BeTrueCondition())
		Expect(e.Condition(svc, others.Type)()).To(env.BeTrueCondition())
		Expect(svc.ManagedFields).To(ContainElement(HaveField("Manager", "other")))
		Expect(svc.ManagedFields).To(ContainElement(And(HaveField("Manager", string(kube.FieldOwner)),
			WithTransform(func(entry metav1.ManagedFieldsEntry) string { return entry.FieldsV1.String() },
				Not(Or(ContainSubstring("f:spec"), ContainSubstring("f:metadata"), ContainSubstring(others.Type)))))))
		e.ExpectSilence()
	})

	It("is written without the spec, and brings no deleted Service back", func(ctx context.Context) {
		store, svc := kube.NewStore(e.Client, e.Client), newService("web", annotation.Expose, "false")
		e.Create(svc)
		svc.Spec.Ports[0].Port = 81
		Expect(store.SaveStatus(ctx, svc, func() { meta.SetStatusCondition(&svc.Status.Conditions, others) })).To(Succeed())
		Expect(e.Condition(svc, others.Type)()).To(env.BeTrueCondition())
		Expect(svc.Spec.Ports).To(HaveExactElements(HaveField("Port", BeEquivalentTo(80))))

		e.Delete(svc.DeepCopy())
		Expect(store.SaveStatus(ctx, svc, func() { svc.Status.Conditions = nil })).To(Succeed())
		Expect(e.Client.Get(ctx, client.ObjectKeyFromObject(svc), &corev1.Service{})).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
	})
})
