package peerrelay

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	peerrelayv1alpha1 "github.com/tailspan/tailspan/api/peerrelay/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/validate"
)

const aws = "service.beta.kubernetes.io/aws-load-balancer-"

// publicAddress makes AWS and Azure give a UDP load balancer a public address. Other clouds do so by default.
var publicAddress = map[string]string{
	aws + "type":            "external",
	aws + "nlb-target-type": "ip",
	aws + "scheme":          "internet-facing",
	aws + "ip-address-type": "ipv4",
	// AWS cannot check health over UDP.
	aws + "healthcheck-protocol": "http",
	aws + "healthcheck-port":     strconv.Itoa(routes.HealthPort),
	aws + "healthcheck-path":     "/healthz",
	// The load balancer has an address in each zone, and the Pod is in one of them.
	aws + "attributes": "load_balancing.cross_zone.enabled=true",

	"service.beta.kubernetes.io/azure-load-balancer-internal": "false",
}

// fleetSpec returns the fleet of a valid PeerRelay, less its endpoints.
func fleetSpec(id fleet.ID, relay *peerrelayv1alpha1.PeerRelay) fleet.Spec {
	spec := fleet.NewSpec(id, fleet.Stock, &relay.Spec.DeviceSettings, validate.PeerRelayHostnames(relay))
	spec.RelayPort = uint16(relay.Spec.Port)
	for i := range spec.Replicas {
		spec.Replicas[i].Service = service(&relay.Spec, i)
		if relay.Spec.AWS != nil {
			spec.Replicas[i].Zone = relay.Spec.AWS.ElasticIPs[i].Zone
		}
	}
	return spec
}

func service(spec *peerrelayv1alpha1.PeerRelaySpec, replica int) *fleet.Service {
	s := &fleet.Service{Annotations: spec.Service.Annotations, Spec: corev1.ServiceSpec{
		Ports: []corev1.ServicePort{{Name: "relay", Protocol: corev1.ProtocolUDP, Port: spec.Port, TargetPort: intstr.FromInt32(spec.Port)}},
	}}
	if len(spec.NodePorts) > 0 {
		s.Spec.Type, s.Spec.Ports[0].NodePort = corev1.ServiceTypeNodePort, spec.NodePorts[replica].Port
		// A node port opens only for the Service's families, and a stated endpoint may be of either.
		s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
		return s
	}
	s.Spec.Type, s.Annotations = corev1.ServiceTypeLoadBalancer, maps.Clone(publicAddress)
	// Left out, the policy of a Service that was a NodePort would stay.
	s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
	maps.Copy(s.Annotations, spec.Service.Annotations)
	if spec.AWS != nil {
		ip := spec.AWS.ElasticIPs[replica]
		s.Annotations[validate.AnnotationElasticIPs], s.Annotations[aws+"subnets"] = ip.AllocationID, ip.SubnetID
	}
	// AWS ignores a new Elastic IP on a load balancer that exists, and cannot move one to another subnet.
	s.Fixed = []string{validate.AnnotationElasticIPs}
	if s.Annotations[validate.AnnotationElasticIPs] != "" {
		s.Fixed = append(s.Fixed, aws+"subnets")
	}
	if class := spec.Service.LoadBalancerClass; class != "" {
		s.Spec.LoadBalancerClass = &class
	}
	return s
}
