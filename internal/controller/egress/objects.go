package egress

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailspan/tailspan/api/common"
	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model"
	"github.com/tailspan/tailspan/internal/model/annotation"
	egressmodel "github.com/tailspan/tailspan/internal/model/egress"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/pool"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// +kubebuilder:rbac:groups=egress.tailspan.dev,resources=egresstargets,verbs=get;list;watch
// +kubebuilder:rbac:groups=egress.tailspan.dev,resources=egresstargets/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=services/status,verbs=patch;update

// objectWorkers spend nearly all their time waiting for the API server.
const objectWorkers = 16

type runner = pool.Runner[want, delivery]

// objectController is woken by answers, and by the Services and EndpointSlices made for the objects of a kind.
func objectController(mgr ctrl.Manager, r *runner, name, kind string) *builder.Builder {
	parent := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []reconcile.Request {
		if ref, ok := parentOf(child); ok && ref.Kind == kind {
			return []reconcile.Request{{NamespacedName: ref.Key()}}
		}
		return nil
	})
	return ctrl.NewControllerManagedBy(mgr).Named(name).
		Watches(&corev1.Service{}, parent).
		Watches(&discoveryv1.EndpointSlice{}, parent).
		WatchesRawSource(r.Board.Waker(kind)).
		WithOptions(kube.Workers[ctrl.Request](objectWorkers))
}

// wantOf reads an EgressTarget or a Service.
func wantOf(obj client.Object) (*want, error) {
	d, errs := egressmodel.Of(obj)
	if len(errs) > 0 {
		return nil, condition.Invalid(errs)
	}
	return &want{Destination: d, sources: keyOfSources(d.From)}, nil
}

func requestOf[P client.Object](obj P) *model.Request {
	// The cache asks about every Service, and most are no egress.
	if svc, isService := client.Object(obj).(*corev1.Service); isService && !annotation.WantsEgress(svc) {
		return nil
	}
	if w, _ := wantOf(obj); w != nil {
		return &w.Request
	}
	return nil
}

// targetJob writes nothing on an EgressTarget but its status.
type targetJob struct {
	*job[*egressv1alpha1.EgressTarget]
}

func setupTargets(ctx context.Context, mgr ctrl.Manager, r *runner, f *fronts) error {
	objects := pool.NewObjects(r, func(t *egressv1alpha1.EgressTarget) any { return &t.Spec })
	// A target that finds its name taken waits for that Service to go.
	namesake := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, svc client.Object) []reconcile.Request {
		key := client.ObjectKeyFromObject(svc)
		if !objects.Asking(key) {
			return nil
		}
		return []reconcile.Request{{NamespacedName: key}}
	})
	return errors.Join(objects.ClaimNames(ctx, mgr.GetCache(), requestOf),
		objectController(mgr, r, "egress-target", kinds.EgressTarget).For(&egressv1alpha1.EgressTarget{}).Watches(&corev1.Service{}, namesake).
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				return objects.Reconcile(ctx, req, targetJob{newJob[*egressv1alpha1.EgressTarget](f, kinds.EgressTarget, req)})
			})))
}

func (targetJob) Stance(*egressv1alpha1.EgressTarget) pool.Stance { return pool.Asks }

func (j targetJob) Describe(
	_ context.Context, t *egressv1alpha1.EgressTarget, problem *condition.Problem, d *delivery,
) ([]*condition.Problem, error) {
	status := &t.Status
	status.ObservedGeneration, status.Address, status.ClusterIPs = t.Generation, "", nil
	if j.front != nil {
		status.Address, status.ClusterIPs = j.hostname(j.front), j.front.Spec.ClusterIPs
	}
	j.reporter.Set(t, &status.Conditions, common.ConditionReady, problem, reasons.TargetReachable, j.message(d))
	j.reporter.SetTrouble(t, &status.Conditions, troubleOf(d))
	return warnings(d), nil
}

// serviceJob points an annotated Service at its front.
type serviceJob struct{ *job[*corev1.Service] }

func setupServices(ctx context.Context, mgr ctrl.Manager, r *runner, f *fronts) error {
	// The rest of the spec is left out, since spec.externalName is Tailspan's to change.
	objects := pool.NewObjects(r, func(svc *corev1.Service) any {
		return &struct {
			Type  *corev1.ServiceType   `json:"type"`
			Ports *[]corev1.ServicePort `json:"ports"`
		}{&svc.Spec.Type, &svc.Spec.Ports}
	})
	// The handler sees the old version of an edited Service too, and so the loss of an annotation.
	annotated := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		svc, _ := obj.(*corev1.Service)
		if !annotation.WantsEgress(svc) && meta.FindStatusCondition(svc.Status.Conditions, annotation.ConditionEgressReady) == nil {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(obj)}}
	})
	return errors.Join(objects.ClaimNames(ctx, mgr.GetCache(), requestOf),
		objectController(mgr, r, "egress-service", kinds.Service).Watches(&corev1.Service{}, annotated).
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				return objects.Reconcile(ctx, req, serviceJob{newJob[*corev1.Service](f, kinds.Service, req)})
			})))
}

func (serviceJob) Stance(svc *corev1.Service) pool.Stance {
	if annotation.WantsEgress(svc) {
		return pool.Asks
	}
	return pool.Declines
}

// Follow also sets spec.externalName.
func (j serviceJob) Follow(ctx context.Context, svc *corev1.Service, d *delivery) error {
	followErr := j.job.Follow(ctx, svc, d)
	if j.front == nil || svc.Spec.Type != corev1.ServiceTypeExternalName {
		return followErr
	}
	if stays, err := j.staysOnOfficial(ctx, svc); stays {
		return cmp.Or(followErr, err)
	}
	err := j.store.Save(ctx, svc, func() { svc.Spec.ExternalName = j.hostname(j.front) })
	return cmp.Or(refused("to set spec.externalName; allow it, or create an EgressTarget", err), followErr)
}

func (j serviceJob) Describe(
	_ context.Context, svc *corev1.Service, problem *condition.Problem, d *delivery,
) ([]*condition.Problem, error) {
	own, other, reason := annotation.ConditionProxyReady, annotation.ConditionEgressReady, reasons.ProxyCreated
	if annotation.Get(svc, annotation.ProxyGroup) != "" {
		own, other, reason = other, own, reasons.Ready
	}
	j.reporter.Set(svc, &svc.Status.Conditions, own, problem, reason, j.message(d))
	meta.RemoveStatusCondition(&svc.Status.Conditions, other)
	j.reporter.SetTrouble(svc, &svc.Status.Conditions, troubleOf(d))
	return warnings(d), nil
}

// Release leaves TailscaleProxyReady and TrafficFlows, which are now the ingress controller's to set or to remove.
func (j serviceJob) Release(ctx context.Context, svc *corev1.Service) error {
	err := j.job.Release(ctx, svc)
	if svc != nil && err == nil {
		meta.RemoveStatusCondition(&svc.Status.Conditions, annotation.ConditionEgressReady)
	}
	return err
}
