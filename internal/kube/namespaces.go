package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch

// NamespaceFilter returns a test for a pool's allowedNamespaces. A nil selector allows all.
func NamespaceFilter(ctx context.Context, r client.Reader, selector *metav1.LabelSelector) (func(namespace string) bool, error) {
	if selector == nil {
		return func(string) bool { return true }, nil
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, err
	}
	var list corev1.NamespaceList
	if err := r.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	allowed := map[string]bool{}
	for i := range list.Items {
		allowed[list.Items[i].Name] = parsed.Matches(labels.Set(list.Items[i].Labels))
	}
	return func(namespace string) bool { return allowed[namespace] }, nil
}
