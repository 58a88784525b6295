package kube

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestRefillUpdatesAndLosesNothingOfAnothers(t *testing.T) {
	g, ctx, key := NewWithT(t), t.Context(), client.ObjectKey{Namespace: "own", Name: "table"}
	server := fake.NewClientBuilder().Build()
	stored := func() *corev1.ConfigMap {
		var cm corev1.ConfigMap
		g.Expect(server.Get(ctx, key, &cm)).To(Succeed())
		return &cm
	}
	var (
		lagging *corev1.ConfigMap
		updates int
	)
	store := NewStore(interceptor.NewClient(server, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			if cm, _ := obj.(*corev1.ConfigMap); lagging != nil {
				lagging.DeepCopyInto(cm)
				return nil
			}
			return c.Get(ctx, key, obj)
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.UpdateOption) error {
			updates++
			return c.Update(ctx, obj, options...)
		},
	}), server)
	refill := func(value string) *corev1.ConfigMap {
		meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{LabelManagedBy: ManagedBy}}
		g.Expect(store.Refill(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"value": value}})).To(Succeed())
		g.Expect(stored().Data).To(HaveKeyWithValue("value", value))
		g.Expect(stored().Labels).To(HaveKeyWithValue(LabelManagedBy, ManagedBy))
		return stored()
	}
	edit := func(label string) {
		cm := stored()
		cm.Labels, cm.Data["note"] = map[string]string{label: "theirs"}, "theirs"
		g.Expect(server.Update(ctx, cm)).To(Succeed())
	}

	refill("created")
	edit("seen")
	updated := refill("updated")
	g.Expect(updated.Labels).To(HaveKey("seen"))
	g.Expect(updated.Data).To(HaveKey("note"))
	g.Expect(refill("updated").ResourceVersion).To(Equal(updated.ResourceVersion))
	g.Expect(updates).To(Equal(1))

	lagging = updated
	edit("unseen")
	g.Expect(refill("after a conflict").Labels).To(HaveKey("unseen"))
	g.Expect(updates).To(Equal(2))
	refill("behind its own write")
	g.Expect(updates).To(Equal(2))

	lagging = stored()
	g.Expect(server.Delete(ctx, stored())).To(Succeed())
	refill("after a deletion")
}
