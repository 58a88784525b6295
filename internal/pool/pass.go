package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/pool/board"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/routes/store"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
	"github.com/tailspan/tailspan/internal/tenancy"
)

// Pass is one reconcile of a pool or a dedicated device: load, admit, allot, render, write, sync and answer.
type Pass[W any] struct {
	fleet.Spec
	// Pool is nil for a dedicated device.
	Pool   client.Object
	Ledger fleet.Entry
	// Invalid is set for a pool that fails validation. It keeps its devices and its stored settings, and takes no new objects.
	Invalid *condition.Problem
	// Table is the stored one. From admission until the write, its reserved routes show their names, addresses and ports.
	Table *routes.Table
	// Admitted has no Want for an object that keeps what it has.
	Admitted []board.Entry[W]
	// Gate has admitted them.
	Gate *tenancy.Gate
	// Refused says why an object does not get what it asks for.
	Refused map[kube.Ref]*condition.Problem
	// Omitted says which rules of other namespaces a served object has lost. It is set by the write.
	Omitted map[kube.Ref]*condition.Problem
	// Loaded is set if the table has just been read, and so may have lost routes. Written is set once the rendered one is stored.
	Loaded, Written bool

	// want is the wish that a dedicated device's Spec was made from.
	want    *W
	entries []board.Entry[W]
	// reserved says, by route ID, since when each of the places that are kept but not served has been.
	reserved map[string]int64
	retry    condition.Tally
}

func (r *Runner[W, D]) run(ctx context.Context, p *Pass[W]) fleet.Status {
	table, steps, err := r.load(ctx, p)
	if err == nil {
		err = r.admit(ctx, p)
	}
	if err == nil {
		stored := p.Table
		p.Table = stored.Unreserved()
		if err = steps.Allot(ctx); err == nil {
			return r.carryOut(ctx, p, steps, table, stored)
		}
	}
	// The objects say that their routes are not known, and their endpoints lose the Pods that stop.
	status := r.shared.Fleets.Halt(ctx, p.ID, condition.From(err))
	problem := status.Problem
	if p.Pool != nil {
		problem = condition.Failure(reasons.PoolNotReady, "%s cannot be reconciled; see its Ready condition", p.ID)
	}
	r.answerAll(ctx, p.ID, problem, r.direction.Halted(&status))
	return status
}

func (r *Runner[W, D]) load(ctx context.Context, p *Pass[W]) (table *store.Table, steps Steps[W, D], err error) {
	var tailnet string
	if p.Pool != nil || p.want != nil {
		tailnet = common.TailnetName(p.Settings.Tailnet)
	}
	if p.Ledger, err = r.shared.Fleets.Open(ctx, p.ID, tailnet); err != nil {
		return nil, nil, err
	}
	if p.Pool != nil && p.Ledger.Tailnet != tailnet {
		// An earlier pool of this name lost its finalizer before it was cleaned up. A mistyped name must not cost its devices.
		if err := r.shared.Fleets.CheckTailnet(ctx, tailnet); err != nil {
			return nil, nil, err
		}
		return nil, nil, cmp.Or(r.remove(ctx, p.ID), condition.Waiting(reasons.Updating, "moving to Tailnet %q", tailnet).Retry(time.Millisecond))
	}
	if table, err = r.shared.Tables.Open(ctx, p.ID); err != nil {
		return nil, nil, err
	}
	table.Pause(ctx, func() bool { return r.Board.HasNews(p.ID) })
	p.Table, p.Loaded, p.Refused = table.Current(), table.IsLoaded(), map[kube.Ref]*condition.Problem{}
	if steps, err = r.direction.Begin(ctx, p); err != nil {
		return nil, nil, err
	}
	holders := steps.Holders()
	if p.Pool == nil {
		holders = append(holders, p.ID.Parent)
	}
	p.entries = r.Board.Entries(p.ID, held(p.Table, holders...))
	if p.Pool == nil && (len(p.entries) == 0 || p.entries[0].Want != p.want) {
		return nil, nil, condition.Waiting(reasons.RoutePending, "the object has just changed")
	}
	return table, steps, nil
}

// carryOut takes the table as it was before its reserved routes were shown.
func (r *Runner[W, D]) carryOut(ctx context.Context, p *Pass[W], steps Steps[W, D], table *store.Table, stored *routes.Table) fleet.Status {
	next := steps.Render()
	p.Table = stored
	runs := p.Invalid == nil && (p.Pool != nil || (len(p.Admitted) > 0 && p.Admitted[0].Want != nil))
	var unwritten *condition.Problem
	if runs || stored.Revision != 0 {
		unwritten = p.write(ctx, table, next)
	}
	var status fleet.Status
	if runs {
		r.answerEarly(ctx, p, steps)
		p.Workload = steps.Workload()
		status = r.shared.Fleets.Sync(ctx, p.Spec)
	} else {
		status = r.shared.Fleets.Hold(ctx, p.ID, p.Invalid, p.Pool == nil && len(p.reserved) > 0)
	}
	status.Spreading = status.Lags(p.Table)
	status.Report(unwritten)
	status.Report(status.Approval.Blocker())
	status.Within(p.retry.Next)
	steps.Finish(ctx, &status)
	r.answer(p, steps, &status)
	return status
}

// answerEarly keeps endpoints from waiting for Sync, which calls the Tailscale API while a replica comes or goes.
func (r *Runner[W, D]) answerEarly(ctx context.Context, p *Pass[W], steps Steps[W, D]) {
	if r.Board.StatusOnly {
		return
	}
	seen, err := r.shared.Fleets.Observe(ctx, p.ID)
	if err == nil && slices.ContainsFunc(seen.Replicas, func(s fleet.ReplicaStatus) bool { return s.Serving != seen.Replicas[0].Serving }) {
		r.answer(p, steps, &seen)
	}
}

// answer tells each object what came of it.
func (r *Runner[W, D]) answer(p *Pass[W], steps Steps[W, D], status *fleet.Status) {
	// A dedicated device's object is the only place for the device's own problems.
	down := status.Problem
	if p.Pool != nil {
		down = poolDown(status)
	}
	for _, e := range p.entries {
		route, stored := p.Table.Route(e.Ref.RouteID())
		blocked := cmp.Or(p.Refused[e.Ref], down)
		if blocked == nil && (!stored || route.Reserved != nil) {
			blocked = condition.Waiting(reasons.RoutePending, "waiting for the route to be placed")
		}
		outcome := steps.Outcome(e, route, status, blocked)
		status.RetryFor(outcome.Problem)
		outcome.Problem = outcome.Problem.WithoutRetry()
		r.Board.Answer(p.ID, e, outcome)
	}
}

// poolDown returns the problem of every object on a pool of which no replica carries traffic, or nil.
func poolDown(status *fleet.Status) *condition.Problem {
	down := condition.Failure(reasons.PoolNotReady, "%s has no replica that is ready; see its Ready condition", status.ID)
	// No wait ends a scale to zero, and an Ingress can say so only in an Event.
	down.Waiting = status.Problem == nil || (status.Problem.Waiting && status.Problem.Reason != reasons.ScaledToZero)
	for _, replica := range status.Replicas {
		if replica.Serving && !replica.Unapproved {
			return nil
		} else if replica.Serving {
			down = cmp.Or(status.Approval.Blocker(), down)
		}
	}
	return down
}
