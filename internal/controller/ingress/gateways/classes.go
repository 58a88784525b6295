package gateways

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/consts"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube"
	gw "github.com/tailspan/tailspan/internal/model/ingress/gateways"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/tenancy/claims"
)

// The API server starts to serve a kind a moment after its CRD says so, and no event marks that.
const (
	discoveryInterval = 500 * time.Millisecond
	discoveryPatience = 30 * time.Second
)

// supportedRelease is the API's release less its patch number, such as "v1.6.".
var supportedRelease = consts.BundleVersion[:strings.LastIndexByte(consts.BundleVersion, '.')+1]

// kindSet holds the names of the kinds that the cluster serves. It is replaced, never changed.
type kindSet map[string]bool

// classReconciler has one request. It picks up CRDs as they are installed, and looks after the GatewayClasses.
type classReconciler struct {
	*Reconciler
	mgr           ctrl.Manager
	claims        *claims.Registry
	self, gateway controller.Controller

	crdVersions string
	crdChanged  time.Time
}

var theOneRequest = handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
	return []reconcile.Request{{}}
})

func isGatewayCRD(crd client.Object) bool {
	return strings.HasSuffix(crd.GetName(), "."+gwv1.GroupName)
}

func (r *classReconciler) setup(ctx context.Context) (err error) {
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(kube.CRDKind)
	r.self, err = ctrl.NewControllerManagedBy(r.mgr).Named("gatewayclass").
		Watches(crd, theOneRequest, builder.WithPredicates(predicate.NewPredicateFuncs(isGatewayCRD))).
		Watches(&ingressv1alpha1.IngressPool{}, theOneRequest, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Build(r)
	if err != nil {
		return err
	}
	// Before the first Gateway is looked at, or it would be taken to have no routes.
	return r.discover(ctx)
}

// discover starts to watch the kinds that have appeared.
func (r *classReconciler) discover(ctx context.Context) error {
	for _, k := range allKinds {
		if r.installed()[k.name] {
			continue
		}
		gvk, err := r.Client.GroupVersionKindFor(k.object)
		if err != nil {
			return err
		}
		if _, err := r.mgr.GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version); meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return err
		}
		if err := r.watch(ctx, k); err != nil {
			return fmt.Errorf("watching kind %s: %w", k.name, err)
		}
	}
	return nil
}

func (r *classReconciler) watch(ctx context.Context, k kind) error {
	if err := k.index(ctx, r.mgr.GetFieldIndexer()); err != nil {
		return err
	}
	next := kindSet{k.name: true}
	maps.Copy(next, r.installed())
	r.served.Store(&next)
	var err error
	switch k.name {
	case classes.name:
		err = r.self.Watch(source.Kind(r.mgr.GetCache(), k.object, theOneRequest))
	case grants.name:
		err = r.self.Watch(source.Kind(r.mgr.GetCache(), k.object, r.rules.GrantHandler()))
	case gateways.name:
		err = claims.Register(ctx, r.claims, r.mgr.GetCache(), claims.Kind[*gwv1.Gateway]{
			Object: &gwv1.Gateway{}, Names: r.names,
			Labels: func(gateway *gwv1.Gateway) []string {
				placement, _ := gw.PlacementOf(gateway, nil)
				return []string{placement.Hostname, placement.ZoneLabel}
			},
		})
	}
	return errors.Join(err, r.gateway.Watch(source.Kind(r.mgr.GetCache(), k.object, r.handler(k))))
}

func defaultClass() *gwv1.GatewayClass {
	return &gwv1.GatewayClass{
		ObjectMeta: metav1.ObjectMeta{Name: gw.DefaultClass},
		Spec:       gwv1.GatewayClassSpec{ControllerName: gw.ControllerName, Description: new("Gateways on the tailnet")},
	}
}

// ownClass returns the class that was found for a Gateway, or nil if it is not Tailspan's. A missing default class
// is about to be made again, and its Gateways must not lose their devices and certificates meanwhile.
func ownClass(gateway *gwv1.Gateway, found *gwv1.GatewayClass) *gwv1.GatewayClass {
	switch {
	case found == nil && gateway.Spec.GatewayClassName == gw.DefaultClass:
		return defaultClass()
	case found == nil || found.Spec.ControllerName != gw.ControllerName:
		return nil
	}
	return found
}

