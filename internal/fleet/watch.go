package fleet

import (
	"context"
	"maps"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube"
)

const (
	indexFleet = "fleet"
	// workers is well above the calls that one tailnet can have in flight, so that one that hangs stalls no other.
	workers          = 32
	reconcileTimeout = 2 * time.Minute
)

type childKind struct {
	object client.Object
	list   client.ObjectList
}

// childKinds is in the order of deletion. ConfigMaps are last because the ledger is one.
func childKinds() []childKind {
	return []childKind{
		{&appsv1.StatefulSet{}, &appsv1.StatefulSetList{}},
		{&corev1.Pod{}, &corev1.PodList{}},
		{&corev1.Service{}, &corev1.ServiceList{}},
		{&policyv1.PodDisruptionBudget{}, &policyv1.PodDisruptionBudgetList{}},
		{&rbacv1.RoleBinding{}, &rbacv1.RoleBindingList{}},
		{&rbacv1.Role{}, &rbacv1.RoleList{}},
		{&corev1.ServiceAccount{}, &corev1.ServiceAccountList{}},
		{&corev1.Secret{}, &corev1.SecretList{}},
		{&corev1.ConfigMap{}, &corev1.ConfigMapList{}},
	}
}

// Index adds the cache indexes that the manager reads through.
func (m *Manager) Index(ctx context.Context, indexer client.FieldIndexer) error {
	for _, kind := range childKinds() {
		err := indexer.IndexField(ctx, kind.object, indexFleet, func(obj client.Object) []string {
			if _, ok := m.owner(obj); ok {
				return []string{obj.GetLabels()[LabelFleet]}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) owner(obj client.Object) (ID, bool) {
	if obj.GetNamespace() != m.Namespace {
		return ID{}, false
	}
	return IDOf(obj)
}

// children returns the fleet's cached children.
func (m *Manager) children(ctx context.Context, id ID) ([]client.Object, error) {
	var children []client.Object
	for _, kind := range childKinds() {
		if err := m.Client.List(ctx, kind.list, client.InNamespace(m.Namespace), client.MatchingFields{indexFleet: id.Name()}); err != nil {
			return nil, err
		}
		err := meta.EachListItem(kind.list, func(item runtime.Object) error {
			child, _ := item.(client.Object)
			children = append(children, child)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return children, nil
}

// usage is what a fleet last looked up, so that a change to it wakes the fleet.
type usage struct{ tailnet, proxyClass string }

func (m *Manager) use(id ID, u usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.uses == nil {
		m.uses = map[ID]usage{}
	}
	if m.uses[id] = u; u == (usage{}) {
		delete(m.uses, id)
	}
}

func (m *Manager) users(role Role, match func(usage) bool) []ID {
	m.mu.Lock()
	defer m.mu.Unlock()
	var ids []ID
	for id, u := range m.uses {
		if id.Role == role && match(u) {
			ids = append(ids, id)
		}
	}
	return ids
}

// usersOfNodes returns the fleets that have static endpoints.
func (m *Manager) usersOfNodes(ctx context.Context, role Role) []ID {
	var classes configv1alpha1.ProxyClassList
	if err := m.Client.List(ctx, &classes, client.UnsafeDisableDeepCopy); err != nil {
		// The resync makes up for it.
		return nil
	}
	static := map[string]bool{}
	for i := range classes.Items {
		static[classes.Items[i].Name] = classes.Items[i].Spec.StaticEndpoints != nil
	}
	return m.users(role, func(u usage) bool { return static[u.proxyClass] })
}

// tailnetChanged leaves out the list of a Tailnet's users, or each new fleet would wake all others.
var tailnetChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	old, _ := e.ObjectOld.(*configv1alpha1.Tailnet)
	t, _ := e.ObjectNew.(*configv1alpha1.Tailnet)
	return old.Generation != t.Generation || !maps.Equal(old.Annotations, t.Annotations) ||
		!equality.Semantic.DeepEqual(old.Status.Conditions, t.Status.Conditions)
}}

// Wake has a fleet reconciled soon.
func (m *Manager) Wake(id ID) { m.waker(id.Role).Wake(id) }

func (m *Manager) waker(role Role) *kube.Waker[ID] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.wakers == nil {
		m.wakers = map[Role]*kube.Waker[ID]{}
	}
	if m.wakers[role] == nil {
		m.wakers[role] = &kube.Waker[ID]{}
	}
	return m.wakers[role]
}

// Controller starts to build the controller of one role. It is woken by the fleets' children, by the Tailnets
// and ProxyClasses that they use, and by Wake.
func (m *Manager) Controller(mgr ctrl.Manager, name string, role Role) *builder.TypedBuilder[ID] {
	log := mgr.GetLogger().WithValues("controller", name)
	b := builder.TypedControllerManagedBy[ID](mgr).Named(name).
		WithOptions(controller.TypedOptions[ID]{MaxConcurrentReconciles: workers, ReconciliationTimeout: reconcileTimeout}).
		WithLogConstructor(func(id *ID) logr.Logger {
			if id == nil {
				return log
			}
			return log.WithValues("object", id.String())
		}).
		WatchesRawSource(m.waker(role)).
		Watches(&configv1alpha1.Tailnet{}, Map(func(obj client.Object) []ID {
			return m.users(role, func(u usage) bool { return u.tailnet == obj.GetName() })
		}), builder.WithPredicates(tailnetChanged)).
		Watches(&corev1.Node{}, handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []ID {
			return m.usersOfNodes(ctx, role)
		}), builder.WithPredicates(nodeChanged)).
		Watches(&configv1alpha1.ProxyClass{}, Map(func(obj client.Object) []ID {
			return m.users(role, func(u usage) bool { return u.proxyClass == obj.GetName() })
		}))
	b = b.Watches(&corev1.Secret{}, Map(func(obj client.Object) []ID {
		if id := labelledID(obj); obj.GetLabels()[LabelIdentity] != "" && id.Role == role {
			return []ID{id}
		}
		return nil
	}))
	for _, kind := range childKinds() {
		b = b.Watches(kind.object, Map(func(obj client.Object) []ID {
			if id, ok := m.owner(obj); ok && id.Role == role {
				return []ID{id}
			}
			return nil
		}))
	}
	return b
}

// Map returns a handler that wakes the fleets that fn names.
func Map(fn func(client.Object) []ID) handler.TypedEventHandler[client.Object, ID] {
	return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ID { return fn(obj) })
}

// Parents returns a handler that wakes the fleet of each object of a kind.
func Parents(role Role, kind string) handler.TypedEventHandler[client.Object, ID] {
	return Map(func(obj client.Object) []ID { return []ID{{Role: role, Parent: kube.RefTo(kind, obj)}} })
}
