package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/names"
	"github.com/tailspan/tailspan/internal/routes"
)

// ReasonServiceRejected means that the API server will not take a replica's Service.
const ReasonServiceRejected = "ServiceRejected"

// annotationClass records the load balancer class that was asked for. The Service's own field cannot tell, since
// some clouds fill it in.
const annotationClass = "tailspan.dev/load-balancer-class"

// annotationFixed records the values of the Service's fixed annotations, so that drift in them costs no load balancer.
const annotationFixed = "tailspan.dev/load-balancer-address"

// applyReplicaService keeps the Service that the spec asks for in front of one replica.
func (f *fleet) applyReplicaService(ctx context.Context, p *plan, index int) error {
	wanted := p.Replicas[index].Service
	want := service(f.id.replicaMeta(f.Namespace, f.id.ReplicaName(index), index), f.id.ReplicaSelector(index), wanted)
	if wanted == nil {
		return f.Applier.Delete(ctx, want)
	}
	class := ptr.Deref(want.Spec.LoadBalancerClass, "")
	if class != "" {
		want.Annotations[annotationClass] = class
	}
	if fixed := wanted.fixedIn(want); fixed != "" {
		want.Annotations[annotationFixed] = fixed
	}
	have, err := kube.Find[corev1.Service](ctx, f.Client, f.Namespace, want.Name)
	switch {
	case err != nil:
		return err
	case have != nil && have.DeletionTimestamp != nil:
		return nil
	case have != nil && wanted.replaces(have, want):
		// The deletion wakes the fleet, which then makes the new Service.
		return kube.IgnoreStale(f.Client.Delete(ctx, have, client.Preconditions{UID: &have.UID}))
	}
	err = f.Applier.Apply(ctx, want)
	if have != nil && portTaken(err) && p.othersWant(index, have) {
		// Replicas that trade node ports would each wait for the other.
		return kube.IgnoreStale(f.Client.Delete(ctx, have, client.Preconditions{UID: &have.UID}))
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		return condition.Failure(ReasonServiceRejected, "the API server refuses replica %d's Service: %v", index, err).Retry(failureMemory)
	}
	return err
}

// replaces reports whether want differs from have in what a load balancer cannot change.
func (s *Service) replaces(have, want *corev1.Service) bool {
	class, fixed := want.Annotations[annotationClass], want.Annotations[annotationFixed]
	if have.Annotations[annotationClass] != class && ptr.Deref(have.Spec.LoadBalancerClass, "") != class {
		return true
	}
	return have.Spec.Type == corev1.ServiceTypeLoadBalancer && want.Spec.Type == corev1.ServiceTypeLoadBalancer &&
		have.Annotations[annotationFixed] != fixed && s.fixedIn(have) != fixed
}

// fixedIn returns the values that svc has for the fixed annotations, or "" if it has none.
func (s *Service) fixedIn(svc *corev1.Service) string {
	values := make([]string, len(s.Fixed))
	for i, key := range s.Fixed {
		values[i] = svc.Annotations[key]
	}
	return strings.TrimSpace(strings.Join(values, " "))
}

func portTaken(err error) bool {
	return apierrors.IsInvalid(err) && strings.Contains(err.Error(), "already allocated")
}

// othersWant reports whether the plan gives another replica a node port that this one's Service has.
func (p *plan) othersWant(index int, have *corev1.Service) bool {
	held := func(want corev1.ServicePort) bool {
		return want.NodePort != 0 &&
			slices.ContainsFunc(have.Spec.Ports, func(port corev1.ServicePort) bool { return port.NodePort == want.NodePort })
	}
	for i, other := range p.Replicas {
		if i != index && other.Service != nil && slices.ContainsFunc(other.Service.Spec.Ports, held) {
			return true
		}
	}
	return false
}

// removeReplicaServices returns nil once a replica's Services are gone, and with them any load balancer.
func (f *fleet) removeReplicaServices(ctx context.Context, index int) error {
	for _, name := range []string{f.id.nodePortName(index), f.id.ReplicaName(index)} {
		if err := f.Applier.Delete(ctx, &corev1.Service{ObjectMeta: f.meta(name)}); err != nil {
			return err
		}
	}
	left, err := kube.Find[corev1.Service](ctx, f.Live, f.Namespace, f.id.ReplicaName(index))
	if left == nil || !kube.IsOurs(left) {
		return err
	}
	return condition.Waiting(ReasonDeleting, "waiting for Service %s/%s and its load balancer to go", left.Namespace, left.Name).
		Retry(5 * time.Second)
}

func (id ID) metricsName() string { return id.Name() + "-metrics" }

// MonitorName names a ProxyClass's ServiceMonitor.
func MonitorName(class string) string { return names.Child("proxyclass-"+class, names.MaxLabel, class) }

// metricsService is headless, so that a scraper finds each Pod.
func (p *plan) metricsService() *corev1.Service {
	meta := p.ID.Meta(p.options.Namespace, p.ID.metricsName())
	meta.Labels[LabelMetrics], meta.Labels[LabelMonitor] = yes, MonitorName(p.options.className(p.ProxyClass))
	return service(meta, p.ID.Selector(), &Service{Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true,
		Ports: []corev1.ServicePort{{
			Name: "metrics", Protocol: corev1.ProtocolTCP, Port: routes.HealthPort, TargetPort: intstr.FromInt32(routes.HealthPort),
		}},
	}})
}
