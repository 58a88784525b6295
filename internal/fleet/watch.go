package fleet

import (
	"context"
	"maps"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/fleet/records"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/kinds"
)

const (
	indexFleet = "fleet"
	// workers is well above the calls that one tailnet can have in flight, so that one that hangs stalls no other.
	workers = 32
)

// childKinds is in the order of deletion. ConfigMaps are last because the ledger is one.
var childKinds = []struct {
	object client.Object
	list   client.ObjectList
}{
	{&appsv1.StatefulSet{}, &appsv1.StatefulSetList{}},
	{&corev1.Pod{}, &corev1.PodList{}},
	{&corev1.Service{}, &corev1.ServiceList{}},
	{&networkingv1.NetworkPolicy{}, &networkingv1.NetworkPolicyList{}},
	{&policyv1.PodDisruptionBudget{}, &policyv1.PodDisruptionBudgetList{}},
	{&rbacv1.RoleBinding{}, &rbacv1.RoleBindingList{}},
	{&rbacv1.Role{}, &rbacv1.RoleList{}},
	{&corev1.ServiceAccount{}, &corev1.ServiceAccountList{}},
	{&corev1.Secret{}, &corev1.SecretList{}},
	{&corev1.ConfigMap{}, &corev1.ConfigMapList{}},
}

