package bed

import (
	"context"
	"fmt"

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
	if err == nil {
		_, err = output(command(ctx, []string{"nsenter", "--pid=" + node + "/ns/pid_for_children"}, []string{"sh", "-c", `kill -KILL "$0"`, pid}))
	}
	return err
}
