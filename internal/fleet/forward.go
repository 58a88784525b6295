package fleet

import (
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/net/tsaddr"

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
	// The image forwards even to a target that the tailnet does not have, which would be over the cluster's network.
	variable, onTailnet := envTargetFQDN, `nslookup "$`+envTargetFQDN+`" `+tsaddr.TailscaleServiceIPString+` | grep -q "^Name:"`
	if _, err := netip.ParseAddr(target); err == nil {
		variable, onTailnet = envTargetIP, `ip route get "$`+envTargetIP+`" | grep -q "dev tailscale0"`
	}
	probe := "wget -q -O /dev/null http://127.0.0.1:" + strconv.Itoa(routes.HealthPort) + "/healthz && " + onTailnet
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
