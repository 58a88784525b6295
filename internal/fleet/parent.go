package fleet

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"tailscale.com/syncs"

	"github.com/tailspan/tailspan/api/common"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
	"github.com/tailspan/tailspan/internal/tenancy/claims"
)

// Parent is the reconciler of a kind that runs a fleet of its own. All have one shape: fetch, finalizer, the kind's own
// step, and one write of the status.
type Parent[T any, P kube.Pointer[T]] struct {
	Fleets *Manager
	// Sync carries out the spec, and sets what is particular to the kind in the object's status. It is given a Spec that
	// lacks only its Workload. Ready follows the Problem of the Status that it returns.
	Sync func(context.Context, Spec, P) Status
	// ReadyReason is the reason of a true Ready condition.
	ReadyReason string

	// The rest are optional.

	// Remove takes a step of the clean-up, in place of Manager.Remove. It also runs for an object that is gone: at once if
	// the manager saw it go, and otherwise after the grace period.
	Remove func(context.Context, fleetid.ID) *condition.Problem
	// Observe describes the replicas in the object's status, also while it is being deleted.
	Observe func(P, []ReplicaStatus)
	// Idle is told why the fleet is neither synced nor removed, so that a pool can tell the objects on it.
	Idle func(context.Context, fleetid.ID, *condition.Problem)
	// Absent is passed to TakeUp.
	Absent Absent

	// seen holds the ID of each fleet whose object this manager has read, until nothing is left of it.
	seen syncs.Map[fleetid.ID, bool]
	// putOff holds since when the write of each status has waited.
	putOff syncs.Map[fleetid.ID, time.Time]
}

// Setup adds the controller to the manager, with any further watches, and makes the names that the kind wants known.
func (p *Parent[T, P]) Setup(ctx context.Context, mgr ctrl.Manager, name string, watches ...func(*builder.TypedBuilder[fleetid.ID])) error {
	if p.Remove == nil {
		p.Remove = p.Fleets.Remove
	}
	b := p.Fleets.Controller(mgr, name, fleetid.For(kinds.Of(P(new(T))).Kind, "").Role)
	for _, watch := range watches {
		watch(b)
	}
	return errors.Join(b.Complete(p), claims.Register(ctx, p.Fleets.claims, mgr.GetCache(), claims.Kind[P]{
		Object: new(T),
		Labels: func(obj P) (labels []string) {
			for _, name := range claims.OfFleet(obj) {
				labels = append(labels, name.Label())
			}
			return labels
		},
		Names: func(_ context.Context, obj P) ([]claims.Name, error) { return claims.OfFleet(obj), nil },
	}))
}

