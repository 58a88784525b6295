package kube

import (
	"context"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// Finalizer holds one of Tailspan's own objects until what it made on the tailnet is gone.
const Finalizer = "tailspan.dev/finalizer"

// PatchStatus writes obj's status if it differs from before's. A conflict is no error: the newer object is
// on its way to the cache and will be reconciled.
func PatchStatus(ctx context.Context, c client.Client, obj, before client.Object) error {
	if unchanged(obj, before) {
		return nil
	}
	return IgnoreStale(c.Status().Patch(ctx, obj, lockedPatch(before), FieldOwner))
}

// unchanged tries the plain comparison first. It is much the faster, and most reconciles change nothing.
func unchanged(obj, before client.Object) bool {
	return reflect.DeepEqual(obj, before) || equality.Semantic.DeepEqual(obj, before)
}

// SetFinalizer adds or removes Tailspan's finalizer. It reports false if obj turned out to be stale.
func SetFinalizer(ctx context.Context, c client.Client, obj client.Object, present bool) (bool, error) {
	if controllerutil.ContainsFinalizer(obj, Finalizer) == present {
		return true, nil
	}
	before, _ := obj.DeepCopyObject().(client.Object)
	if present {
		controllerutil.AddFinalizer(obj, Finalizer)
	} else {
		controllerutil.RemoveFinalizer(obj, Finalizer)
	}
	err := c.Patch(ctx, obj, lockedPatch(before), FieldOwner)
	return err == nil, IgnoreStale(err)
}

func lockedPatch(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// IgnoreStale drops the errors that come of writing an object that has since changed or gone.
func IgnoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// IsRefusal reports whether the API server will not take an object as it is, by validation or by policy.
func IsRefusal(err error) bool { return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) }

// IsOverQuota tells a quota's refusal from a policy's. The API server gives the two the same status, and only words differ.
func IsOverQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}
