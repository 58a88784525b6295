// Package annotation reads what users say to Tailspan on Kubernetes' own kinds.
package annotation

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	"github.com/tailspan/tailspan/internal/kube/names"
	"github.com/tailspan/tailspan/internal/model/validate"
)

// The official operator's keys, which mean the same here.
const (
	Expose          = "tailscale.com/expose"
	Hostname        = "tailscale.com/hostname"
	ServiceName     = "tailscale.com/svc-name"
	Tags            = "tailscale.com/tags"
	ProxyGroup      = "tailscale.com/proxy-group"
	ProxyClass      = "tailscale.com/proxy-class"
	Funnel          = "tailscale.com/funnel"
	HTTPEndpoint    = "tailscale.com/http-endpoint"
	HTTPRedirect    = "tailscale.com/http-redirect"
	ClusterTraffic  = "tailscale.com/experimental-forward-cluster-traffic-via-ingress"
	TailnetFQDN     = "tailscale.com/tailnet-fqdn"
	TailnetIP       = "tailscale.com/tailnet-ip"
	LegacyTailnetIP = "tailscale.com/ts-tailnet-target-ip"
)

// Tailspan's own keys.
const (
	// Tailnet names the Tailnet of a dedicated device.
	Tailnet = "tailspan.dev/tailnet"
	// ProxyProtocol, set to "v2", tells a Service's backends each client's tailnet address.
	ProxyProtocol = "tailspan.dev/proxy-protocol"
	// ShareService, set to "true", lets other clusters host the same Tailscale Service.
	ShareService = "tailspan.dev/share-service"
	// From lists, as NetworkPolicy peers in YAML, the only clients that may use an egress Service.
	From = "tailspan.dev/from"
	// AcceptAppCaps lists, with commas, the app capabilities that HTTP backends are told of.
	AcceptAppCaps = "tailspan.dev/accept-app-caps"
	// OfficialHosts, set to "true", gives an Ingress the one name and the rules that the official operator would.
	OfficialHosts = "tailspan.dev/official-hosts"
)

// Keys lists every key that says what an object asks for.
var Keys = []string{
	Expose, Hostname, ServiceName, Tags, ProxyGroup, ProxyClass, Funnel, HTTPEndpoint, HTTPRedirect, ClusterTraffic,
	TailnetFQDN, TailnetIP, LegacyTailnetIP, Tailnet, ProxyProtocol, ShareService, From, AcceptAppCaps, OfficialHosts,
}

// LoadBalancerClass asks for a Service to be exposed.
const LoadBalancerClass = "tailscale"

// The official operator's condition types on Services.
const (
	ConditionProxyReady        = "TailscaleProxyReady"
	ConditionEgressReady       = "TailscaleEgressSvcReady"
	ConditionIngressConfigured = "TailscaleIngressSvcConfigured"
)

// Conditions lists those types.
var Conditions = []string{ConditionProxyReady, ConditionIngressConfigured, ConditionEgressReady}

var annotations = field.NewPath("metadata", "annotations")

// Path returns an annotation's place, for errors.
func Path(key string) *field.Path { return annotations.Key(key) }

// Get returns an annotation without the white space that YAML's block styles leave around it.
func Get(obj client.Object, key string) string { return strings.TrimSpace(obj.GetAnnotations()[key]) }

// WantsEgress reports whether a Service names a tailnet target.
func WantsEgress(svc *corev1.Service) bool {
	return cmp.Or(Get(svc, TailnetFQDN), Get(svc, TailnetIP), Get(svc, LegacyTailnetIP)) != ""
}

// WantsIngress reports whether a Service asks to be exposed. byDefault counts load balancers with no class.
func WantsIngress(svc *corev1.Service, byDefault bool) bool {
	exposed, _ := Bool(svc, Expose)
	return exposed || IsLoadBalancer(svc, byDefault)
}

// IsLoadBalancer reports whether Tailspan is a Service's load balancer.
func IsLoadBalancer(svc *corev1.Service, byDefault bool) bool {
	class := svc.Spec.LoadBalancerClass
	return svc.Spec.Type == corev1.ServiceTypeLoadBalancer && ((class == nil && byDefault) || (class != nil && *class == LoadBalancerClass))
}

// Bool reads a switch that is off by default.
func Bool(obj client.Object, key string) (bool, field.ErrorList) {
	value := Get(obj, key)
	if value != "" && value != "true" && value != "false" {
		return false, field.ErrorList{field.Invalid(Path(key), value, `write "true" or "false"`)}
	}
	return value == "true", nil
}

// Label reads a name on the tailnet, in lower case. It returns "" if there is none.
func Label(obj client.Object, key string) (string, field.ErrorList) {
	label := strings.ToLower(Get(obj, key))
	if label == "" {
		return "", nil
	}
	return label, validate.Hostname(Path(key), label)
}

// Device reads the settings and the hostname of an object's dedicated device.
func Device(obj client.Object) (settings common.DeviceSettings, hostname string, errs field.ErrorList) {
	hostname, errs = Label(obj, Hostname)
	hostname = cmp.Or(hostname, names.Label(obj.GetNamespace()+"-"+obj.GetName(), ""))
	for tag := range strings.SplitSeq(Get(obj, Tags), ",") {
		tag = strings.TrimSpace(tag)
		if tag != "" {
			settings.Tags = append(settings.Tags, common.Tag(tag))
		}
	}
	errs = append(errs, validate.Tags(Path(Tags), settings.Tags)...)

	classPath := Path(ProxyClass)
	settings.ProxyClass = Get(obj, ProxyClass)
	if obj.GetLabels()[ProxyClass] != "" {
		settings.ProxyClass, classPath = obj.GetLabels()[ProxyClass], field.NewPath("metadata", "labels").Key(ProxyClass)
	}
	errs = append(errs, validate.ObjectName(classPath, settings.ProxyClass, "ProxyClass")...)
	settings.Tailnet = Get(obj, Tailnet)
	return settings, hostname, append(errs, validate.ObjectName(Path(Tailnet), settings.Tailnet, "Tailnet")...)
}
