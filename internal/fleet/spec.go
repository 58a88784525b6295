package fleet

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailspan/tailspan/api/common"
)

// Plane is the program that a fleet runs.
type Plane int

// The two data planes.
const (
	// Stock is the tailscale/tailscale image.
	Stock Plane = iota
	// Proxy is Tailspan's own proxy, which serves the fleet's route table.
	Proxy
)

// Spec is a fleet as it should be.
type Spec struct {
	ID         ID
	Plane      Plane
	Tailnet    string
	ProxyClass string
	// Tags default to the Tailnet's.
	Tags     []common.Tag
	Replicas []Replica

	// AcceptRoutes lets the devices use the tailnet's subnet routes and Services.
	AcceptRoutes bool
	// Kernel runs the stock image with a TUN device, which takes privileges.
	Kernel bool
	// Forward, an address or a name on the tailnet, is where a kernel-mode device sends all that reaches its Pod.
	Forward string
	// AppConnector lets the stock image advertise routes that it learns, beside those that all replicas share.
	AppConnector bool
	// ApproveRoutes approves the replicas' routes through the API.
	ApproveRoutes bool
	// HandOver has a stock Pod that is told to stop withdraw its routes first.
	HandOver bool
	// RelayPort, unless it is 0, makes the stock image a peer relay on that UDP port.
	RelayPort uint16
	// Env is added to the container.
	Env []corev1.EnvVar
	// Service, if set, is created under the fleet's name, in front of all its Pods.
	Service *Service
}

// Replica is one device. Changing anything but Zone restarts nothing.
type Replica struct {
	Hostname string
	// Routes are advertised. An exit node has both default routes.
	Routes []netip.Prefix
	// RelayEndpoints are where a peer relay tells its clients that it is.
	RelayEndpoints []netip.AddrPort
	// Zone pins the Pod to a topology zone.
	Zone string
	// Service, if set, is created under the replica's name, in front of its Pod alone.
	Service *Service
}

// Service is a Kubernetes Service in front of a fleet's Pods. The fleet fills in the selector.
type Service struct {
	Annotations map[string]string
	// Fixed names the annotations that a cloud reads only when it makes a load balancer. New values replace a
	// replica's Service.
	Fixed []string
	Spec  corev1.ServiceSpec
}

// NewSpec returns the spec of a fleet that has the given settings and a replica for each hostname.
func NewSpec(id ID, plane Plane, settings *common.DeviceSettings, hostnames []string) Spec {
	spec := Spec{ID: id, Plane: plane, Tailnet: settings.Tailnet, ProxyClass: settings.ProxyClass, Tags: settings.Tags}
	for _, hostname := range hostnames {
		spec.Replicas = append(spec.Replicas, Replica{Hostname: hostname})
	}
	return spec
}
