package fleet

import corev1 "k8s.io/api/core/v1"

// keepRoutesKey is a file beside the config that marks an app connector, which would forget what it has learnt if
// it withdrew its routes. A file can change with the role, where the Pod's spec would need a restart.
const keepRoutesKey = "keep-routes"

// handOverScript has the tailnet move the routes to another router before the Pod stops.
//
// A router withdraws them, and stays only to get the news out: it drops packets for routes that it does not advertise.
// The next start advertises them again from the config. An app connector goes offline instead, and keeps forwarding
// for the 15 seconds that Tailscale may take to notice.
const handOverScript = `ts() { timeout 10 tailscale --socket="${TS_SOCKET:-/tmp/tailscaled.sock}" "$@" || exit 0; }
if [ -e ` + configDir + `/` + keepRoutesKey + ` ]; then
  ts debug localapi POST disconnect-control; sleep 16
else
  ts set --advertise-routes= --advertise-exit-node=false; sleep 2
fi`

func handOver() *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{shell, "-c", handOverScript}}}}
}
