package workload

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
)

// enableForwarding takes the directory of the network sysctls. A node without IPv6 has none for it.
const enableForwarding = `echo 1 > "$0/ipv4/ip_forward"
if [ -e "$0/ipv6/conf/all/forwarding" ]; then echo 1 > "$0/ipv6/conf/all/forwarding"; fi`

const envFirewallMode = "TS_DEBUG_FIREWALL_MODE"

// runInKernel gives the stock container a TUN device and the right to set routes and firewall rules. It runs as root
// because Kubernetes gives no other user an added capability.
func (p *Plan) runInKernel(spec *corev1.PodSpec) {
	class := p.Class.StatefulSet.Pod.DeepCopy()
	spec.SecurityContext.RunAsNonRoot, spec.SecurityContext.RunAsUser, spec.SecurityContext.RunAsGroup = nil, new(int64(0)), nil
	c := &spec.Containers[0]
	c.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
	setEnv(c, envFirewallMode, "nftables")
	mount(spec, corev1.VolumeMount{Name: "tun", MountPath: "/dev/net/tun"},
		corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/dev/net/tun", Type: new(corev1.HostPathCharDev)}})
	mayUseIptables := func(env configv1alpha1.EnvVar) bool { return env.Name == envFirewallMode && env.Value != "nftables" }
	if slices.ContainsFunc(class.TailscaleContainer.Env, mayUseIptables) {
		// iptables talks to the kernel over a raw socket, and keeps its lock in /run.
		c.SecurityContext.Capabilities.Add = append(c.SecurityContext.Capabilities.Add, "NET_RAW")
		mount(spec, corev1.VolumeMount{Name: "run", MountPath: "/run"}, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	}
	forwards := func(s corev1.Sysctl) bool { return s.Name == "net.ipv4.ip_forward" }
	if class.SecurityContext != nil && slices.ContainsFunc(class.SecurityContext.Sysctls, forwards) {
		return
	}
	// /proc/sys is read-only in any container that is not privileged.
	setup := corev1.Container{
		Name: "forwarding", Image: cmp.Or(class.TailscaleInitContainer.Image, c.Image),
		Command:         []string{shell, "-ec", enableForwarding, "/proc/sys/net"},
		Resources:       *c.Resources.DeepCopy(),
		SecurityContext: &corev1.SecurityContext{Privileged: new(true), ReadOnlyRootFilesystem: new(true)},
	}
	customise(&setup, &class.TailscaleInitContainer)
	spec.InitContainers = []corev1.Container{setup}
}

// AllowPrivileges ends a message that refuses a privileged Pod.
const AllowPrivileges = "have an admin install the kernel-mode overlay or set the chart's kernelMode.enabled"

var podSecurity = sync.OnceValue(func() policy.Evaluator {
	// The library's own checks are always valid.
	evaluator, _ := policy.NewEvaluator(policy.DefaultChecks(), nil)
	return evaluator
})

// Privileges says what in a Pod only the privileged Pod Security level allows. It is blank if there is nothing.
func Privileges(pod *corev1.PodTemplateSpec) string {
	baseline := podsecurity.LevelVersion{Level: podsecurity.LevelBaseline, Version: podsecurity.LatestVersion()}
	result := policy.AggregateCheckResults(podSecurity().EvaluatePod(baseline, &pod.ObjectMeta, &pod.Spec))
	return result.ForbiddenDetail()
}

// Refusal says why the plan's Pods may not have their class. It is blank if they may. This is not left to the namespace's
// Pod Security label, which Helm does not set.
func (p *Plan) Refusal() string {
	asked := Privileges(new(p.unversioned(0)))
	if p.KernelMode || asked == "" {
		return ""
	}
	return fmt.Sprintf("ProxyClass %q asks for a privileged Pod, which this installation does not allow; use another class, or %s. It has: %s",
		p.ClassName, AllowPrivileges, asked)
}
