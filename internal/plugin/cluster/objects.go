package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	connectorv1alpha1 "github.com/tailspan/tailspan/api/connector/v1alpha1"
	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	peerrelayv1alpha1 "github.com/tailspan/tailspan/api/peerrelay/v1alpha1"
	"github.com/tailspan/tailspan/internal/annotation"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	gateways "github.com/tailspan/tailspan/internal/translate/gateway"
	ingresses "github.com/tailspan/tailspan/internal/translate/ingress"
)

// The kinds that the plugin tells apart.
const (
	KindTailnet      = "Tailnet"
	KindProxyClass   = "ProxyClass"
	KindConnector    = "Connector"
	KindPeerRelay    = "PeerRelay"
	KindIngressPool  = "IngressPool"
	KindEgressPool   = "EgressPool"
	KindEgressTarget = "EgressTarget"
	KindService      = "Service"
	KindIngress      = "Ingress"
	KindGateway      = "Gateway"
)

// Direction is the way in which an object carries traffic.
type Direction string

// The directions. Ingress is from the tailnet into the cluster.
const (
	Ingress Direction = "ingress"
	Egress  Direction = "egress"
	Route   Direction = "route"
	Relay   Direction = "relay"
)

// Object is one of Tailspan's own objects, or a user's that asks for Tailspan.
type Object struct {
	kube.Ref
	Live client.Object
	// Direction is blank, and Fleet zero, for the kinds that carry no traffic.
	Direction Direction
	// Fleet carries the traffic: the object's own, or its pool's.
	Fleet fleet.ID
	// Pool is blank for an object that has devices of its own.
	Pool string
	// Settings are those of the object's own devices.
	Settings   common.DeviceSettings
	Conditions []metav1.Condition
	// ReadyType names the condition that says whether the object works. An Ingress has none.
	ReadyType string
}

// IsOwnKind reports whether the object is of one of Tailspan's kinds.
func (o *Object) IsOwnKind() bool {
	return o.Kind != KindService && o.Kind != KindIngress && o.Kind != KindGateway
}

// HasRoute reports whether the object is an entry in its fleet's route table.
func (o *Object) HasRoute() bool { return o.Namespace != "" }

// Ready returns the condition named by ReadyType, or nil if the manager has not set it for the present generation.
func (o *Object) Ready() *metav1.Condition {
	if c := meta.FindStatusCondition(o.Conditions, o.ReadyType); c != nil && c.ObservedGeneration == o.Live.GetGeneration() {
		return c
	}
	return nil
}

// Objects lists the cluster-scoped objects, and the namespaced ones in a namespace or, if that is blank, in all.
func (c *Cluster) Objects(ctx context.Context, namespace string) ([]Object, error) {
	var classes gwv1.GatewayClassList
	if err := c.Client.List(ctx, &classes); IgnoreAbsent(err) != nil {
		return nil, err
	}
	var objects []Object
	for i, list := range []client.ObjectList{
		&configv1alpha1.TailnetList{}, &configv1alpha1.ProxyClassList{}, &connectorv1alpha1.ConnectorList{}, &peerrelayv1alpha1.PeerRelayList{},
		&ingressv1alpha1.IngressPoolList{}, &egressv1alpha1.EgressPoolList{}, &egressv1alpha1.EgressTargetList{},
		&corev1.ServiceList{}, &networkingv1.IngressList{}, &gwv1.GatewayList{},
	} {
		err := c.Client.List(ctx, list, client.InNamespace(namespace))
		if IgnoreAbsent(err) != nil {
			return nil, err
		} else if err != nil && i == 0 {
			return nil, ErrNotInstalled
		}
		first := len(objects)
		// The function returns no error, and every list has items.
		_ = meta.EachListItem(list, func(item runtime.Object) error {
			live, _ := item.(client.Object)
			if o, ok := Describe(live, classes.Items); ok {
				objects = append(objects, o)
			}
			return nil
		})
		slices.SortFunc(objects[first:], func(a, b Object) int {
			return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
		})
	}
	return objects, nil
}

