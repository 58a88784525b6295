// Package kinds is the one table of the kinds that Tailspan defines or serves. The manager and the plugin both go by it.
package kinds

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	apiserverv1alpha1 "github.com/tailspan/tailspan/api/apiserver/v1alpha1"
	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	connectorv1alpha1 "github.com/tailspan/tailspan/api/connector/v1alpha1"
	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	peerrelayv1alpha1 "github.com/tailspan/tailspan/api/peerrelay/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/kube/names"
	"github.com/tailspan/tailspan/internal/model/validate"
)

// The kinds' names.
const (
	Tailnet        = "Tailnet"
	ProxyClass     = "ProxyClass"
	TenantPolicy   = "TenantPolicy"
	Connector      = "Connector"
	PeerRelay      = "PeerRelay"
	IngressPool    = "IngressPool"
	EgressPool     = "EgressPool"
	APIServerProxy = "APIServerProxy"
	EgressTarget   = "EgressTarget"
	AccessPolicy   = "AccessPolicy"
	Service        = "Service"
	Ingress        = "Ingress"
	Gateway        = "Gateway"
)

// Kind is one row of the table.
type Kind struct {
	schema.GroupVersionKind
	// Short is kubectl's short name, if there is one.
	Short      string
	Namespaced bool
	// Object and List are empty, and must not be changed.
	Object client.Object
	List   client.ObjectList
}

// All has Tailspan's own kinds first, each after those that it depends on.
var All = []Kind{
	{configv1alpha1.GroupVersion.WithKind(Tailnet), "", false, &configv1alpha1.Tailnet{}, &configv1alpha1.TailnetList{}},
	{configv1alpha1.GroupVersion.WithKind(ProxyClass), "", false, &configv1alpha1.ProxyClass{}, &configv1alpha1.ProxyClassList{}},
	{configv1alpha1.GroupVersion.WithKind(TenantPolicy), "", false, &configv1alpha1.TenantPolicy{}, &configv1alpha1.TenantPolicyList{}},
	{connectorv1alpha1.GroupVersion.WithKind(Connector), "cn", false, &connectorv1alpha1.Connector{}, &connectorv1alpha1.ConnectorList{}},
	{peerrelayv1alpha1.GroupVersion.WithKind(PeerRelay), "", false, &peerrelayv1alpha1.PeerRelay{}, &peerrelayv1alpha1.PeerRelayList{}},
	{ingressv1alpha1.GroupVersion.WithKind(IngressPool), "", false, &ingressv1alpha1.IngressPool{}, &ingressv1alpha1.IngressPoolList{}},
	{egressv1alpha1.GroupVersion.WithKind(EgressPool), "", false, &egressv1alpha1.EgressPool{}, &egressv1alpha1.EgressPoolList{}},
	{apiserverv1alpha1.GroupVersion.WithKind(APIServerProxy), "", false,
		&apiserverv1alpha1.APIServerProxy{}, &apiserverv1alpha1.APIServerProxyList{}},
	{egressv1alpha1.GroupVersion.WithKind(EgressTarget), "", true, &egressv1alpha1.EgressTarget{}, &egressv1alpha1.EgressTargetList{}},
	{ingressv1alpha1.GroupVersion.WithKind(AccessPolicy), "", true, &ingressv1alpha1.AccessPolicy{}, &ingressv1alpha1.AccessPolicyList{}},
	{corev1.SchemeGroupVersion.WithKind(Service), "svc", true, &corev1.Service{}, &corev1.ServiceList{}},
	{networkingv1.SchemeGroupVersion.WithKind(Ingress), "ing", true, &networkingv1.Ingress{}, &networkingv1.IngressList{}},
	{schema.GroupVersion(gwv1.GroupVersion).WithKind(Gateway), "gtw", true, &gwv1.Gateway{}, &gwv1.GatewayList{}},
}

// Named returns a kind, or the zero one.
func Named(name string) Kind { return find(func(k Kind) bool { return k.Kind == name }) }

// Of returns the kind of an object, or the zero one.
func Of(obj client.Object) Kind {
	return find(func(k Kind) bool { return reflect.TypeOf(k.Object) == reflect.TypeOf(obj) })
}

func find(fits func(Kind) bool) Kind {
	if i := slices.IndexFunc(All, fits); i >= 0 {
		return All[i]
	}
	return Kind{}
}

// IsOwn reports whether Tailspan defines the kind.
func (k Kind) IsOwn() bool { return strings.HasSuffix(k.Group, ".tailspan.dev") }

// AsksForRoutes reports whether an object of the kind can have a route.
func (k Kind) AsksForRoutes() bool { return k.Namespaced && k.Kind != AccessPolicy }

// RefTo returns the Ref of an object of a kind in the table.
func RefTo(obj client.Object) kube.Ref { return kube.RefTo(Of(obj).Kind, obj) }

