package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/routes"
)

// echoDelay lets the pass for an echo be the one that the proxies' acknowledgements start anyway.
const echoDelay = 100 * time.Millisecond

// isEcho reports whether an update is, as a rule, a pass's own write: of a route table, or of a fleet's status. It is still
// looked at, since someone else may have made it.
func isEcho(old, next client.Object) bool {
	if old.GetUID() != next.GetUID() || !maps.Equal(old.GetLabels(), next.GetLabels()) ||
		!slices.Equal(old.GetFinalizers(), next.GetFinalizers()) {
		return false
	}
	if cm, ok := next.(*corev1.ConfigMap); ok {
		return cm.Data[routes.DataKey] != ""
	}
	return kinds.FleetOf(next) != nil && old.GetGeneration() == next.GetGeneration() &&
		maps.Equal(old.GetAnnotations(), next.GetAnnotations())
}

// wake returns a handler that wakes the fleets that an object concerns.
func (m *Manager) wake(concerned func(context.Context, client.Object) []fleetid.ID) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	after := func(ctx context.Context, delay time.Duration, obj client.Object) {
		for _, id := range concerned(ctx, obj) {
			m.wakeAfter(delay, id)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, _ queue) { after(ctx, 0, e.Object) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, _ queue) { after(ctx, 0, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, _ queue) {
			var delay time.Duration
			if isEcho(e.ObjectOld, e.ObjectNew) {
				delay = echoDelay
			}
			after(ctx, delay, e.ObjectOld)
			after(ctx, delay, e.ObjectNew)
		},
	}
}
