// Package refs reads the objects that a user's object refers to, and wakes that object when one of them changes.
// Secrets and ConfigMaps are watched one by one, so that the manager never holds any that nothing refers to.
package refs

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/tenancy"
)

// +kubebuilder:rbac:groups="",resources=secrets;configmaps,verbs=get;list;watch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=get;list;watch

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
	kindNamespace = "Namespace"
)

// Tracker knows which objects of one controller read what.
type Tracker struct {
	// OnPolicy is told of each object that is about to take up a change to an AccessPolicy.
	OnPolicy func(policy, reader types.NamespacedName)

	cache, live client.Reader
	core        rest.Interface
	tenancy     *tenancy.Tenancy
	// lifetime ends with the manager, and with it every watch.
	lifetime context.Context
	waker    kube.Waker[reconcile.Request]

	mu      sync.Mutex
	readers map[kube.Ref]map[types.NamespacedName]struct{}
	reads   map[types.NamespacedName]map[kube.Ref]struct{}
	watches map[kube.Ref]*watch
}

type watch struct {
	store  toolscache.Store
	synced func() bool
	stop   context.CancelFunc
}

// New returns a tracker for the controller that b builds, and adds its watches to b.
func New(mgr ctrl.Manager, b *builder.Builder, rules *tenancy.Tenancy) (*Tracker, error) {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	lifetime, stop := context.WithCancel(context.Background())
	t := &Tracker{
		cache: mgr.GetClient(), live: mgr.GetAPIReader(), core: core.RESTClient(), lifetime: lifetime, tenancy: rules,
		readers: map[kube.Ref]map[types.NamespacedName]struct{}{},
		reads:   map[types.NamespacedName]map[kube.Ref]struct{}{},
		watches: map[kube.Ref]*watch{},
	}
	rules.OnChange(func(namespace string, priority int) {
		for _, request := range t.Readers(kube.Ref{Kind: kindNamespace, Name: namespace}) {
			t.waker.WakeAt(priority, request)
		}
	})
	b.WatchesRawSource(&t.waker).
		Watches(&corev1.Service{}, t.ByName(kinds.Service)).
		Watches(&corev1.Namespace{}, t.ByName(kindNamespace), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&ingressv1alpha1.IngressPool{}, t.ByName(kinds.IngressPool), builder.WithPredicates(modeChanged)).
		Watches(&ingressv1alpha1.AccessPolicy{}, handler.EnqueueRequestsFromMapFunc(t.readersOfPolicy), PolicyChanged).
		Watches(&discoveryv1.EndpointSlice{}, t.Handler(func(obj client.Object) []kube.Ref {
			service, _ := kube.ServiceOf(obj)
			return []kube.Ref{refOf(kinds.Service, service)}
		}))
	return t, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done()
		stop()
		return nil
	}))
}

// Handler wakes the readers of what an object stands for.
func (t *Tracker) Handler(standsFor func(client.Object) []kube.Ref) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		return t.Readers(standsFor(obj)...)
	})
}

// ByName wakes the readers of each object of a kind.
func (t *Tracker) ByName(kind string) handler.EventHandler {
	return t.Handler(func(obj client.Object) []kube.Ref { return []kube.Ref{kube.RefTo(kind, obj)} })
}

// Readers returns the objects that have read any of refs.
func (t *Tracker) Readers(refs ...kube.Ref) []reconcile.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	var requests []reconcile.Request
	for _, ref := range refs {
		for reader := range t.readers[ref] {
			requests = append(requests, reconcile.Request{NamespacedName: reader})
		}
	}
	return requests
}

func (t *Tracker) add(reader types.NamespacedName, ref kube.Ref) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readers[ref] == nil {
		t.readers[ref] = map[types.NamespacedName]struct{}{}
	}
	t.readers[ref][reader] = struct{}{}
}

// settle makes reads the whole of what a reader depends on.
func (t *Tracker) settle(reader types.NamespacedName, reads map[kube.Ref]struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ref := range t.reads[reader] {
		if _, still := reads[ref]; still {
			continue
		}
		delete(t.readers[ref], reader)
		if len(t.readers[ref]) > 0 {
			continue
		}
		delete(t.readers, ref)
		if w := t.watches[ref]; w != nil {
			w.stop()
			delete(t.watches, ref)
		}
	}
	t.reads[reader] = reads
	if len(reads) == 0 {
		delete(t.reads, reader)
	}
}

// watchOf returns the watch on one object, starting it if need be. The object must have a reader.
func (t *Tracker) watchOf(ref kube.Ref, resource string, empty client.Object) *watch {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.watches[ref]; w != nil {
		return w
	}
	wake := func() {
		for _, request := range t.Readers(ref) {
			t.waker.Wake(request)
		}
	}
	store, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewListWatchFromClient(t.core, resource, ref.Namespace, fields.OneTermEqualSelector("metadata.name", ref.Name)),
		ObjectType:    empty,
		Handler: toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { wake() },
			UpdateFunc: func(any, any) { wake() },
			DeleteFunc: func(any) { wake() },
		},
	})
	ctx, stop := context.WithCancel(t.lifetime)
	go informer.RunWithContext(ctx)
	// An object that is deleted between a reader's own look and the first list gives no event.
	go func() {
		if toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			wake()
		}
	}()
	t.watches[ref] = &watch{store: store, synced: informer.HasSynced, stop: stop}
	return t.watches[ref]
}
