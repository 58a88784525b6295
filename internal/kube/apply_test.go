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

func TestApplyUndoesAWriteThatTheCacheHasNotSeen(t *testing.T) {
	g, ctx, key := NewWithT(t), t.Context(), client.ObjectKey{Namespace: "own", Name: "settings"}
	meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
	server := fake.NewClientBuilder().WithObjects(&corev1.ConfigMap{ObjectMeta: meta}).Build()
	stored := func() *corev1.ConfigMap {
		var cm corev1.ConfigMap
		g.Expect(server.Get(ctx, key, &cm)).To(Succeed())
		return &cm
	}
	var lagging *corev1.ConfigMap
	store := NewStore(interceptor.NewClient(server, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			if cm, _ := obj.(*corev1.ConfigMap); lagging != nil {
				lagging.DeepCopyInto(cm)
				return nil
			}
			return c.Get(ctx, key, obj)
		},
	}), server)
	apply := func(value string) *corev1.ConfigMap {
		g.Expect(store.Apply(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"value": value}})).To(Succeed())
		return stored()
	}

	first := apply("first")
	g.Expect(apply("first").ResourceVersion).To(Equal(first.ResourceVersion))
	lagging = first
	g.Expect(apply("second").Data).To(HaveKeyWithValue("value", "second"))
	g.Expect(apply("first").Data).To(HaveKeyWithValue("value", "first"))
}
