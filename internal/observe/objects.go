// Package observe exports the gauges that all of Tailspan's kinds have in common.
package observe

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	connectorv1alpha1 "github.com/tailspan/tailspan/api/connector/v1alpha1"
	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	peerrelayv1alpha1 "github.com/tailspan/tailspan/api/peerrelay/v1alpha1"
	"github.com/tailspan/tailspan/internal/annotation"
	"github.com/tailspan/tailspan/internal/kube"
)

// reasonPending stands for a Ready condition that has not been written yet.
const reasonPending = "Pending"

var (
	fleetLabels = []string{"kind", "name"}

	leader = prometheus.NewDesc("tailspan_leader", "1 on the manager that reconciles, and absent from the others.", nil, nil)
	// A label named namespace would clash with the one that Prometheus gives the manager's Pod.
	objectReady = prometheus.NewDesc("tailspan_object_ready", "1 if the object is ready, and otherwise 0.",
		[]string{"kind", "object_namespace", "name", "reason"}, nil)
	replicasDesired = prometheus.NewDesc("tailspan_replicas_desired", "Replicas that the object asks for.", fleetLabels, nil)
	replicasReady   = prometheus.NewDesc("tailspan_replicas_ready", "Replicas that can carry traffic.", fleetLabels, nil)
	poolExposed     = prometheus.NewDesc("tailspan_ingress_pool_exposed", "Objects that an IngressPool serves.", []string{"pool"}, nil)
)

// Setup has the leader export the gauges.
func Setup(mgr ctrl.Manager) error {
	return kube.AddGauges(mgr, func(ctx context.Context, gauge kube.Gauge) (errs error) {
		gauge(leader, 1)
		for _, list := range []client.ObjectList{
			&configv1alpha1.TailnetList{}, &configv1alpha1.ProxyClassList{}, &connectorv1alpha1.ConnectorList{},
			&peerrelayv1alpha1.PeerRelayList{}, &ingressv1alpha1.IngressPoolList{}, &egressv1alpha1.EgressPoolList{},
			&egressv1alpha1.EgressTargetList{}, &corev1.ServiceList{},
		} {
			errs = errors.Join(errs, mgr.GetCache().List(ctx, list, client.UnsafeDisableDeepCopy),
				meta.EachListItem(list, func(obj runtime.Object) error {
					reporter(gauge).report(obj)
					return nil
				}))
		}
		return errs
	}, leader, objectReady, replicasDesired, replicasReady, poolExposed)
}

type reporter kube.Gauge

func (r reporter) report(obj runtime.Object) {
	switch o := obj.(type) {
	case *configv1alpha1.Tailnet:
		r.status("Tailnet", o, o.Status.Conditions)
	case *configv1alpha1.ProxyClass:
		r.status("ProxyClass", o, o.Status.Conditions)
	case *egressv1alpha1.EgressTarget:
		r.status("EgressTarget", o, o.Status.Conditions)
	case *connectorv1alpha1.Connector:
		r.fleet("Connector", o, o.Spec.Replicas, &o.Status.FleetStatus)
	case *peerrelayv1alpha1.PeerRelay:
		r.fleet("PeerRelay", o, o.Spec.Replicas, &o.Status.FleetStatus)
	case *egressv1alpha1.EgressPool:
		r.fleet("EgressPool", o, o.Spec.Replicas, &o.Status.FleetStatus)
	case *ingressv1alpha1.IngressPool:
		r.fleet("IngressPool", o, o.Spec.Replicas, &o.Status.FleetStatus)
		r(poolExposed, float64(o.Status.Exposed), o.Name)
	case *corev1.Service:
		r.service(o)
	}
}

func (r reporter) fleet(kind string, obj client.Object, replicas *int32, status *common.FleetStatus) {
	r.status(kind, obj, status.Conditions)
	r(replicasDesired, float64(ptr.Deref(replicas, 1)), kind, obj.GetName())
	r(replicasReady, float64(status.ReadyReplicas), kind, obj.GetName())
}

func (r reporter) status(kind string, obj client.Object, conditions []metav1.Condition) {
	r.ready(kind, obj, ptr.Deref(meta.FindStatusCondition(conditions, common.ConditionReady), metav1.Condition{Reason: reasonPending}))
}

// service reports the worst of Tailspan's conditions, if the Service has any.
func (r reporter) service(svc *corev1.Service) {
	var worst *metav1.Condition
	for _, kind := range []string{annotation.ConditionProxyReady, annotation.ConditionIngressConfigured, annotation.ConditionEgressReady} {
		if c := meta.FindStatusCondition(svc.Status.Conditions, kind); c != nil && (worst == nil || worst.Status == metav1.ConditionTrue) {
			worst = c
		}
	}
	if worst != nil {
		r.ready("Service", svc, *worst)
	}
}

func (r reporter) ready(kind string, obj client.Object, c metav1.Condition) {
	var value float64
	if c.Status == metav1.ConditionTrue {
		value = 1
	}
	r(objectReady, value, kind, obj.GetNamespace(), obj.GetName(), c.Reason)
}
