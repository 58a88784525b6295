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

// laggard is a Store over one ConfigMap, whose cache can be made to stand still.
type laggard struct {
	*Store
	t      *testing.T
	server client.WithWatch
	meta   metav1.ObjectMeta
	// cached, once set, is all that the cache shows.
	cached  *corev1.ConfigMap
	updates int
}

func newLaggard(t *testing.T) *laggard {
	l := &laggard{t: t, server: fake.NewClientBuilder().Build(), meta: metav1.ObjectMeta{Namespace: "own", Name: "settings"}}
	l.Store = NewStore(interceptor.NewClient(l.server, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			if cm, _ := obj.(*corev1.ConfigMap); l.cached != nil {
				l.cached.DeepCopyInto(cm)
				return nil
			}
			return c.Get(ctx, key, obj)
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.UpdateOption) error {
			l.updates++
			return c.Update(ctx, obj, options...)
		},
	}), l.server)
	return l
}

func (l *laggard) stored() *corev1.ConfigMap {
	var cm corev1.ConfigMap
	NewWithT(l.t).Expect(l.server.Get(l.t.Context(), client.ObjectKey{Namespace: l.meta.Namespace, Name: l.meta.Name}, &cm)).To(Succeed())
	return &cm
}

func TestApplyUndoesAWriteThatTheCacheHasNotSeen(t *testing.T) {
	g, ctx, store := NewWithT(t), t.Context(), newLaggard(t)
	g.Expect(store.server.Create(ctx, &corev1.ConfigMap{ObjectMeta: store.meta})).To(Succeed())
	apply := func(value string) *corev1.ConfigMap {
		g.Expect(store.Apply(ctx, &corev1.ConfigMap{ObjectMeta: store.meta, Data: map[string]string{"value": value}})).To(Succeed())
		return store.stored()
	}

	first := apply("first")
	g.Expect(apply("first").ResourceVersion).To(Equal(first.ResourceVersion))
	store.cached = first
	g.Expect(apply("second").Data).To(HaveKeyWithValue("value", "second"))
	g.Expect(apply("first").Data).To(HaveKeyWithValue("value", "first"))
}