// names returns the name that a Gateway wants, if it is Tailspan's.
func (r *classReconciler) names(ctx context.Context, gateway *gwv1.Gateway) ([]claims.Name, error) {
	if !r.installed()[classes.name] {
		return nil, nil
	}
	class, err := kube.Find[gwv1.GatewayClass](ctx, r.Client, "", string(gateway.Spec.GatewayClassName))
	class = ownClass(gateway, class)
	if class == nil || err != nil {
		return nil, err
	}
	placement, invalid := gw.PlacementOf(gateway, class)
	if invalid != nil {
		return nil, nil
	}
	return r.rules.Names(ctx, kinds.RefTo(gateway), &placement.Request)
}

func (r *classReconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var crds metav1.PartialObjectMetadataList
	crds.SetGroupVersionKind(kube.CRDKind.GroupVersion().WithKind(kube.CRDKind.Kind + "List"))
	if err := errors.Join(r.Client.List(ctx, &crds), r.discover(ctx)); err != nil {
		return reconcile.Result{}, err
	}
	slices.SortFunc(crds.Items, func(a, b metav1.PartialObjectMetadata) int { return strings.Compare(a.Name, b.Name) })
	result := r.lookAgain(crds.Items)
	if !r.installed()[classes.name] || !slices.ContainsFunc(crds.Items, func(crd metav1.PartialObjectMetadata) bool {
		return crd.Name == "gatewayclasses."+gwv1.GroupName && crd.DeletionTimestamp == nil
	}) {
		return result, nil
	}
	var list gwv1.GatewayClassList
	err := r.Client.List(ctx, &list)
	if err == nil && !slices.ContainsFunc(list.Items, func(c gwv1.GatewayClass) bool { return c.Name == gw.DefaultClass }) {
		// The installation cannot hold this class, since its CRD may come later.
		err = kube.CreateInstalled(ctx, r.Client, defaultClass())
	}
	for i := range list.Items {
		if list.Items[i].Spec.ControllerName == gw.ControllerName {
			err = errors.Join(err, r.writeClass(ctx, &list.Items[i], crds.Items))
		}
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

// lookAgain polls for a short time after a change to the CRDs, while some kind is not served.
func (r *classReconciler) lookAgain(crds []metav1.PartialObjectMetadata) reconcile.Result {
	var versions strings.Builder
	for i := range crds {
		if isGatewayCRD(&crds[i]) {
			versions.WriteString(crds[i].ResourceVersion + " ")
		}
	}
	if versions.String() != r.crdVersions {
		r.crdVersions, r.crdChanged = versions.String(), time.Now()
	}
	if len(r.installed()) < len(allKinds) && time.Since(r.crdChanged) < discoveryPatience {
		return reconcile.Result{RequeueAfter: discoveryInterval}
	}
	return reconcile.Result{}
}

func checkRelease(crds []metav1.PartialObjectMetadata) *condition.Problem {
	for i, crd := range crds {
		if release := crd.Annotations[consts.BundleVersionAnnotation]; isGatewayCRD(&crds[i]) && !strings.HasPrefix(release, supportedRelease) {
			return condition.Failure(string(gwv1.GatewayClassReasonUnsupportedVersion),
				"the CRD %s is of release %q; Tailspan serves the v1 kinds that it finds, and is tested with %sx", crd.Name, release, supportedRelease)
		}
	}
	return nil
}

func (r *classReconciler) writeClass(ctx context.Context, class *gwv1.GatewayClass, crds []metav1.PartialObjectMetadata) error {
	name, problem := gw.PoolOf(class)
	if name != "" {
		found, err := kube.Find[ingressv1alpha1.IngressPool](ctx, r.Client, "", name)
		if err != nil {
			return err
		} else if found == nil {
			problem = condition.Failure(string(gwv1.GatewayClassReasonInvalidParameters),
				"spec.parametersRef: there is no IngressPool %q; create it or correct the name", name)
		}
	}
	changed := class.DeepCopy()
	changed.Status = gw.ClassStatus(problem, checkRelease(crds), slices.ContainsFunc(crds, func(crd metav1.PartialObjectMetadata) bool {
		return crd.Name == "httproutes."+gwv1.GroupName && crd.Annotations[consts.ChannelAnnotation] == "experimental"
	}))
	changed.Status.Conditions = merged(class, class.Status.Conditions, changed.Status.Conditions)
	return kube.PatchStatus(ctx, r.Client, changed, class)
}
