package pool

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"tailscale.com/syncs"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model"
	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/pool/board"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/keycheck"
	"github.com/tailspan/tailspan/internal/status/reasons"
	"github.com/tailspan/tailspan/internal/tenancy/claims"
)

// patience is how long an object keeps its status while a change is on its way to the proxies. Without it, every edit
// would turn the object's condition off and on, and a new object's first status would not be its last.
const patience = 5 * time.Second

// Stance says whether an object asks for a route.
type Stance int

// The stances.
const (
	Asks Stance = iota
	// Declines is an object that does not ask. All that it had is removed at once.
	Declines
	// Overlooked is one that would ask under another setting of the manager's. It is missing, unless it was seen to change.
	Overlooked
	// Suspended is one that lacks something that may be about to be restored. It is missing.
	Suspended
)

// ErrServeNothing, as the cause of a problem, closes the route of an object that has no valid version to fall back on.
// Without it, the route stays as it is stored.
var ErrServeNothing = errors.New("the route must not stay as it is")

// Closing gives a problem the cause ErrServeNothing.
func Closing(p *condition.Problem) *condition.Problem {
	p.Cause = errors.Join(p.Cause, ErrServeNothing)
	return p
}

// Job is what is particular to one kind, for one reconcile of one object.
type Job[P client.Object, W, D any] interface {
	Stance(obj P) Stance
	// Read translates a version of the object, with all that it refers to as that is now, and writes nothing. It is called
	// for the object and, if that has a problem, again for its last valid version. A Waiting problem puts off the reconcile.
	Read(ctx context.Context, version P) (*W, error)
	// Describe sets the object's status, and returns the problems that have no condition to go in. detail is nil if unknown.
	Describe(ctx context.Context, obj P, problem *condition.Problem, detail *D) ([]*condition.Problem, error)
	// Release removes what was made for an object that is no longer served, and clears its status unless obj is nil.
	Release(ctx context.Context, obj P) error
}

// A Job that writes other objects has one or both of these too. Each can return a problem of the object's.
type (
	// preparer makes what an admitted wish needs before it is posted.
	preparer[P, W any] interface {
		Prepare(ctx context.Context, obj P, want *W) error
	}
	// follower writes what must not wait with the status.
	follower[P, D any] interface {
		Follow(ctx context.Context, obj P, detail *D) error
	}
)

// Objects is the reconciler of a kind that asks for routes, less its Job.
type Objects[T any, P kube.Pointer[T], W, D any] struct {
	runner *Runner[W, D]
	warner condition.Warner
	keys   *keycheck.Checker
	spec   func(P) any

	// pending holds since when each object's route has been on its way, and stale since when its writes have failed.
	pending, stale syncs.Map[kube.Ref, time.Time]
	// asking holds the objects that a change to the rules concerns. One that is refused may be on no board.
	asking syncs.Map[kube.Ref, struct{}]
	// echoes holds the version that each object's last status write made.
	echoes syncs.Map[kube.Ref, string]
}

// NewObjects takes a function that returns a pointer to the part of an object's spec that its last valid version has.
// With nil, the spec is always the current one.
func NewObjects[T any, P kube.Pointer[T], W, D any](r *Runner[W, D], spec func(P) any) *Objects[T, P, W, D] {
	o := &Objects[T, P, W, D]{
		runner: r, spec: spec,
		warner: condition.Warner{Reporter: r.shared.Reporter}, keys: keycheck.New(r.shared.Tenancy.Cache, r.shared.Reporter),
	}
	r.shared.Tenancy.OnChange(o.wake)
	return o
}

// wake has the objects of a namespace, or with "" of all, admitted anew.
func (o *Objects[T, P, W, D]) wake(namespace string, priority int) {
	for ref := range o.asking.Keys() {
		if namespace == "" || ref.Namespace == namespace {
			o.runner.Board.Waker(ref.Kind).WakeAt(priority, reconcile.Request{NamespacedName: ref.Key()})
		}
	}
}

// Asking reports whether an object asks for a route. It turns true before the Job reads anything, so an event that finds it false
// is in the cache by then.
func (o *Objects[T, P, W, D]) Asking(key client.ObjectKey) bool {
	_, asking := o.asking.Load(o.refTo(key))
	return asking
}

// SkipEchoes returns a predicate that drops the update which this reconciler's own status write makes. Another's may have
// made that write fail, and so is never dropped.
func (o *Objects[T, P, W, D]) SkipEchoes() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		version, _ := o.echoes.LoadAndDelete(kinds.RefTo(e.ObjectNew))
		o.runner.shared.Store.Cached(e.ObjectNew)
		return version != e.ObjectNew.GetResourceVersion()
	}}
}

