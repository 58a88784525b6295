package kube

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestRefillUpdatesAndLosesNothingOfAnothers(t *testing.T) {
	g, ctx, store := NewWithT(t), t.Context(), newLaggard(t)
	store.meta.Labels = map[string]string{LabelManagedBy: ManagedBy}
	refill := func(value string) *corev1.ConfigMap {
		g.Expect(store.Refill(ctx, &corev1.ConfigMap{ObjectMeta: store.meta, Data: map[string]string{"value": value}})).To(Succeed())
		g.Expect(store.stored().Data).To(HaveKeyWithValue("value", value))
		g.Expect(store.stored().Labels).To(HaveKeyWithValue(LabelManagedBy, ManagedBy))
		return store.stored()
	}
	edit := func(label string) {
		cm := store.stored()
		cm.Labels, cm.Data["note"] = map[string]string{label: "theirs"}, "theirs"
		g.Expect(store.server.Update(ctx, cm)).To(Succeed())
	}

	refill("created")
	edit("seen")
	updated := refill("updated")
	g.Expect(updated.Labels).To(HaveKey("seen"))
	g.Expect(updated.Data).To(HaveKey("note"))
	g.Expect(refill("updated").ResourceVersion).To(Equal(updated.ResourceVersion))
	g.Expect(store.updates).To(Equal(1))

	store.cached = updated
	edit("unseen")
	g.Expect(refill("after a conflict").Labels).To(HaveKey("unseen"))
	g.Expect(store.updates).To(Equal(2))
	refill("behind its own write")
	g.Expect(store.updates).To(Equal(2))

	store.cached = store.stored()
	g.Expect(store.server.Delete(ctx, store.stored())).To(Succeed())
	refill("after a deletion")
}
