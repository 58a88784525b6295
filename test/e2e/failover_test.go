//go:build e2e

package e2e

import (
	"context"
	"net"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/test/bed"
)

// routerIP returns the address from which peer's requests reach web, which is that of the Pod that routes them.
func routerIP(ctx context.Context) (string, error) {
	seen, err := peer.Inspect(ctx, web.URL()+"who")
	if err != nil {
		return "", err
	}
	ip, _, err := net.SplitHostPort(seen.Client)
	return ip, err
}

// expectFailover stops the one of a Connector's two Pods that routes peer's traffic, and waits until the other does.
func expectFailover(ctx context.Context, name, how string, stop func(active *corev1.Pod)) (stopped *corev1.Pod) {
	GinkgoHelper()
	pods := podsOf(ctx, bed.Parent("Connector", "", name))
	Expect(pods).To(HaveLen(2))
	var active int
	Eventually(ctx, func(g Gomega) {
		ip, err := routerIP(ctx)
		g.Expect(err).NotTo(HaveOccurred())
		active = slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Status.PodIP == ip })
		g.Expect(active).NotTo(Equal(-1), "web was reached from %s", ip)
	}).Should(Succeed())

	report := bed.Probe(ctx, 100*time.Millisecond, func(ctx context.Context) error {
		_, err := peer.Get(ctx, web.URL())
		return err
	})
	defer report()
	stop(&pods[active])
	Eventually(ctx, routerIP).Should(Equal(pods[1-active].Status.PodIP))
	AddReportEntry("longest gap on "+how, report().LongestGap)
	return &pods[active]
}

func inPod(ctx context.Context, pod *corev1.Pod, script string) (string, error) {
	return cluster.Kubectl(ctx, "-n", bed.Namespace, "exec", pod.Name, "-c", "tailscale", "--", "sh", "-c", script)
}

var _ = Describe("Failover", func() {
	It("moves a Connector's routes to its other replica, on a planned and on an abrupt stop", func(ctx context.Context) {
		expectClosed(ctx, peer, web.URL())
		pair := create(ctx, connector("ha", "replicas: 2", "hostnamePrefix: ha", advertise(bed.ServiceCIDR)))
		expectReady(ctx, pair)

		By("deleting the active Pod, which is kept from coming back by a finalizer")
		const hold = "test.tailspan.dev/hold"
		release := func(ctx context.Context, pod *corev1.Pod) {
			if refresh(ctx, pod) == nil && slices.Contains(pod.Finalizers, hold) {
				patch(ctx, pod, "metadata: {finalizers: null}")
			}
		}
		old := expectFailover(ctx, "ha", "a planned stop", func(active *corev1.Pod) {
			patch(ctx, active, "metadata: {finalizers: [%s]}", hold)
			DeferCleanup(release, active.DeepCopy())
			Expect(cluster.Client.Delete(ctx, active)).To(Succeed())
		})
		hostname := "ha-" + old.Labels["tailspan.dev/replica"]
		// A device that only went offline would still be advertising.
		Expect(expectDevice(ctx, hostname).AdvertisedRoutes).To(BeEmpty())
		release(ctx, old)
		Eventually(ctx, tailnet.Device).WithArguments(hostname).Should(
			And(HaveField("AdvertisedRoutes", ConsistOf(bed.ServiceCIDR)), HaveField("ConnectedToControl", true)))
		Eventually(ctx, cluster.Pods).WithArguments(bed.Parent("Connector", "", "ha")).Should(
			And(HaveLen(2), HaveEach(And(HaveField("DeletionTimestamp", BeNil()), HaveField("Status.PodIP", Not(BeEmpty()))))))
		expectReady(ctx, pair)

		By("killing the active Pod's tailscaled")
		expectFailover(ctx, "ha", "an abrupt stop", func(active *corev1.Pod) {
			// The shell may die with the container, so its result says nothing.
			_, _ = inPod(ctx, active, "kill -KILL $(pidof tailscaled)")
		})
		Eventually(ctx, cluster.Pods).WithArguments(bed.Parent("Connector", "", "ha")).Should(
			ContainElement(HaveField("Status.ContainerStatuses", ConsistOf(HaveField("RestartCount", BeEquivalentTo(1))))))
		expectReady(ctx, pair)
	})

	It("moves an app connector's traffic while the stopping replica keeps its routes", func(ctx context.Context) {
		expectClosed(ctx, peer, web.URL())
		apps := create(ctx, connector("apps", "replicas: 2", "hostnamePrefix: apps", "appConnector: {routes: ["+bed.ServiceCIDR+"]}"))
		expectReady(ctx, apps)
		Expect(apps.Status.IsAppConnector).To(BeTrue())

		old := expectFailover(ctx, "apps", "an app connector's planned stop", func(active *corev1.Pod) {
			Expect(cluster.Client.Delete(ctx, active)).To(Succeed())
		})
		Expect(inPod(ctx, old, "pidof tailscaled")).NotTo(BeEmpty())
		Expect(expectDevice(ctx, "apps-"+old.Labels["tailspan.dev/replica"])).To(
			And(HaveField("AdvertisedRoutes", ConsistOf(bed.ServiceCIDR)), HaveField("ConnectedToControl", false)))

		// The spec has no need to sit out the hand-overs.
		Expect(cluster.Client.Delete(ctx, apps)).To(Succeed())
		Expect(cluster.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(bed.Namespace), bed.Parent("Connector", "", "apps"),
			client.GracePeriodSeconds(1))).To(Succeed())
	})
})