func (*Objects[T, P, W, D]) refTo(key client.ObjectKey) kube.Ref {
	return kube.Ref{Kind: kinds.Of(P(nil)).Kind, Namespace: key.Namespace, Name: key.Name}
}

// Reconcile brings one object up to date.
func (o *Objects[T, P, W, D]) Reconcile(ctx context.Context, req reconcile.Request, job Job[P, W, D]) (reconcile.Result, error) {
	ref := o.refTo(req.NamespacedName)
	obj, err := kube.Find[T, P](ctx, o.runner.shared.Store, ref.Namespace, ref.Name)
	if err != nil && !meta.IsNoMatchError(err) {
		return reconcile.Result{}, err
	}
	stance := Overlooked
	if obj != nil && obj.GetDeletionTimestamp() != nil {
		stance = Declines
	} else if obj != nil {
		stance = job.Stance(obj)
	}
	o.checkKeys(ctx, ref, obj, stance)
	var result reconcile.Result
	switch {
	case stance != Asks:
		err = o.release(ctx, ref, obj, stance, job)
	case annotation.HeldByOfficial(obj):
		// The object is left to that operator. Anyone can add the finalizer, so a route that it has must not freeze.
		if _, placed := o.runner.Board.Seen(ref); placed {
			_, _ = o.ask(ctx, ref, obj, job)
		}
		o.warner.Update(obj, annotation.AwaitingAdoption())
	default:
		result.RequeueAfter, err = o.serve(ctx, ref, obj, job)
	}
	// A write has met a newer object, which is on its way to the cache. If that goes on, it is an error like any other.
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		if since, _ := o.stale.LoadOrStore(ref, time.Now()); time.Since(since) < patience {
			return reconcile.Result{RequeueAfter: 200 * time.Millisecond}, nil
		}
	} else {
		o.stale.Delete(ref)
	}
	if result.RequeueAfter > 0 && o.runner.Board.StatusOnly {
		result.Priority = new(board.AnswerPriority)
	}
	return result, err
}

// checkKeys also looks at an object that does not ask, since a misspelt key may be why.
func (o *Objects[T, P, W, D]) checkKeys(ctx context.Context, ref kube.Ref, obj P, stance Stance) {
	switch {
	case obj == nil:
		o.keys.Forget(ref.Key())
	// Both directions reconcile Services, and only ingress sees them all.
	case ref.Kind != kinds.Service || o.runner.poolKind == kinds.IngressPool:
		o.keys.Check(ctx, obj, stance == Asks)
	}
}

func (o *Objects[T, P, W, D]) release(ctx context.Context, ref kube.Ref, obj P, stance Stance, job Job[P, W, D]) (err error) {
	switch b := o.runner.Board; stance {
	case Suspended:
		b.Suspend(ref)
	case Declines:
		b.Seen(ref)
		b.Withdraw(ref)
	default:
		b.Withdraw(ref)
	}
	o.warner.Forget(ref.Key())
	o.pending.Delete(ref)
	o.asking.Delete(ref)
	o.echoes.Delete(ref)
	o.runner.shared.Tenancy.Leave(ref, o.runner.poolKind)
	if obj == nil || annotation.HeldByOfficial(obj) {
		return job.Release(ctx, nil)
	}
	saveErr := o.runner.shared.Store.SaveStatus(ctx, obj, func() { err = job.Release(ctx, obj) })
	return cmp.Or(err, saveErr)
}

// serve returns when to look again, or 0.
func (o *Objects[T, P, W, D]) serve(ctx context.Context, ref kube.Ref, obj P, job Job[P, W, D]) (time.Duration, error) {
	outcome, own := o.ask(ctx, ref, obj, job)
	if own != nil && own.Waiting {
		return own.RetryAfter, nil
	}
	var tally condition.Tally
	tally.Report(own)
	if f, ok := job.(follower[P, D]); ok && tally.Unforeseen == nil {
		tally.Report(condition.From(f.Follow(ctx, obj, ptr.Deref(outcome, Outcome[D]{}).Detail)))
	}
	if tally.Unforeseen != nil {
		return 0, tally.Unforeseen
	}
	if wait, hold := o.holdsBack(ref, outcome); hold && tally.Problem == nil {
		return wait, nil
	}
	outcome = cmp.Or(outcome, &Outcome[D]{})
	var (
		warnings []*condition.Problem
		err      error
		read     = obj.GetResourceVersion()
	)
	saveErr := o.runner.shared.Store.SaveStatus(ctx, obj, func() {
		warnings, err = job.Describe(ctx, obj, cmp.Or(tally.Problem, outcome.Problem), outcome.Detail)
	})
	if written := obj.GetResourceVersion(); written != read {
		o.echoes.Store(ref, written)
	}
	o.warner.Update(obj, warnings...)
	if err = cmp.Or(err, saveErr); err != nil {
		return 0, err
	}
	return tally.Next, nil
}