// index adds the cache indexes that the manager reads through.
func (m *Manager) index(ctx context.Context, indexer client.FieldIndexer) error {
	for _, kind := range childKinds {
		err := indexer.IndexField(ctx, kind.object, indexFleet, func(obj client.Object) []string {
			if _, ok := m.owner(obj); ok {
				return []string{obj.GetLabels()[fleetid.LabelFleet]}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) owner(obj client.Object) (fleetid.ID, bool) {
	if obj.GetNamespace() != m.options.Namespace {
		return fleetid.ID{}, false
	}
	return fleetid.Of(obj)
}

// children returns the fleet's cached children.
func (m *Manager) children(ctx context.Context, id fleetid.ID) ([]client.Object, error) {
	var children []client.Object
	for _, kind := range childKinds {
		found, err := kube.Items(ctx, m.client, kind.list, client.InNamespace(m.options.Namespace), client.MatchingFields{indexFleet: id.Name()})
		if err != nil {
			return nil, err
		}
		children = append(children, found...)
	}
	return children, nil
}

type usage struct{ tailnet, proxyClass string }

// users returns the fleets whose Tailnet and ProxyClass match.
func (m *Manager) users(match func(usage) bool) (ids []fleetid.ID) {
	for id, u := range m.uses.All() {
		if match(u) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (m *Manager) usersOfTailnet(_ context.Context, t client.Object) []fleetid.ID {
	return m.users(func(u usage) bool { return u.tailnet == t.GetName() })
}

func (m *Manager) usersOfClass(_ context.Context, class client.Object) []fleetid.ID {
	return m.users(func(u usage) bool { return u.proxyClass == class.GetName() })
}

// usersOfNodes returns the fleets that have static endpoints.
func (m *Manager) usersOfNodes(ctx context.Context, _ client.Object) []fleetid.ID {
	var classes configv1alpha1.ProxyClassList
	if err := m.client.List(ctx, &classes, client.UnsafeDisableDeepCopy); err != nil {
		// The resync makes up for it.
		return nil
	}
	static := map[string]bool{}
	for i := range classes.Items {
		static[classes.Items[i].Name] = classes.Items[i].Spec.StaticEndpoints != nil
	}
	return m.users(func(u usage) bool { return static[u.proxyClass] })
}

// ownerOfChild also takes an identity that waits to be adopted.
func (m *Manager) ownerOfChild(_ context.Context, obj client.Object) []fleetid.ID {
	if id, ours := m.owner(obj); ours {
		return []fleetid.ID{id}
	} else if _, isSecret := obj.(*corev1.Secret); isSecret && obj.GetLabels()[records.LabelIdentity] != "" {
		return []fleetid.ID{fleetid.Labelled(obj)}
	}
	return nil
}

// tailnetChanged leaves out the list of a Tailnet's users, or each new fleet would wake all others.
var tailnetChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	old, _ := e.ObjectOld.(*configv1alpha1.Tailnet)
	t, _ := e.ObjectNew.(*configv1alpha1.Tailnet)
	return old.Generation != t.Generation || !maps.Equal(old.Annotations, t.Annotations) ||
		!equality.Semantic.DeepEqual(old.Status.Conditions, t.Status.Conditions)
}}

// roleController is how the controller of one role is started and woken.
type roleController struct {
	*kube.OnDemand
	*kube.Waker[fleetid.ID]
}

// Wake has a fleet reconciled soon.
func (m *Manager) Wake(id fleetid.ID) { m.wakeAfter(0, id) }

func (m *Manager) wakeAfter(delay time.Duration, id fleetid.ID) {
	// A child's labels can name any role.
	if c, known := m.controllers[id.Role]; known {
		c.WakeAfter(delay, id)
		c.Need()
	}
}

// Controller starts to build the controller of one role, which runs from the role's first fleet on. It is woken by the fleets' own
// objects and children, by the Tailnets and ProxyClasses that they use, and by Wake.
func (m *Manager) Controller(mgr ctrl.Manager, name string, role fleetid.Role) *builder.TypedBuilder[fleetid.ID] {
	log := mgr.GetLogger().WithValues("controller", name)
	c := roleController{kube.NewOnDemand(mgr), &kube.Waker[fleetid.ID]{}}
	m.controllers[role] = c
	return builder.TypedControllerManagedBy[fleetid.ID](c.OnDemand).Named(name).
		WithOptions(kube.Workers[fleetid.ID](workers)).
		WithLogConstructor(func(id *fleetid.ID) logr.Logger {
			if id == nil {
				return log
			}
			return log.WithValues("object", id.String())
		}).
		WatchesRawSource(c.Waker)
}

// watch wakes the fleets that a change concerns. One controller does it for all roles, since each watch costs memory, and time
// for every event.
func (m *Manager) watch(mgr ctrl.Manager) error {
	b := ctrl.NewControllerManagedBy(mgr).Named("fleet-watches").
		Watches(&configv1alpha1.Tailnet{}, m.wake(m.usersOfTailnet), builder.WithPredicates(tailnetChanged)).
		Watches(&configv1alpha1.ProxyClass{}, m.wake(m.usersOfClass)).
		Watches(&corev1.Node{}, m.wake(m.usersOfNodes), builder.WithPredicates(nodeChanged))
	for _, kind := range kinds.All {
		if kinds.FleetOf(kind.Object) != nil {
			b = b.Watches(kind.Object, m.wake(func(_ context.Context, obj client.Object) []fleetid.ID {
				return []fleetid.ID{fleetid.For(kind.Kind, obj.GetName())}
			}))
		}
	}
	for _, kind := range childKinds {
		b = b.Watches(kind.object, m.wake(m.ownerOfChild))
	}
	return b.Complete(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil }))
}

// Map returns a handler that wakes the fleets that fn names.
func Map(fn func(context.Context, client.Object) []fleetid.ID) handler.TypedEventHandler[client.Object, fleetid.ID] {
	return handler.TypedEnqueueRequestsFromMapFunc(fn)
}

// Result ends a reconcile of a fleet, and has it looked at again by the resync at the latest. An unforeseen error goes to
// controller-runtime, which logs it, counts it and backs off.
func (m *Manager) Result(status Status) (reconcile.Result, error) {
	status.Within(wait.Jitter(m.options.Resync, 0.1))
	if status.Unforeseen == nil {
		return reconcile.Result{RequeueAfter: status.Next}, nil
	}
	// The back-off must not put off what else is due.
	m.controllers[status.ID.Role].WakeAfter(status.Next, status.ID)
	return reconcile.Result{}, status.Unforeseen
}
