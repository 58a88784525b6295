package fleet

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/routes"
)

func TestOnlyAWriteOfATableOrAStatusWaitsForItsPass(t *testing.T) {
	g := NewWithT(t)
	waits := func(old client.Object, change func(client.Object)) bool {
		next, _ := old.DeepCopyObject().(client.Object)
		next.SetResourceVersion("2")
		change(next)
		return isEcho(old, next)
	}
	pool, table := &ingressv1alpha1.IngressPool{}, &corev1.ConfigMap{Data: map[string]string{routes.DataKey: "{}"}}
	written, some := func(client.Object) {}, map[string]string{"a": "b"}

	g.Expect(waits(pool, written)).To(BeTrue())
	g.Expect(waits(table, written)).To(BeTrue())
	g.Expect(waits(&corev1.ConfigMap{Data: some}, written)).To(BeFalse(), "a ledger")
	g.Expect(waits(&corev1.Secret{}, written)).To(BeFalse(), "an acknowledgement")
	for name, change := range map[string]func(client.Object){
		"spec":       func(o client.Object) { o.SetGeneration(2) },
		"label":      func(o client.Object) { o.SetLabels(some) },
		"annotation": func(o client.Object) { o.SetAnnotations(some) },
		"finalizer":  func(o client.Object) { o.SetFinalizers([]string{"a"}) },
		"successor":  func(o client.Object) { o.SetUID("other") },
	} {
		g.Expect(waits(pool, change)).To(BeFalse(), name)
	}
}