// Fleet is what the kinds that run devices of their own have in common.
type Fleet struct {
	Settings *common.DeviceSettings
	// Hostnames has one name for each replica.
	Hostnames []string
	Status    *common.FleetStatus
	// Allowed selects the namespaces that may use a pool. Nil selects all.
	Allowed *metav1.LabelSelector
	// Zone is the domain of a pool that gives out addresses of its own.
	Zone string
}

// FleetOf returns nil for an object of any other kind.
func FleetOf(obj client.Object) *Fleet {
	numbered := func(s *common.DeviceSettings, count *int32, unset int32) []string {
		return names.Replicas(obj.GetName(), string(s.HostnamePrefix), ptr.Deref(count, unset))
	}
	switch o := obj.(type) {
	case *connectorv1alpha1.Connector:
		return &Fleet{&o.Spec.DeviceSettings, connectorHostnames(o), &o.Status.FleetStatus, nil, ""}
	case *peerrelayv1alpha1.PeerRelay:
		return &Fleet{&o.Spec.DeviceSettings, numbered(&o.Spec.DeviceSettings, o.Spec.Replicas, 1), &o.Status.FleetStatus, nil, ""}
	case *egressv1alpha1.EgressPool:
		hostnames := numbered(&o.Spec.DeviceSettings, o.Spec.Replicas, validate.DefaultPoolReplicas)
		return &Fleet{&o.Spec.DeviceSettings, hostnames, &o.Status.FleetStatus, o.Spec.AllowedNamespaces, ""}
	case *ingressv1alpha1.IngressPool:
		hostnames := numbered(&o.Spec.DeviceSettings, o.Spec.Replicas, validate.DefaultPoolReplicas)
		zone := ptr.Deref(o.Spec.Zone, ingressv1alpha1.Zone{})
		return &Fleet{&o.Spec.DeviceSettings, hostnames, &o.Status.FleetStatus, o.Spec.AllowedNamespaces, zone.Domain}
	case *apiserverv1alpha1.APIServerProxy:
		zone := ptr.Deref(o.Spec.Zone, ingressv1alpha1.Zone{})
		return &Fleet{&o.Spec.DeviceSettings, apiServerHostnames(o), &o.Status.FleetStatus, nil, zone.Domain}
	}
	return nil
}

// Conditions returns those in an object's status. An Ingress has none.
func Conditions(obj client.Object) []metav1.Condition {
	switch o := obj.(type) {
	case *configv1alpha1.Tailnet:
		return o.Status.Conditions
	case *configv1alpha1.ProxyClass:
		return o.Status.Conditions
	case *configv1alpha1.TenantPolicy:
		return o.Status.Conditions
	case *egressv1alpha1.EgressTarget:
		return o.Status.Conditions
	case *ingressv1alpha1.AccessPolicy:
		return o.Status.Conditions
	case *corev1.Service:
		return o.Status.Conditions
	case *gwv1.Gateway:
		return o.Status.Conditions
	}
	if fleet := FleetOf(obj); fleet != nil {
		return fleet.Status.Conditions
	}
	return nil
}

// connectorHostnames gives the first replica a name that scaling does not change.
func connectorHostnames(c *connectorv1alpha1.Connector) []string {
	hostnames := names.Replicas(c.Name+"-connector", string(c.Spec.HostnamePrefix), ptr.Deref(c.Spec.Replicas, 1))
	switch {
	case len(hostnames) == 0 || c.Spec.HostnamePrefix != "":
	case c.Spec.Hostname != "":
		hostnames[0] = string(c.Spec.Hostname)
	default:
		hostnames[0] = names.Label(c.Name, "-connector")
	}
	return hostnames
}

// Check returns the faults that an AccessPolicy, or an object of one of Tailspan's cluster-scoped kinds, has by itself.
func Check(obj client.Object) (errs field.ErrorList) {
	switch o := obj.(type) {
	case *configv1alpha1.Tailnet:
		errs = validate.Tailnet(o)
	case *configv1alpha1.ProxyClass:
		errs = validate.ProxyClass(o)
	case *configv1alpha1.TenantPolicy:
		errs = validate.TenantPolicy(o)
	case *connectorv1alpha1.Connector:
		_, errs = validate.Connector(o)
	case *peerrelayv1alpha1.PeerRelay:
		errs = validate.PeerRelay(o)
	case *ingressv1alpha1.IngressPool:
		_, errs = validate.IngressPool(o)
	case *egressv1alpha1.EgressPool:
		errs = validate.EgressPool(o)
	case *ingressv1alpha1.AccessPolicy:
		errs = validate.AccessPolicy(o)
	case *apiserverv1alpha1.APIServerProxy:
		_, errs = validate.APIServerProxy(o)
	}
	return errs
}
