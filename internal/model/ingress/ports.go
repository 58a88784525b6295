package ingress

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// PortsOf translates a Service's ports, and reports those that cannot be carried. A Service that declares none,
// as a headless or ExternalName one may, has every TCP port forwarded.
func PortsOf(svc *corev1.Service, endpoints []discoveryv1.EndpointSlice, proxyProtocol bool) ([]routes.Port, *condition.Problem) {
	if len(svc.Spec.Ports) == 0 {
		return []routes.Port{{Protocol: routes.TCP, Port: routes.AnyPort, Backend: backendOf(svc, endpoints, nil),
			ProxyProtocol: proxyProtocol}}, nil
	}
	var (
		ports   []routes.Port
		skipped []string
	)
	for _, p := range svc.Spec.Ports {
		protocol, number := routes.Protocol(p.Protocol), uint16(p.Port)
		if protocol != routes.TCP && protocol != routes.UDP {
			skipped = append(skipped, fmt.Sprintf("%d/%s", p.Port, p.Protocol))
			continue
		}
		ports = append(ports, routes.Port{
			Protocol: protocol, Port: number, Backend: backendOf(svc, endpoints, &p),
			ProxyProtocol: proxyProtocol && protocol == routes.TCP,
		})
	}
	if len(skipped) == 0 {
		return ports, nil
	}
	return ports, condition.Failure(reasons.ProtocolUnsupported,
		"only TCP and UDP are carried, so these ports are not: %s; move them to another Service", strings.Join(skipped, ", "))
}

// backendOf goes through the cluster IP where there is one, so that the table does not change with the Pods.
// port is nil for a Service that declares none.
func backendOf(svc *corev1.Service, endpoints []discoveryv1.EndpointSlice, port *corev1.ServicePort) *routes.Backend {
	service := ServicePort(svc, port)
	switch {
	case svc.Spec.Type == corev1.ServiceTypeExternalName:
		return &routes.Backend{Host: svc.Spec.ExternalName, Port: service.Port}
	case !service.ClusterIP.IsValid():
		return &routes.Backend{Service: service, Addresses: service.Endpoints(endpoints)}
	}
	backend := &routes.Backend{Addresses: []netip.AddrPort{netip.AddrPortFrom(service.ClusterIP, service.Port)}}
	// kube-proxy would take all of a replica's clients for one, and send each replica's to another Pod.
	if service.Affinity > 0 && !nodeLocal(svc) {
		backend.Service = service
	}
	return backend
}

// Behind returns nil for a Service that has no cluster IP.
func Behind(svc *corev1.Service) *routes.Service {
	if _, err := netip.ParseAddr(svc.Spec.ClusterIP); err != nil {
		return nil
	}
	return &routes.Service{Namespace: svc.Namespace, Name: svc.Name}
}

// nodeLocal reports whether only kube-proxy can choose among a Service's endpoints.
func nodeLocal(svc *corev1.Service) bool {
	return ptr.Deref(svc.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal
}

const maxEarlyBackends = 8

// EarlyOf lets a new Service be reached at its endpoints. One with session affinity always is.
func EarlyOf(svc *corev1.Service, endpoints []discoveryv1.EndpointSlice, now time.Time) *routes.Early {
	until := svc.CreationTimestamp.Add(routes.EarlyFor)
	if _, err := netip.ParseAddr(svc.Spec.ClusterIP); err != nil || now.After(until) || nodeLocal(svc) ||
		svc.Spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		return nil
	}
	early := &routes.Early{Until: until.Unix()}
	for _, p := range svc.Spec.Ports {
		service := ServicePort(svc, &p)
		if ready := service.Endpoints(endpoints); len(ready) > 0 {
			early.Ports = append(early.Ports, routes.Port{
				Protocol: routes.Protocol(p.Protocol), Port: uint16(p.Port),
				Backend: &routes.Backend{Service: service, Addresses: ready[:min(len(ready), maxEarlyBackends)]},
			})
		}
	}
	return early
}
