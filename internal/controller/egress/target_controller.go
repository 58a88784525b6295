package egress

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailspan/tailspan/api/common"
	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/destination"
	"github.com/tailspan/tailspan/internal/kube"
)

const reasonTargetReady = "TargetReachable"

// targetReconciler writes nothing on an EgressTarget but its status.
type targetReconciler struct{ *fronts }

func (r *targetReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	target, err := find[egressv1alpha1.EgressTarget](ctx, r.store, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if target == nil || target.DeletionTimestamp != nil {
		return reconcile.Result{}, r.retire(ctx, kube.Ref{Kind: destination.TargetKind, Namespace: req.Namespace, Name: req.Name})
	}
	d, errs := destination.OfTarget(target)
	found, err := r.serve(ctx, destination.TargetKind, target, d, errs)
	if err != nil || found.undecided {
		return found.result(err)
	}
	return found.result(r.store.saveStatus(ctx, target, func() {
		status := &target.Status
		status.ObservedGeneration, status.Address, status.ClusterIPs = target.Generation, "", nil
		if found.front != nil {
			status.Address, status.ClusterIPs = r.hostname(found.front), found.front.Spec.ClusterIPs
		}
		r.fleets.Reporter.Set(target, &status.Conditions, common.ConditionReady, found.problem, reasonTargetReady, found.message)
	}))
}
