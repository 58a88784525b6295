package fleet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
)

// enableForwarding takes the directory of the network sysctls. A node without IPv6 has none for it.
const enableForwarding = `echo 1 > "$0/ipv4/ip_forward"
if [ -e "$0/ipv6/conf/all/forwarding" ]; then echo 1 > "$0/ipv6/conf/all/forwarding"; fi`

const envFirewallMode = "TS_DEBUG_FIREWALL_MODE"

// runInKernel gives the stock container a TUN device and the right to set routes and firewall rules. It runs as root
// because Kubernetes gives no other user an added capability.
func (p *plan) runInKernel(spec *corev1.PodSpec) {
	class := p.class.StatefulSet.Pod.DeepCopy()
	spec.SecurityContext.RunAsNonRoot, spec.SecurityContext.RunAsUser, spec.SecurityContext.RunAsGroup = nil, new(int64(0)), nil
	c := &spec.Containers[0]
	c.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
	c.Env = append(c.Env, corev1.EnvVar{Name: envFirewallMode, Value: "nftables"})
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "tun", MountPath: "/dev/net/tun"})
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "tun", VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: "/dev/net/tun", Type: new(corev1.HostPathCharDev)},
	}})
	mayUseIptables := func(env configv1alpha1.EnvVar) bool { return env.Name == envFirewallMode && env.Value != "nftables" }
	if slices.ContainsFunc(class.TailscaleContainer.Env, mayUseIptables) {
		// iptables talks to the kernel over a raw socket, and keeps its lock in /run.
		c.SecurityContext.Capabilities.Add = append(c.SecurityContext.Capabilities.Add, "NET_RAW")
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "run", MountPath: "/run"})
		spec.Volumes = append(spec.Volumes,
			corev1.Volume{Name: "run", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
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
