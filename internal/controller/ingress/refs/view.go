package refs

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube"
	ingressmodel "github.com/tailspan/tailspan/internal/model/ingress"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/tenancy"
)

// View reads for one reconciliation. A read that fails looks like a missing object, so Err must be checked before
// anything is done with the results. They are the cache's own, and must not be changed.
type View struct {
	ctx      context.Context
	tracker  *Tracker
	reader   types.NamespacedName
	reads    map[kube.Ref]struct{}
	gate     *tenancy.Gate
	backends map[types.NamespacedName]*condition.Problem
	err      error

	restrictions *Restrictions
}

// View starts a reconciliation of an object. The caller must close it.
func (t *Tracker) View(ctx context.Context, reader types.NamespacedName) *View {
	return &View{
		ctx: ctx, tracker: t, reader: reader, reads: map[kube.Ref]struct{}{}, restrictions: NewRestrictions(ctx, t.tenancy),
		backends: map[types.NamespacedName]*condition.Problem{},
	}
}

// Close forgets what the object read before and has not read this time.
func (v *View) Close() { v.tracker.settle(v.reader, v.reads) }

// Err returns the first read that failed.
func (v *View) Err() error { return cmp.Or(v.err, v.restrictions.Err()) }

// Depend has the object woken by a change to ref. It must precede the read, or a change could fall between.
func (v *View) Depend(ref kube.Ref) {
	if _, known := v.reads[ref]; !known {
		v.reads[ref] = struct{}{}
		v.tracker.add(v.reader, ref)
	}
}

// List fills a list from the cache, after a Depend on what the list stands for.
func (v *View) List(standsFor kube.Ref, list client.ObjectList, options ...client.ListOption) {
	v.Depend(standsFor)
	v.err = cmp.Or(v.err, v.tracker.cache.List(v.ctx, list, append(options, client.UnsafeDisableDeepCopy)...))
}

// Find gets an object from the cache, or returns nil.
func Find[T any, P kube.Pointer[T]](v *View, ref kube.Ref) P {
	v.Depend(ref)
	found, err := kube.Find[T, P](v.ctx, v.tracker.cache, ref.Namespace, ref.Name)
	v.err = cmp.Or(v.err, err)
	return found
}

// findWatched gets an object of a kind that the cache does not hold.
func findWatched[T any, P kube.Pointer[T]](v *View, ref kube.Ref, resource string) P {
	if len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
		return nil
	}
	v.Depend(ref)
	w := v.tracker.watchOf(ref, resource, P(new(T)))
	if !w.synced() {
		found, err := kube.Find[T, P](v.ctx, v.tracker.live, ref.Namespace, ref.Name)
		v.err = cmp.Or(v.err, err)
		return found
	}
	item, _, err := w.store.GetByKey(ref.Key().String())
	v.err = cmp.Or(v.err, err)
	found, _ := item.(P)
	return found
}

func refOf(kind string, name types.NamespacedName) kube.Ref {
	return kube.Ref{Kind: kind, Namespace: name.Namespace, Name: name.Name}
}

// Service returns a Service, or nil.
func (v *View) Service(name types.NamespacedName) *corev1.Service {
	return Find[corev1.Service](v, refOf(kinds.Service, name))
}

// EndpointSlices returns those of a Service.
func (v *View) EndpointSlices(service types.NamespacedName) []discoveryv1.EndpointSlice {
	v.Depend(refOf(kinds.Service, service))
	found, err := kube.EndpointsOf(v.ctx, v.tracker.cache, service)
	v.err = cmp.Or(v.err, err)
	return found
}

// Secret returns a Secret, or nil.
func (v *View) Secret(name types.NamespacedName) *corev1.Secret {
	return findWatched[corev1.Secret](v, refOf(kindSecret, name), "secrets")
}

// ConfigMap returns a ConfigMap, or nil.
func (v *View) ConfigMap(name types.NamespacedName) *corev1.ConfigMap {
	return findWatched[corev1.ConfigMap](v, refOf(kindConfigMap, name), "configmaps")
}

// NamespaceLabels returns a namespace's labels.
func (v *View) NamespaceLabels(name string) labels.Set {
	if namespace := Find[corev1.Namespace](v, kube.Ref{Kind: kindNamespace, Name: name}); namespace != nil {
		return namespace.Labels
	}
	return nil
}

// modeChanged passes over a pool's deletion. The board and tenancy tell its objects of that, behind new routes.
var modeChanged = predicate.Funcs{
	UpdateFunc: func(e event.UpdateEvent) bool {
		return ingressmodel.ModeOf(e.ObjectOld.(*ingressv1alpha1.IngressPool)) != ingressmodel.ModeOf(e.ObjectNew.(*ingressv1alpha1.IngressPool))
	},
	DeleteFunc: func(event.DeleteEvent) bool { return false },
}

// Mode returns how an object on the named pool, or on none, gets its address.
func (v *View) Mode(pool string) ingressmodel.Mode {
	if pool == "" {
		return ingressmodel.ModeDevice
	}
	return ingressmodel.ModeOf(Find[ingressv1alpha1.IngressPool](v, kube.Ref{Kind: kinds.IngressPool, Name: pool}))
}
