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

func TestGetIsNoOlderThanASaveWhateverHappensWhileTheCacheIsRead(t *testing.T) {
	g, ctx, key := NewWithT(t), t.Context(), client.ObjectKey{Namespace: "team", Name: "settings"}
	server := fake.NewClientBuilder().Build()
	var (
		cached    *corev1.ConfigMap
		meanwhile func()
	)
	store := NewStore(interceptor.NewClient(server, interceptor.Funcs{
		Get: func(_ context.Context, _ client.WithWatch, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			cm, _ := obj.(*corev1.ConfigMap)
			cached.DeepCopyInto(cm)
			meanwhile()
			return nil
		},
	}), server)
	latest := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	save := func(value string) {
		g.Expect(store.Save(ctx, latest, func() { latest.Data = map[string]string{"value": value} })).To(Succeed())
	}
	get := func(during func()) string {
		var cm corev1.ConfigMap
		meanwhile = during
		g.Expect(store.Get(ctx, key, &cm)).To(Succeed())
		return cm.Data["value"]
	}
	catchUp := func() { cached = latest.DeepCopy() }

	save("first")
	catchUp()
	save("second")
	g.Expect(get(func() { catchUp(); store.Cached(latest) })).To(Equal("second"), "the cache has caught up")

	save("third")
	catchUp()
	get(func() { save("fourth") })
	g.Expect(get(func() {})).To(Equal("fourth"), "another reconciler has saved")
}
