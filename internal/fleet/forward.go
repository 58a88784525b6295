package fleet

import (
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailspan/tailspan/internal/routes"
)

// The stock image sends all that reaches its Pod to the target in one of these variables.
const (
	envTargetIP   = "TS_TAILNET_TARGET_IP"
	envTargetFQDN = "TS_TAILNET_TARGET_FQDN"
)

// forwardAll points a kernel-mode container at a target. The kubelet's own HTTP probe would go there too, so the
// container probes itself.
func forwardAll(c *corev1.Container, target string) {
	variable, probe := envTargetFQDN, "wget -q -O /dev/null http://127.0.0.1:"+strconv.Itoa(routes.HealthPort)+"/healthz"
	if _, err := netip.ParseAddr(target); err == nil {
		// The image forwards to an address even if the tailnet has no route to it, which would be over the cluster's network.
		variable, probe = envTargetIP, probe+` && ip route get "$`+envTargetIP+`" | grep -q "dev tailscale0"`
	}
	c.Env = append(c.Env, corev1.EnvVar{Name: variable, Value: target})
	c.ReadinessProbe.ProbeHandler = corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{shell, "-c", probe}}}
	c.ReadinessProbe.PeriodSeconds = 2
}

// forwardOf returns the target that a Pod was started with, if any.
func forwardOf(pod *corev1.Pod) string {
	for _, c := range pod.Spec.Containers {
		for _, env := range c.Env {
			if c.Name == stockContainer && (env.Name == envTargetIP || env.Name == envTargetFQDN) {
				return env.Value
			}
		}
	}
	return ""
}
