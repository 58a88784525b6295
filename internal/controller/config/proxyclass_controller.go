package config

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/validate"
)

const reasonClassValid = "ProxyClassValid"

type classReconciler struct{ fleets *fleet.Manager }

func (r *classReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	class, err := kube.Find[configv1alpha1.ProxyClass](ctx, r.fleets.Client, "", req.Name)
	if class == nil {
		return ctrl.Result{}, err
	}
	before := class.DeepCopy()
	class.Status.ObservedGeneration = class.Generation
	r.fleets.Reporter.Set(class, &class.Status.Conditions, common.ConditionReady,
		condition.Invalid(validate.ProxyClass(class)), reasonClassValid, "the settings are valid")
	return ctrl.Result{}, kube.PatchStatus(ctx, r.fleets.Client, class, before)
}
