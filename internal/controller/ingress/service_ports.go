package ingress

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
)

const reasonProtocolUnsupported = "ProtocolUnsupported"

// portsOf translates a Service's ports, and reports those that cannot be carried. A Service that declares none,
// as a headless or ExternalName one may, has every TCP port forwarded.
func portsOf(svc *corev1.Service, endpoints kube.Endpoints, proxyProtocol bool) ([]routes.Port, *condition.Problem) {
	if len(svc.Spec.Ports) == 0 {
		return []routes.Port{{Protocol: routes.TCP, Port: routes.AnyPort, Backend: backendOf(svc, endpoints, nil, 0),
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
			Protocol: protocol, Port: number, Backend: backendOf(svc, endpoints, &p.Name, number),
			ProxyProtocol: proxyProtocol && protocol == routes.TCP,
		})
	}
	if len(skipped) == 0 {
		return ports, nil
	}
	return ports, condition.Failure(reasonProtocolUnsupported,
		"only TCP and UDP are carried, so these ports are not: %s; move them to another Service", strings.Join(skipped, ", "))
}

// backendOf goes through the cluster IP where there is one, so that the table does not change with the Pods.
func backendOf(svc *corev1.Service, endpoints kube.Endpoints, portName *string, port uint16) *routes.Backend {
	if svc.Spec.Type == corev1.ServiceTypeExternalName {
		return &routes.Backend{Host: svc.Spec.ExternalName, Port: port}
	}
	if ip, err := netip.ParseAddr(svc.Spec.ClusterIP); err == nil {
		return &routes.Backend{Addresses: []netip.AddrPort{netip.AddrPortFrom(ip, port)}}
	}
	return &routes.Backend{Addresses: endpoints.Ready(portName)}
}

const (
	// kubeProxyLag is how long a new cluster IP is not relied on. kube-proxy writes its rules at most once a second.
	kubeProxyLag     = 10 * time.Second
	maxEarlyBackends = 8
)

// earlyOf lets a new Service be reached at its endpoints, unless only kube-proxy can choose among them.
func earlyOf(svc *corev1.Service, endpoints kube.Endpoints) *routes.Early {
	until := svc.CreationTimestamp.Add(kubeProxyLag)
	local := ptr.Deref(svc.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal
	if _, err := netip.ParseAddr(svc.Spec.ClusterIP); err != nil || time.Now().After(until) || local ||
		svc.Spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		return nil
	}
	early := &routes.Early{Until: until.Unix()}
	for _, p := range svc.Spec.Ports {
		if ready := endpoints.Ready(&p.Name); len(ready) > 0 {
			early.Ports = append(early.Ports, routes.Port{
				Protocol: routes.Protocol(p.Protocol), Port: uint16(p.Port),
				Backend: &routes.Backend{Addresses: ready[:min(len(ready), maxEarlyBackends)]},
			})
		}
	}
	return early
}