// ask posts the object's wish or, if that has a problem, the wish of its last valid version. It returns the object's own
// problem, and the site's answer if there is one yet.
func (o *Objects[T, P, W, D]) ask(ctx context.Context, ref kube.Ref, obj P, job Job[P, W, D]) (*Outcome[D], *condition.Problem) {
	o.asking.Store(ref, struct{}{})
	last, placed := o.runner.Board.Seen(ref)
	outcome, problem := o.post(ctx, ref, obj, job)
	if problem == nil || passes(problem) {
		return outcome, problem
	}
	// After a restart, a site may have loaded the last valid version only just now. It then asks again.
	if !placed {
		return nil, problem
	}
	lastProblem := problem
	if version := o.versionIn(last, obj); version != nil {
		outcome, lastProblem = o.post(ctx, ref, version, job)
		if lastProblem == nil {
			return outcome, problem
		} else if passes(lastProblem) {
			return nil, lastProblem
		}
	} else if last != nil {
		// The route was made for an earlier object of this name.
		return o.runner.Board.Close(ref), problem
	}
	// A route that stays as it is stored could not be held to a policy.
	if errors.Is(lastProblem, ErrServeNothing) || o.runner.shared.Tenancy.HasPolicies(ctx) {
		return o.runner.Board.Close(ref), problem
	}
	return o.runner.Board.Keep(ref), problem
}

// passes reports whether a problem says nothing of the object itself.
func passes(p *condition.Problem) bool { return p.Waiting || p.Reason == reasons.ReconcileError }

func (o *Objects[T, P, W, D]) post(ctx context.Context, ref kube.Ref, version P, job Job[P, W, D]) (*Outcome[D], *condition.Problem) {
	want, err := job.Read(ctx, version)
	if err != nil {
		return nil, condition.From(err)
	}
	// The pass decides again, with its pool's rules. Asking here too keeps an edit that no site would take from displacing
	// a device that works.
	request := o.runner.direction.Request(want)
	switch refusal, err := o.runner.shared.Tenancy.Take(ctx, ref, request); {
	case err != nil:
		return nil, condition.From(err)
	case refusal != nil:
		return nil, Closing(refusal)
	case request.OnPool():
		o.runner.shared.Tenancy.Leave(ref, o.runner.poolKind)
	}
	if p, ok := job.(preparer[P, W]); ok {
		if err := p.Prepare(ctx, version, want); err != nil {
			return nil, condition.From(err)
		}
	}
	return o.runner.Board.Post(ref, fleetid.Serving(ref, request.Pool), want, o.sourceOf(version)), nil
}

// holdsBack reports whether the status is to stay as it is: until there is an outcome, and then for as long as it returns.
func (o *Objects[T, P, W, D]) holdsBack(ref kube.Ref, outcome *Outcome[D]) (time.Duration, bool) {
	if outcome == nil {
		return 0, true
	}
	if outcome.Problem == nil || outcome.Problem.Reason != reasons.RoutePending {
		o.pending.Delete(ref)
		return 0, false
	}
	since, _ := o.pending.LoadOrStore(ref, time.Now())
	left := patience - time.Since(since)
	return left, left > 0
}

// ClaimNames makes known the names that the objects of a kind want. request returns nil for one that is invalid or does not ask.
func (o *Objects[T, P, W, D]) ClaimNames(ctx context.Context, c cache.Cache, request func(P) *model.Request) error {
	return claims.Register(ctx, o.runner.shared.Claims, c, claims.Kind[P]{
		Object: new(T), Index: o.runner.poolKind,
		Labels: func(obj P) []string {
			if r := request(obj); r != nil && r.Hostname != "" {
				return []string{r.Hostname, r.ZoneLabel}
			}
			return nil
		},
		Names: func(ctx context.Context, obj P) ([]claims.Name, error) {
			return o.runner.shared.Tenancy.Names(ctx, kinds.RefTo(obj), request(obj))
		},
	})
}
