package egress

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/routes/store"
	"github.com/tailspan/tailspan/internal/status/condition"
)

// bookPatience is how long a pass waits for a new manager's first book, without which its objects would lose their notes.
const bookPatience = 5 * time.Second

// everything is the registrar's one request.
var everything = reconcile.Request{NamespacedName: client.ObjectKey{Name: "names"}}

// registrar decides where each tailnet name leads in the cluster, across all pools and dedicated devices, and keeps the Services
// that it leads to. The passes of the pools that are nameservers copy its book into their tables.
type registrar struct {
	*fronts
	tables *store.Tables
	wake   func(fleetid.ID)
	// follow starts the watches, which only a cluster with a nameserver needs.
	follow func() error

	book atomic.Pointer[book]
	// opened is closed once there is a book.
	opened chan struct{}

	mu sync.Mutex
	// changed has the fleets, and disturbed the aliases, that have had an event since the last reconcile.
	changed   map[fleetid.ID]bool
	disturbed map[string]bool

	// The rest is the reconcile's own. sites is nil while there is nothing to do.
	sites     map[fleetid.ID]*site
	aliases   map[string]*alias
	ingresses bool
}

func (r *registrar) setup(ctx context.Context, mgr ctrl.Manager) error {
	r.opened, r.changed, r.disturbed = make(chan struct{}), map[fleetid.ID]bool{}, map[string]bool{}
	always := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{everything}
	})
	// The first reconcile removes what a pool has left that went while no manager ran.
	var start kube.Waker[reconcile.Request]
	start.Wake(everything)
	c, err := ctrl.NewControllerManagedBy(mgr).Named("egress-name").WithOptions(kube.Workers[ctrl.Request](1)).
		Watches(&egressv1alpha1.EgressPool{}, always, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(&start).Build(r)
	r.follow = sync.OnceValue(func() (err error) {
		for _, kind := range []client.Object{
			&corev1.ConfigMap{}, &corev1.Secret{}, &corev1.Pod{}, &corev1.Service{}, &discoveryv1.EndpointSlice{},
		} {
			err = errors.Join(err, c.Watch(source.Kind(mgr.GetCache(), kind, handler.EnqueueRequestsFromMapFunc(r.note))))
		}
		return err
	})
	return errors.Join(err, indexAliases(ctx, mgr.GetFieldIndexer()))
}

// note records which fleet or alias an event is about.
func (r *registrar) note(_ context.Context, obj client.Object) []reconcile.Request {
	if obj.GetNamespace() != r.namespace {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if name := aliasOf(obj); name != "" {
		r.disturbed[name] = true
	} else if id, ours := fleetid.Of(obj); ours && (isIngress(id) || isEgress(id)) {
		r.changed[id] = true
	} else {
		return nil
	}
	return []reconcile.Request{everything}
}

// Reconcile implements reconcile.Reconciler.
func (r *registrar) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	r.mu.Lock()
	changed, disturbed := r.changed, r.disturbed
	r.changed, r.disturbed = map[fleetid.ID]bool{}, map[string]bool{}
	r.mu.Unlock()
	maps.DeleteFunc(r.aliases, func(name string, _ *alias) bool { return disturbed[name] })

	var pools egressv1alpha1.EgressPoolList
	err := r.client.List(ctx, &pools, client.UnsafeDisableDeepCopy)
	if err == nil && r.sites == nil {
		err = r.begin(ctx, pools.ServesNames(), changed)
	}
	if err != nil || r.sites == nil {
		// The next reconcile reads all anew.
		r.sites = nil
		return reconcile.Result{}, err
	}
	var steps condition.Tally
	err = r.refresh(ctx, changed, &steps)
	if ingresses := pools.ServesIngresses(); ingresses != r.ingresses {
		r.ingresses = ingresses
		for id := range r.sites {
			if isIngress(id) {
				r.wake(id)
			}
		}
	}
	next, kept := &book{}, map[string]*alias{}
	if pools.ServesNames() {
		next, kept = r.compile(ctx, &steps)
	}
	r.aliases = kept
	r.publish(next, pools.Items)
	left, pruneErr := r.prune(ctx)
	if !pools.ServesNames() && left == 0 && pruneErr == nil {
		r.sites = nil
	}
	if err = errors.Join(err, pruneErr, steps.Unforeseen); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: steps.Next}, nil
}

// begin has every site read, unless there is neither a nameserver nor an alias.
func (r *registrar) begin(ctx context.Context, wanted bool, changed map[fleetid.ID]bool) error {
	var aliases corev1.ServiceList
	if err := r.listAliases(ctx, &aliases); err != nil || (!wanted && len(aliases.Items) == 0) {
		if err == nil {
			r.publish(&book{}, nil)
		}
		return err
	}
	var stored corev1.ConfigMapList
	err := errors.Join(r.follow(), r.client.List(ctx, &stored, client.InNamespace(r.namespace), client.UnsafeDisableDeepCopy))
	for i := range stored.Items {
		if id, ours := fleetid.Of(&stored.Items[i]); ours && (isIngress(id) || isEgress(id)) {
			changed[id] = true
		}
	}
	r.sites = map[fleetid.ID]*site{}
	return err
}

// refresh reads the sites that have changed, or may have with time.
func (r *registrar) refresh(ctx context.Context, changed map[fleetid.ID]bool, steps *condition.Tally) (errs error) {
	for id, s := range r.sites {
		if s.next > 0 {
			changed[id] = true
		}
	}
	for id := range changed {
		s, err := r.readSite(ctx, id, r.sites[id])
		delete(r.sites, id)
		if s != nil {
			r.sites[id] = s
			steps.Within(s.next)
		}
		errs = errors.Join(errs, err)
		if err != nil {
			r.mu.Lock()
			r.changed[id] = true
			r.mu.Unlock()
		}
	}
	return errs
}

// publish wakes the fleets for which the new book is news.
func (r *registrar) publish(next *book, pools []egressv1alpha1.EgressPool) {
	old := r.book.Swap(next)
	if old == nil {
		old = &book{}
		close(r.opened)
	}
	same := reflect.DeepEqual(old.answers, next.answers) && slices.Equal(old.domains, next.domains) && old.leftOut == next.leftOut
	for i := 0; !same && i < len(pools); i++ {
		if pools[i].Spec.DNS != nil {
			r.wake(fleetid.For(kinds.EgressPool, pools[i].Name))
		}
	}
	for id := range r.sites {
		if !maps.Equal(old.notes[id], next.notes[id]) {
			r.wake(id)
		}
	}
}

// await returns nil if there is still no book.
func (r *registrar) await(ctx context.Context) *book {
	select {
	case <-r.opened:
	case <-ctx.Done():
	case <-time.After(bookPatience):
	}
	return r.book.Load()
}
