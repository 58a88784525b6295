package tenancy

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gwv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/model/kinds"
)

// Listener is told when a namespace may have gained or lost a right, and at which priority to queue its objects. "" stands for
// all namespaces.
type Listener func(namespace string, priority int)

// OnChange adds a listener. It must be called before the manager starts.
func (t *Tenancy) OnChange(listener Listener) {
	t.listeners = append(t.listeners, listener)
}

// Changed tells the listeners, at the priority of an edit.
func (t *Tenancy) Changed(namespace string) { t.tell(namespace, 0) }

func (t *Tenancy) tell(namespace string, priority int) {
	for _, listener := range t.listeners {
		listener(namespace, priority)
	}
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup watches all that the rules go by, but for ReferenceGrants, whose kind may not exist. A request names a namespace.
func (t *Tenancy) Setup(ctx context.Context, mgr ctrl.Manager) error {
	edited := func(old, now client.Object) bool { return old.GetGeneration() != now.GetGeneration() }
	return errors.Join(t.Reach.Setup(ctx, mgr, t.Changed), ctrl.NewControllerManagedBy(mgr).Named("tenancy").
		Watches(&configv1alpha1.TenantPolicy{}, everyone(edited)).
		Watches(&configv1alpha1.ProxyClass{}, everyone(edited)).
		Watches(&configv1alpha1.Tailnet{}, everyone(func(old, now client.Object) bool {
			return edited(old, now) || !slices.Equal(ClientTags(old.(*configv1alpha1.Tailnet)), ClientTags(now.(*configv1alpha1.Tailnet)))
		})).
		Watches(&ingressv1alpha1.IngressPool{}, t.poolHandler()).
		Watches(&corev1.Namespace{}, handler.Funcs{UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			addIf(predicate.LabelChangedPredicate{}.Update(e), q, e.ObjectNew.GetName())
		}}).
		Watches(&corev1.ConfigMap{}, handler.Funcs{DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) {
			if id, isLedger := fleetOfLedger(e.Object); isLedger {
				setting, _ := t.Gate(nil).tenant(ctx, id.Parent.Namespace).deviceLimit()
				addIf(setting != nil, q, id.Parent.Namespace)
			}
		}}).
		Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			t.Changed(req.Name)
			return reconcile.Result{}, nil
		})))
}

func everyone(differs func(old, now client.Object) bool) handler.Funcs {
	return handler.Funcs{
		// Nothing has been decided before the first list.
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { addIf(!e.IsInInitialList, q, "") },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { addIf(differs(e.ObjectOld, e.ObjectNew), q, "") },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { addIf(true, q, "") },
	}
}

func (t *Tenancy) poolHandler() handler.EventHandler {
	h := everyone(func(old, now client.Object) bool { return kinds.FleetOf(old).Zone != kinds.FleetOf(now).Zone })
	// A pool that is gone serves nothing, so no right has to be taken away. Thousands of its objects may be waiting to report that.
	h.DeleteFunc = func(context.Context, event.DeleteEvent, queue) { t.tell("", handler.LowPriority) }
	return h
}

func addIf(changed bool, q queue, namespace string) {
	if changed {
		q.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: namespace}})
	}
}

// GrantHandler is for whoever watches ReferenceGrants. It queues nothing.
func (t *Tenancy) GrantHandler() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		for _, from := range obj.(*gwv1beta1.ReferenceGrant).Spec.From {
			if from.Kind == kinds.Service {
				t.Changed(string(from.Namespace))
			}
		}
		return nil
	})
}
