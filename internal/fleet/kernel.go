package fleet

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
)

// A node without IPv6 has no sysctl for it.
const enableForwarding = `echo 1 > /proc/sys/net/ipv4/ip_forward
if [ -e /proc/sys/net/ipv6/conf/all/forwarding ]; then echo 1 > /proc/sys/net/ipv6/conf/all/forwarding; fi`

// runInKernel gives the stock container a TUN device and the right to set routes and firewall rules. Only the
// init container is privileged, because /proc/sys is read-only in any other.
func (p *plan) runInKernel(spec *corev1.PodSpec) {
	spec.SecurityContext.RunAsNonRoot, spec.SecurityContext.RunAsUser, spec.SecurityContext.RunAsGroup = nil, new(int64(0)), nil
	c := &spec.Containers[0]
	c.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN", "NET_RAW"}
	c.Env = append(c.Env, corev1.EnvVar{Name: "TS_DEBUG_FIREWALL_MODE", Value: "auto"})
	// iptables keeps its lock in /run.
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "tun", MountPath: "/dev/net/tun"}, corev1.VolumeMount{Name: "run", MountPath: "/run"})
	spec.Volumes = append(spec.Volumes,
		corev1.Volume{Name: "tun", VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: "/dev/net/tun", Type: new(corev1.HostPathCharDev)},
		}},
		corev1.Volume{Name: "run", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
	)
	class := p.class.StatefulSet.Pod.TailscaleInitContainer.DeepCopy()
	setup := corev1.Container{
		Name: "forwarding", Image: cmp.Or(class.Image, c.Image),
		Command:         []string{"/bin/sh", "-ec", enableForwarding},
		Resources:       *c.Resources.DeepCopy(),
		SecurityContext: &corev1.SecurityContext{Privileged: new(true), ReadOnlyRootFilesystem: new(true)},
	}
	customise(&setup, class)
	spec.InitContainers = []corev1.Container{setup}
}
