package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube/names"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	yes                = "true"
	annotationTemplate = "tailspan.dev/template"
	shell              = "/bin/sh"
	sysctlLowPorts     = "net.ipv4.ip_unprivileged_port_start"
	nonRootUser        = int64(65532)
	// gracePeriod covers a proxy's withdrawal and then the draining of its connections.
	gracePeriod = int64(45)
)

// PodTemplate does not depend on the number of replicas, so scaling restarts none.
func (p *Plan) PodTemplate(index int) corev1.PodTemplateSpec {
	template := p.unversioned(index)
	// These types always encode. The control server is part of the hash because a device reads it only at start.
	encoded, _ := json.Marshal(template)
	template.Annotations[annotationTemplate] = names.Hash(string(encoded), p.Tailnet.ControlURL())
	return template
}

func (p *Plan) unversioned(index int) corev1.PodTemplateSpec {
	class := p.Class.StatefulSet.Pod.DeepCopy()
	spec := corev1.PodSpec{
		ServiceAccountName:            p.ID.Name(),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(gracePeriod),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(nonRootUser), RunAsGroup: new(nonRootUser),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Affinity: class.Affinity, ImagePullSecrets: class.ImagePullSecrets, NodeName: class.NodeName, NodeSelector: class.NodeSelector,
		Tolerations: class.Tolerations, PriorityClassName: class.PriorityClassName, DNSPolicy: class.DNSPolicy, DNSConfig: class.DNSConfig,
		TopologySpreadConstraints: p.spread(class.TopologySpreadConstraints),
	}
	spec.Containers = []corev1.Container{p.container(index)}
	mount(&spec, corev1.VolumeMount{Name: "tmp", MountPath: "/tmp"}, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	p.Workload.pod(p, index, &spec)
	overlay(spec.SecurityContext, class.SecurityContext)
	p.allowLowPorts(spec.SecurityContext)
	p.allowEveryPort(spec.SecurityContext)
	customise(&spec.Containers[0], &class.TailscaleContainer)
	timeProbes(&spec.Containers[0], &class.TailscaleContainer)
	p.allowPing(&spec)

	meta := withMetadata(p.ID.ReplicaMeta("", "", index), p.Metadata)
	return corev1.PodTemplateSpec{ObjectMeta: withMetadata(meta, class.Metadata), Spec: spec}
}

// allowLowPorts lets a device with no capabilities listen below port 1024, which not every container runtime allows.
// tailscaled only logs that failure, and would look ready. The restricted Pod Security level permits the sysctl.
func (p *Plan) allowLowPorts(pod *corev1.PodSecurityContext) {
	const firstUnprivileged = 1024
	low := func(port uint16) bool { return port != 0 && port < firstUnprivileged }
	if low(p.Workload.settings(0).RelayPort) || low(p.wireGuardPort()) {
		defaultSysctl(pod, sysctlLowPorts, "0")
	}
}

// allowPing lets the proxy relay pings with no capabilities. Not every container runtime allows that either.
func (p *Plan) allowPing(pod *corev1.PodSpec) {
	if p.Workload.settings(0).Forwards && pod.Containers[0].Name == proxyContainer {
		// The kernel refuses a wider range where not every group is mapped, as on a rootless node.
		group := cmp.Or(pod.Containers[0].SecurityContext.RunAsGroup, pod.SecurityContext.RunAsGroup)
		defaultSysctl(pod.SecurityContext, "net.ipv4.ping_group_range", fmt.Sprint(*group, *group))
	}
}

func defaultSysctl(pod *corev1.PodSecurityContext, name, value string) {
	if !slices.ContainsFunc(pod.Sysctls, func(s corev1.Sysctl) bool { return s.Name == name }) {
		pod.Sysctls = append(pod.Sysctls, corev1.Sysctl{Name: name, Value: value})
	}
}

func (p *Plan) spread(constraints []corev1.TopologySpreadConstraint) []corev1.TopologySpreadConstraint {
	if len(constraints) == 0 {
		for _, key := range []string{corev1.LabelHostname, corev1.LabelTopologyZone} {
			constraints = append(constraints,
				corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.ScheduleAnyway})
		}
	}
	for i := range constraints {
		constraints[i].LabelSelector = cmp.Or(constraints[i].LabelSelector, &metav1.LabelSelector{MatchLabels: p.ID.Selector()})
	}
	return constraints
}

// container returns what all workloads have in common.
func (p *Plan) container(index int) corev1.Container {
	c := corev1.Container{
		Env: []corev1.EnvVar{
			fieldEnv("POD_NAME", "metadata.name"), fieldEnv("POD_NAMESPACE", "metadata.namespace"), fieldEnv("POD_UID", "metadata.uid"),
			fieldEnv("POD_IP", "status.podIP"), fieldEnv("POD_IPS", "status.podIPs"),
			{Name: routes.EnvStateSecret, Value: p.ID.StateName(index)},
		},
		Ports:          []corev1.ContainerPort{{Name: "health", ContainerPort: routes.HealthPort, Protocol: corev1.ProtocolTCP}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: httpProbe("/healthz"), PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: 3},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("25m"), corev1.ResourceMemory: resource.MustParse("96Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if p.Tailnet.DisableLogUpload {
		setEnv(&c, "TS_NO_LOGS_NO_SUPPORT", yes)
	}
	if p.Class.StatefulSet.Pod.TailscaleContainer.Debug.Enable {
		setEnv(&c, routes.EnvDebugAddr, ":"+strconv.Itoa(routes.DebugPort))
		c.Ports = append(c.Ports, corev1.ContainerPort{Name: "debug", ContainerPort: routes.DebugPort, Protocol: corev1.ProtocolTCP})
	}
	if p.wireGuardPort() != 0 {
		setEnv(&c, routes.EnvWireGuardPort, strconv.Itoa(int(p.wireGuardPort())))
	}
	return c
}

func customise(c *corev1.Container, class *configv1alpha1.Container) {
	c.ImagePullPolicy = class.ImagePullPolicy
	for _, env := range class.Env {
		c.Env = slices.DeleteFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == env.Name })
		c.Env = append(c.Env, corev1.EnvVar{Name: env.Name, Value: env.Value})
	}
	if len(class.Resources.Requests)+len(class.Resources.Limits) > 0 {
		c.Resources = class.Resources
	}
	overlay(c.SecurityContext, class.SecurityContext)
	if privileged := c.SecurityContext.Privileged; privileged != nil && *privileged {
		// The API server refuses the two together.
		c.SecurityContext.AllowPrivilegeEscalation = nil
	}
}

// overlay sets in base the fields that are set in over.
func overlay[T any](base, over *T) {
	if over == nil {
		return
	}
	// A Kubernetes type always survives the round trip.
	encoded, _ := json.Marshal(over)
	_ = json.Unmarshal(encoded, base)
}

func fieldEnv(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}}}
}

func httpProbe(path string) corev1.ProbeHandler {
	return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(routes.HealthPort)}}
}

// VersionOf returns the fingerprint of the template that a Pod was made from, or of a template itself.
func VersionOf(obj metav1.Object) string { return obj.GetAnnotations()[annotationTemplate] }

func setEnv(c *corev1.Container, name, value string) {
	c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
}

func mount(spec *corev1.PodSpec, at corev1.VolumeMount, source corev1.VolumeSource) {
	spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, at)
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: at.Name, VolumeSource: source})
}

func script(text string) *corev1.ExecAction {
	return &corev1.ExecAction{Command: []string{shell, "-c", text}}
}
