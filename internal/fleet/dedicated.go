package fleet

import (
	"cmp"
	"context"

	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailspan/tailspan/internal/board"
	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/kube"
)

// Dedicated is the reconciler of dedicated devices: fleets of one, each of which lives for as long as its object
// posts a wish for it on a board.
type Dedicated[W, O any] struct {
	Fleets *Manager
	Board  *board.Board[ID, W, O]
	// Sync carries out the wish, and answers it.
	Sync func(context.Context, ID, board.Entry[W]) reconcile.Result
}

// Reconcile implements reconcile.TypedReconciler.
func (d *Dedicated[W, O]) Reconcile(ctx context.Context, id ID) (reconcile.Result, error) {
	exists, err := d.Fleets.Exists(ctx, id)
	if err != nil {
		return reconcile.Result{}, err
	}
	var serving []kube.Ref
	if exists {
		serving = append(serving, id.Parent)
	}
	switch entries := d.Board.Entries(id, serving); {
	case len(entries) == 0:
		return d.remove(ctx, id), nil
	case entries[0].Want != nil:
		return d.Sync(ctx, id, entries[0]), nil
	}
	return reconcile.Result{}, nil
}

func (d *Dedicated[W, O]) remove(ctx context.Context, id ID) reconcile.Result {
	problem := cmp.Or(condition.From(d.Fleets.ClearTable(ctx, id)), d.Fleets.Remove(ctx, id))
	if problem == nil {
		// This lets the board forget the object.
		d.Board.Entries(id, nil)
		return reconcile.Result{}
	}
	if !problem.Waiting {
		logf.FromContext(ctx).Error(problem, "Cannot remove the device yet")
	}
	return reconcile.Result{RequeueAfter: cmp.Or(problem.RetryAfter, d.Fleets.Resync)}
}
