//go:build e2e

package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/tailspan/tailspan/test/bed"
)

// Every traffic spec relies on these.
var _ = Describe("The test bed", func() {
	It("gives peer no way into the cluster but the tailnet", func(ctx context.Context) {
		serveEcho(ctx, cluster.Node, bed.NodeIP)
		serveEcho(ctx, cluster.Node, bed.OutsideIP)
		for _, ip := range []string{web.Service.Spec.ClusterIP, web.Pod.Status.PodIP, bed.NodeIP, bed.OutsideIP} {
			for _, network := range []string{"tcp", "udp"} {
				Expect(cluster.Node.Echo(ctx, network, ip+":9000")).To(Succeed())
				Expect(peer.Echo(ctx, network, ip+":9000")).NotTo(Succeed(), "peer reaches %s over %s", ip, network)
			}
		}
	})

	It("gives Pods cluster DNS, and no way to peer but the tailnet", func(ctx context.Context) {
		Expect(web.Host.Get(ctx, "http://web/")).To(Equal(webPage))

		serveEcho(ctx, peer, "")
		for _, ip := range []string{bed.PeerLinkIP, expectDevice(ctx, "peer").Addresses[0]} {
			for _, network := range []string{"tcp", "udp"} {
				Expect(peer.Echo(ctx, network, ip+":9000")).To(Succeed())
				Expect(web.Host.Echo(ctx, network, ip+":9000")).NotTo(Succeed(), "a Pod reaches %s over %s", ip, network)
			}
		}
	})
})
