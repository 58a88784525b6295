//go:build e2e

// Package e2e tests Tailspan as `make deploy` installs it, on real Pods and real WireGuard traffic.
package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailspan/tailspan/test/bed"
)

var (
	cluster keptBed
	tailnet *bed.Tailnet
	peer    *bed.Host

	// web is an echo server that every spec may use, and none may change. Its page is webPage.
	web *bed.Echo
	// namespace holds web. A spec deletes what it adds there.
	namespace string
	// baseline is the inventory from before the current spec.
	baseline []string
)

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(90 * time.Second)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	SetDefaultConsistentlyDuration(2 * time.Second)
	SetDefaultConsistentlyPollingInterval(250 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "e2e")
}

var _ = BeforeSuite(func(ctx context.Context) {
	connected, err := bed.Connect()
	Expect(err).NotTo(HaveOccurred())
	cluster, err = keep(connected)
	Expect(err).NotTo(HaveOccurred())
	tailnet, peer = cluster.Tailnet, cluster.Peer

	ns, err := cluster.CreateNamespace(ctx, "e2e")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func(ctx context.Context) { Expect(cluster.Client.Delete(ctx, ns)).To(Succeed()) })
	namespace = ns.Name
	web, err = cluster.DeployEcho(ctx, namespace, "web")
	Expect(err).NotTo(HaveOccurred())
})

// Every spec runs under a policy that allows only what its objects need. It ends by showing that deleting them left nothing,
// in the cluster or on the tailnet.
var _ = BeforeEach(func(ctx context.Context) {
	keepPolicy(ctx, tailnet)
	var err error
	baseline, err = cluster.Inventory(ctx)
	Expect(err).NotTo(HaveOccurred())
	needs, err := policyNeeds(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func(ctx context.Context) {
		expectNothingLeft(ctx)
		// A deleted namespace keeps its objects for some seconds, and the next spec's plugin would read them.
		Eventually(ctx, policyNeeds).Should(Equal(needs), "objects are left that ask for the tailnet")
	})
})

// This runs before a failed spec's objects are deleted.
var _ = JustAfterEach(func(ctx context.Context) {
	if !CurrentSpecReport().Failed() {
		return
	}
	for _, args := range [][]string{
		{"get", "tailspan", "--all-namespaces", "-o", "yaml"},
		{"-n", namespace, "get", "services", "-o", `jsonpath={range .items[*]}{.metadata.name} {.status}{"\n"}{end}`},
		{"-n", bed.Namespace, "get", "pods", "-o", "wide"},
		{"get", "events", "--all-namespaces", "--field-selector", "type=" + corev1.EventTypeWarning},
		{"-n", bed.Namespace, "logs", bed.ManagerDeployment, "--tail=40"},
		{"-n", bed.Namespace, "logs", "--selector", "tailspan.dev/fleet", "--tail=25", "--prefix"},
	} {
		out, err := cluster.Kubectl(ctx, args...)
		diagnose(fmt.Sprint("kubectl ", args), out, err)
	}
	out, err := peer.Run(ctx, "tailscale", "status")
	diagnose("tailscale status", out, err)
	out, err = tailnet.Policy(ctx)
	diagnose("the policy", out, err)
})

func diagnose(title, out string, err error) {
	GinkgoWriter.Printf("--- %s\n%s", title, out)
	if err != nil {
		GinkgoWriter.Println(err)
	}
}
