package bed

import (
	"context"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
)

// APIServerPort is where the API server listens on the node.
const APIServerPort = "6443"

// Outage makes a server on the node reset every TCP connection, open or new, until EndOutage. Only the node's own
// programs still get through, so that the kubelet and the suite carry on.
func (b *Bed) Outage(ctx context.Context, port string) error {
	_, err := b.Node.Run(ctx, "nft", fmt.Sprintf(`add table inet outage
add chain inet outage input { type filter hook input priority filter - 20; }
add rule inet outage input iifname != "lo" tcp dport %s reject with tcp reset`, port))
	return err
}

// EndOutage undoes Outage, if there is one.
func (b *Bed) EndOutage(ctx context.Context) error {
	_, err := b.Node.Run(ctx, "nft", "add table inet outage\ndelete table inet outage")
	return err
}

// Kill ends a Pod's first container with no warning, as running out of memory does.
func (b *Bed) Kill(ctx context.Context, pod *corev1.Pod) error {
	node, pid, err := b.processOf(pod)
	if err != nil {
		return err
	}
	return signalOnNode(ctx, node, "KILL", pid)
}

// PauseKubeProxy stops kube-proxy in its tracks, so that it takes no processor time, until resume is called.
func (b *Bed) PauseKubeProxy(ctx context.Context) (resume func() error, err error) {
	node, err := b.procDir("node")
	if err != nil {
		return nil, err
	}
	pid, err := os.ReadFile(b.state("run", "kube-proxy.node-pid"))
	if err != nil {
		return nil, err
	}
	resume = func() error { return signalOnNode(context.WithoutCancel(ctx), node, "CONT", string(pid)) }
	return resume, signalOnNode(ctx, node, "STOP", string(pid))
}

// signalOnNode takes the node's directory in /proc, and the number that a process has there.
func signalOnNode(ctx context.Context, node, signal, pid string) error {
	enter := []string{"nsenter", "--pid=" + node + "/ns/pid_for_children"}
	_, err := output(command(ctx, enter, []string{"sh", "-c", `kill -"$0" "$1"`, signal, pid}))
	return err
}
