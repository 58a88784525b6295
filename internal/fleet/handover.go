package fleet

import corev1 "k8s.io/api/core/v1"

// keepRoutesKey is a file beside the config that turns the hand-over off. It is there for an app connector, which
// would forget what it has learnt. A file can change with the role, where the Pod's spec would need a restart.
const keepRoutesKey = "keep-routes"

// handOverScript withdraws the routes, and goes on forwarding while the tailnet moves them to another router.
// The next start advertises them again from the config.
const handOverScript = `[ ! -e ` + configDir + `/` + keepRoutesKey + ` ] || exit 0
timeout 10 tailscale --socket="${TS_SOCKET:-/tmp/tailscaled.sock}" set --advertise-routes= --advertise-exit-node=false || exit 0
sleep 5`

func handOver() *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"/bin/sh", "-c", handOverScript}}}}
}
