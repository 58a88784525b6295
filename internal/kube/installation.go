package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;list;watch

// CRDKind is for reading CRDs as metadata alone.
var CRDKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// CreateInstalled creates a cluster-scoped object that is part of the installation, unless one of its name exists.
// Its owner is one of Tailspan's CRDs, so that it goes when Tailspan does.
func CreateInstalled(ctx context.Context, c client.Client, obj client.Object) error {
	owner := &metav1.PartialObjectMetadata{}
	owner.SetGroupVersionKind(CRDKind)
	if err := c.Get(ctx, client.ObjectKey{Name: "ingresspools.ingress.tailspan.dev"}, owner); err != nil || owner.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	obj.SetLabels(map[string]string{LabelManagedBy: ManagedBy})
	obj.SetOwnerReferences(
		[]metav1.OwnerReference{{APIVersion: CRDKind.GroupVersion().String(), Kind: CRDKind.Kind, Name: owner.Name, UID: owner.UID}})
	return client.IgnoreAlreadyExists(c.Create(ctx, obj, FieldOwner))
}