// Describe reports false for an object that has nothing to do with Tailspan.
func Describe(live client.Object, classes []gwv1.GatewayClass) (Object, bool) {
	o := Object{Live: live, ReadyType: common.ConditionReady}
	switch v := live.(type) {
	case *configv1alpha1.Tailnet:
		o.Ref, o.Conditions = kube.RefTo(KindTailnet, v), v.Status.Conditions
	case *configv1alpha1.ProxyClass:
		o.Ref, o.Conditions = kube.RefTo(KindProxyClass, v), v.Status.Conditions
	case *connectorv1alpha1.Connector:
		o.runs(KindConnector, Route, fleet.RoleConnector, v.Spec.DeviceSettings, v.Status.Conditions)
	case *peerrelayv1alpha1.PeerRelay:
		o.runs(KindPeerRelay, Relay, fleet.RolePeerRelay, v.Spec.DeviceSettings, v.Status.Conditions)
	case *ingressv1alpha1.IngressPool:
		o.runs(KindIngressPool, Ingress, fleet.RoleIngressPool, v.Spec.DeviceSettings, v.Status.Conditions)
	case *egressv1alpha1.EgressPool:
		o.runs(KindEgressPool, Egress, fleet.RoleEgressPool, v.Spec.DeviceSettings, v.Status.Conditions)
	case *egressv1alpha1.EgressTarget:
		o.routed(KindEgressTarget, Egress, v.Spec.Pool, v.Status.Conditions)
	case *corev1.Service:
		ok := o.service(v)
		return o, ok
	case *networkingv1.Ingress:
		o.ReadyType = ""
		o.routed(KindIngress, Ingress, annotation.Get(v, annotation.ProxyGroup), nil)
		return o, ingresses.IsOurs(v)
	case *gwv1.Gateway:
		i := slices.IndexFunc(classes, func(class gwv1.GatewayClass) bool { return class.Name == string(v.Spec.GatewayClassName) })
		if i < 0 || classes[i].Spec.ControllerName != gateways.ControllerName {
			return o, false
		}
		pool, _ := gateways.PoolOf(&classes[i])
		o.ReadyType = string(gwv1.GatewayConditionProgrammed)
		o.routed(KindGateway, Ingress, cmp.Or(pool, annotation.Get(v, annotation.ProxyGroup)), v.Status.Conditions)
	default:
		return o, false
	}
	return o, true
}

func (o *Object) runs(kind string, direction Direction, role fleet.Role, settings common.DeviceSettings, conditions []metav1.Condition) {
	o.Ref, o.Direction, o.Settings, o.Conditions = kube.RefTo(kind, o.Live), direction, settings, conditions
	o.Fleet = fleet.ID{Role: role, Parent: o.Ref}
}

func (o *Object) routed(kind string, direction Direction, pool string, conditions []metav1.Condition) {
	device, shared, poolKind := fleet.RoleIngressDevice, fleet.RoleIngressPool, KindIngressPool
	if direction == Egress {
		device, shared, poolKind = fleet.RoleEgressDevice, fleet.RoleEgressPool, KindEgressPool
	}
	// What is invalid here is in the object's conditions.
	settings, _, _ := annotation.Device(o.Live)
	o.runs(kind, direction, device, settings, conditions)
	if o.Pool = pool; pool != "" {
		o.Fleet, o.Settings = fleet.ID{Role: shared, Parent: kube.Ref{Kind: poolKind, Name: pool}}, common.DeviceSettings{}
	}
}

func (o *Object) service(svc *corev1.Service) bool {
	direction, onPool, pool := Ingress, annotation.ConditionIngressConfigured, annotation.Get(svc, annotation.ProxyGroup)
	if annotation.WantsEgress(svc) {
		direction, onPool = Egress, annotation.ConditionEgressReady
	}
	if o.ReadyType = annotation.ConditionProxyReady; pool != "" {
		o.ReadyType = onPool
	}
	o.routed(KindService, direction, pool, svc.Status.Conditions)
	// Only the condition shows that the manager takes load balancers with no class.
	return direction == Egress || annotation.WantsIngress(svc, meta.FindStatusCondition(o.Conditions, o.ReadyType) != nil)
}
