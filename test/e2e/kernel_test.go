//go:build e2e

package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/test/bed"
)

// allowKernelMode does what the kernel-mode overlay does, until the spec ends.
func allowKernelMode(ctx context.Context) {
	GinkgoHelper()
	enforce := func(ctx context.Context, level string) {
		patch(ctx, fromYAML(&corev1.Namespace{}, "metadata: {name: %s}", bed.Namespace),
			"metadata: {labels: {pod-security.kubernetes.io/enforce: %s}}", level)
	}
	DeferCleanup(enforce, "restricted")
	enforce(ctx, "privileged")
}

var _ = Describe("A Connector in kernel mode", func() {
	It("says what its namespace must allow, and then forwards through a TUN device with NET_ADMIN alone", func(ctx context.Context) {
		expectClosed(ctx, peer, web.URL())
		create(ctx, fromYAML(&configv1alpha1.ProxyClass{}, "{metadata: {name: tun}, spec: {tailscale: {kernelMode: true}}}"))
		router := create(ctx, connector("tun", advertise(bed.ServiceCIDR), "proxyClass: tun"))
		Eventually(ctx, conditionOf).WithArguments(router, "Ready").Should(
			And(HaveField("Reason", "PodRejected"), HaveField("Message", ContainSubstring("enforce=privileged"))))

		allowKernelMode(ctx)
		expectReady(ctx, router)

		pod := &podsOf(ctx, bed.Parent("Connector", "", "tun"))[0]
		Eventually(ctx, routerIP).Should(Equal(pod.Status.PodIP))
		Eventually(ctx, peer.Echo).WithArguments("udp", web.Service.Spec.ClusterIP+":9000").Should(Succeed())
		Expect(inPod(ctx, pod, "cat /sys/class/net/tailscale0/statistics/rx_packets")).To(MatchRegexp(`^[1-9]\d*\n$`))
		Expect(inPod(ctx, pod, "grep CapEff /proc/$(pidof tailscaled)/status")).To(HaveSuffix("\t0000000000001000\n"))
	})
})
