package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Refill is Apply for a ConfigMap that has no owners, and always the same keys. Where it can it sends an update, since the
// API server reads an apply as YAML, which is slow for a large value.
func (s *Store) Refill(ctx context.Context, want *corev1.ConfigMap) error {
	return s.apply(ctx, want, func(ctx context.Context, d difference) (client.Object, error) {
		live, _ := d.live.(*corev1.ConfigMap)
		if live.ResourceVersion == "" || s.wroteAfter(keyOf(want), live.ResourceVersion) {
			return s.patch(ctx, d)
		}
		next := live.DeepCopy()
		next.Labels, next.Data = labels.Merge(live.Labels, want.Labels), labels.Merge(live.Data, want.Data)
		next.Annotations = labels.Merge(live.Annotations, want.Annotations)
		next.Annotations[annotationApplied] = d.hash
		err := s.client.Update(ctx, next, FieldOwner)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return s.patch(ctx, d)
		}
		return next, err
	})
}