// Reconcile implements reconcile.TypedReconciler.
func (p *Parent[T, P]) Reconcile(ctx context.Context, id fleetid.ID) (reconcile.Result, error) {
	obj, err := kube.Find[T, P](ctx, p.Fleets.client, "", id.Parent.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	if obj == nil {
		return p.absent(ctx, id)
	}
	p.seen.Store(id, true)
	if obj.GetDeletionTimestamp() != nil {
		return p.deleting(ctx, id, obj)
	}
	if current, err := kube.SetFinalizer(ctx, p.Fleets.client, obj, true); !current {
		return reconcile.Result{}, err
	}
	before, _ := obj.DeepCopyObject().(P)
	own := kinds.FleetOf(obj)
	spec := Spec{ID: id, Settings: *own.Settings, Hostnames: own.Hostnames}
	if problem := p.Fleets.TakeUp(ctx, spec, p.Absent); problem != nil {
		return p.report(ctx, obj, before, p.idle(ctx, id, problem))
	}
	status := p.Sync(ctx, spec, obj)
	p.Fleets.setApproval(obj, &own.Status.Conditions, status.Approval)
	p.Fleets.reporter.SetTrouble(obj, &own.Status.Conditions, status.Trouble)
	return p.report(ctx, obj, before, status)
}

func (p *Parent[T, P]) idle(ctx context.Context, id fleetid.ID, problem *condition.Problem) Status {
	if p.Idle != nil {
		p.Idle(ctx, id, problem)
	}
	status := Status{ID: id}
	status.Report(problem)
	return status
}

// absent is for a fleet whose object does not exist.
func (p *Parent[T, P]) absent(ctx context.Context, id fleetid.ID) (reconcile.Result, error) {
	exists, err := p.Fleets.Exists(ctx, id)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !exists {
		// Nothing is removed here: a restore may bring the first child at any moment.
		p.seen.Delete(id)
		p.Fleets.Drop(id)
		p.idle(ctx, id, condition.Waiting(reasons.ObjectMissing, "%s does not exist", id))
		return reconcile.Result{}, nil
	}
	_, seen := p.seen.Load(id)
	if problem := p.Fleets.Retire(ctx, id, !seen); problem != nil {
		return p.Fleets.Result(p.idle(ctx, id, problem))
	}
	return p.Fleets.Result(p.Fleets.Halt(ctx, id, p.Remove(ctx, id)))
}

func (p *Parent[T, P]) deleting(ctx context.Context, id fleetid.ID, obj P) (reconcile.Result, error) {
	switch problem := p.Fleets.Retire(ctx, id, false); {
	case problem == nil:
		if left := p.Remove(ctx, id); left != nil {
			before, _ := obj.DeepCopyObject().(P)
			return p.report(ctx, obj, before, p.Fleets.Halt(ctx, id, left))
		}
	case problem.Reason == reasons.OtherCluster:
		// The devices are not this cluster's to remove, now or after a takeover that comes before the object is back.
		p.seen.Delete(id)
	default:
		return reconcile.Result{}, problem
	}
	_, err := kube.SetFinalizer(ctx, p.Fleets.client, obj, false)
	return reconcile.Result{}, err
}

func (p *Parent[T, P]) report(ctx context.Context, obj, before P, status Status) (reconcile.Result, error) {
	into := kinds.FleetOf(obj).Status
	status.fill(into)
	if p.Observe != nil {
		p.Observe(obj, status.Replicas)
	}
	into.ObservedGeneration = obj.GetGeneration()
	p.Fleets.reporter.Set(obj, &into.Conditions, common.ConditionReady, status.Problem, p.ReadyReason, "every replica carries traffic")
	if left := p.waitLeft(&status, into, kinds.FleetOf(before).Status); left > 0 {
		status.Within(left)
	} else {
		status.RetryFor(condition.From(kube.PatchStatus(ctx, p.Fleets.client, obj, before)))
	}
	return p.Fleets.Result(status)
}

// waitLeft lets a pool's counts wait a moment for the replicas' acknowledgements. Those start the pass that makes objects
// ready, which would otherwise queue behind this write.
func (p *Parent[T, P]) waitLeft(status *Status, now, before *common.FleetStatus) time.Duration {
	const patience = 250 * time.Millisecond
	if status.Spreading && equality.Semantic.DeepEqual(now, before) {
		since, _ := p.putOff.LoadOrStore(status.ID, time.Now())
		if left := patience - time.Since(since); left > 0 {
			return left
		}
	}
	p.putOff.Delete(status.ID)
	return 0
}

// Halt returns the status of a fleet that a problem keeps from being changed.
func (m *Manager) Halt(ctx context.Context, id fleetid.ID, problem *condition.Problem) Status {
	status, err := m.Observe(ctx, id)
	status.Report(problem)
	status.Report(condition.From(err))
	return status
}

// Exists reports whether anything is left of a fleet. It does not read the ledger, which may be another cluster's.
func (m *Manager) Exists(ctx context.Context, id fleetid.ID) (bool, error) {
	if _, known := m.fleets.Load(id); known {
		return true, nil
	}
	children, err := m.children(ctx, id)
	return len(children) > 0, err
}
