//go:build e2e

package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/test/bed"
)

var _ = Describe("Deletion leaves no object, device or key", func() {
	It("after a Connector is scaled down and then deleted", func(ctx context.Context) {
		pair := create(ctx, connector("pair", "replicas: 2", "hostnamePrefix: pair", "exitNode: true"))
		expectReady(ctx, pair)
		Eventually(ctx, added).Should(ContainElements(
			HavePrefix("device pair-0."), HavePrefix("device pair-1."), HavePrefix("Secret "), HavePrefix("PodDisruptionBudget ")))
		pods := bed.Parent("Connector", "", "pair")
		containers := containersOf(ctx, pods)

		_, err := cluster.Kubectl(ctx, "scale", "connector/pair", "--replicas=1")
		Expect(err).NotTo(HaveOccurred())
		Eventually(ctx, added).ShouldNot(ContainElement(HavePrefix("device pair-1.")))
		Eventually(ctx, cluster.Pods).WithArguments(pods).Should(HaveLen(1))
		Expect(containers).To(ContainElements(containersOf(ctx, pods)))

		remove(ctx, pair)
		expectNothingLeft(ctx)
	})

	It("after an exposed Service is deleted", func(ctx context.Context) {
		service := create(ctx, exposedService("brief", map[string]string{"tailscale.com/hostname": "brief"}))
		expectExposed(ctx, service)
		Expect(added(ctx)).To(ContainElements(HavePrefix("device brief."), HavePrefix("StatefulSet "), HavePrefix("Secret ")))

		remove(ctx, service)
		expectNothingLeft(ctx)
	})

	It("after a Connector whose Pod never ran is deleted", func(ctx context.Context) {
		create(ctx, fromYAML(&configv1alpha1.ProxyClass{}, `
metadata: {name: nowhere}
spec: {statefulSet: {pod: {nodeSelector: {no-node: has-this}}}}`))
		pending := create(ctx, connector("pending", "exitNode: true", "proxyClass: nowhere"))
		Eventually(ctx, added).Should(ContainElements(HavePrefix("key "), HavePrefix("Pod ")))
		expectCondition(ctx, pending, "Ready", metav1.ConditionFalse)

		remove(ctx, pending)
		expectNothingLeft(ctx)
	})
})
