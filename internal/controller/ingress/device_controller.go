package ingress

import (
	"cmp"
	"context"

	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailspan/tailspan/api/common"
	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/expose"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
)

// deviceReconciler runs an object's dedicated device: a fleet of one with a table of one route.
type deviceReconciler struct {
	fleets *fleet.Manager
	hub    *expose.Hub
}

func (r *deviceReconciler) Reconcile(ctx context.Context, id fleet.ID) (reconcile.Result, error) {
	exists, err := r.fleets.Exists(ctx, id)
	if err != nil {
		return reconcile.Result{}, err
	}
	var serving []kube.Ref
	if exists {
		serving = append(serving, id.Parent)
	}
	switch entries := r.hub.Entries(id, serving); {
	case len(entries) == 0:
		return r.remove(ctx, id), nil
	case entries[0].Want != nil:
		return r.sync(ctx, id, entries[0]), nil
	}
	return reconcile.Result{}, nil
}

func (r *deviceReconciler) sync(ctx context.Context, id fleet.ID, entry expose.Entry) reconcile.Result {
	want := entry.Want
	content := []routes.Route{{ID: entry.Ref.RouteID(), Ingress: want.Ingress()}}
	keysErr := r.fleets.WriteKeys(ctx, id, want.Tailnet, content, want.Keys)
	table, err := r.fleets.WriteTable(ctx, id, want.Tailnet, routes.Settings{}, content)
	settings := &common.DeviceSettings{Tags: want.Tags, ProxyClass: want.ProxyClass, Tailnet: want.Tailnet}
	status := r.fleets.Sync(ctx, fleet.NewSpec(id, fleet.Proxy, settings, []string{want.Hostname}))
	status.Report(condition.From(cmp.Or(err, keysErr)))

	route, _ := table.Route(entry.Ref.RouteID())
	outcome := expose.Outcome{Mode: expose.ModeDevice, Problem: cmp.Or(status.Problem, status.RouteProblem(route)).Timeless()}
	if len(status.Replicas) > 0 {
		outcome.Hostname, outcome.Addresses = status.Replicas[0].FQDN, status.Replicas[0].Addresses
	}
	r.hub.Answer(id, entry, outcome)
	return status.Result()
}

func (r *deviceReconciler) remove(ctx context.Context, id fleet.ID) reconcile.Result {
	problem := cmp.Or(condition.From(r.fleets.ClearTable(ctx, id)), r.fleets.Remove(ctx, id))
	if problem == nil {
		// This lets the hub forget the object.
		r.hub.Entries(id, nil)
		return reconcile.Result{}
	}
	if !problem.Waiting {
		logf.FromContext(ctx).Error(problem, "Cannot remove the device yet")
	}
	return reconcile.Result{RequeueAfter: cmp.Or(problem.RetryAfter, r.fleets.Resync)}
}
