// Package config reports whether Tailnets and ProxyClasses can be used.
package config

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/tailnet"
	"github.com/tailspan/tailspan/internal/validate"
)

// +kubebuilder:rbac:groups=config.tailspan.dev,resources=tailnets;proxyclasses,verbs=get;list;watch
// +kubebuilder:rbac:groups=config.tailspan.dev,resources=tailnets/status;proxyclasses/status,verbs=patch

// The reasons of a Tailnet's Ready condition, beside tailnet.ReasonUnavailable.
const (
	reasonTailnetReady       = "CredentialsWork"
	reasonCredentialsMissing = "CredentialsMissing"
	reasonCredentialsRefused = "CredentialsRefused"
)

const (
	indexSecret = "credentials"
	// tailnetWorkers lets several Tailnets hang without delaying the next.
	tailnetWorkers = 16
)

// Setup adds the Tailnet and ProxyClass controllers to the manager.
func Setup(ctx context.Context, mgr ctrl.Manager, fleets *fleet.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &configv1alpha1.Tailnet{}, indexSecret, func(obj client.Object) []string {
		t, _ := obj.(*configv1alpha1.Tailnet)
		return []string{t.Spec.Credentials.SecretName}
	})
	if err != nil {
		return err
	}
	r := &tailnetReconciler{fleets}
	err = ctrl.NewControllerManagedBy(mgr).For(&configv1alpha1.Tailnet{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.usersOf)).
		WithOptions(controller.Options{MaxConcurrentReconciles: tailnetWorkers}).
		Complete(r)
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&configv1alpha1.ProxyClass{}).Complete(&classReconciler{fleets})
}

type tailnetReconciler struct{ fleets *fleet.Manager }

func (r *tailnetReconciler) usersOf(ctx context.Context, secret client.Object) []reconcile.Request {
	var list configv1alpha1.TailnetList
	if err := r.fleets.Client.List(ctx, &list, client.MatchingFields{indexSecret: secret.GetName()}); err != nil {
		return nil
	}
	requests := make([]reconcile.Request, len(list.Items))
	for i := range list.Items {
		requests[i].Name = list.Items[i].Name
	}
	return requests
}

func (r *tailnetReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	t, err := kube.Find[configv1alpha1.Tailnet](ctx, r.fleets.Client, "", req.Name)
	if t == nil {
		r.fleets.Tailnets.Forget(req.Name)
		return ctrl.Result{}, err
	}
	before := t.DeepCopy()
	problem := r.check(ctx, t)
	t.Status.ObservedGeneration = t.Generation
	r.fleets.Reporter.Set(t, &t.Status.Conditions, common.ConditionReady, problem, reasonTailnetReady, "the credentials work")
	if err := kube.PatchStatus(ctx, r.fleets.Client, t, before); err != nil {
		return ctrl.Result{}, err
	}
	next := wait.Jitter(r.fleets.Resync, 0.1)
	if problem != nil && problem.RetryAfter > 0 {
		next = min(next, max(problem.RetryAfter, time.Second))
	}
	return ctrl.Result{RequeueAfter: next}, nil
}

func (r *tailnetReconciler) check(ctx context.Context, t *configv1alpha1.Tailnet) *condition.Problem {
	if errs := validate.Tailnet(t); len(errs) > 0 {
		return condition.Invalid(errs)
	}
	api, err := r.fleets.Tailnets.Client(ctx, t.Name)
	if err != nil {
		return condition.Failure(reasonCredentialsMissing, "%v", err)
	}
	err = api.Verify(ctx)
	problem := tailnet.Problem(err)
	switch {
	case tailnet.Is(err, tailnet.Unauthorized):
		problem.Reason = reasonCredentialsRefused
	case tailnet.Is(err, tailnet.Forbidden):
		problem.Reason = fleet.ReasonMissingScope
	}
	return problem
}
