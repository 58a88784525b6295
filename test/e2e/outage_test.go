//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/test/bed"
)

const outageLength = 20 * time.Second

// twoWays is steady new connections in through an IngressPool with a range for each replica, and out through an
// EgressPool.
type twoWays struct{ in, out func(context.Context) error }

// during runs a fault under traffic, and returns how each direction fared.
func (t twoWays) during(ctx context.Context, fault string, do func()) (in, out bed.ProbeReport) {
	GinkgoHelper()
	By(fault)
	for _, attempt := range []func(context.Context) error{t.in, t.out} {
		Eventually(ctx, attempt).WithPolling(50 * time.Millisecond).MustPassRepeatedly(40).Should(Succeed())
	}
	stopIn, stopOut := bed.Probe(ctx, 50*time.Millisecond, t.in), bed.Probe(ctx, 50*time.Millisecond, t.out)
	defer func() { stopIn(); stopOut() }()
	do()
	in, out = stopIn(), stopOut()
	AddReportEntry(fault, fmt.Sprintf("ingress: %v; egress: %v", in, out))
	return in, out
}

func (t twoWays) expectNoLoss(ctx context.Context, fault string, do func()) {
	GinkgoHelper()
	in, out := t.during(ctx, fault, do)
	Expect(in.Failures).To(BeEmpty(), "ingress")
	Expect(out.Failures).To(BeEmpty(), "egress")
}

// expectRestarted waits until a fleet of two is ready with none of the given containers.
func expectRestarted(ctx context.Context, fleet client.MatchingLabels, old ...string) {
	GinkgoHelper()
	Eventually(ctx, cluster.Pods).WithArguments(fleet).WithTimeout(4 * time.Minute).Should(And(HaveLen(2), HaveEach(
		HaveField("Status.ContainerStatuses",
			HaveExactElements(And(HaveField("Ready", true), HaveField("ContainerID", Not(BeElementOf(old)))))))))
}

func kubectl(ctx context.Context, args ...string) string {
	GinkgoHelper()
	out, err := cluster.Kubectl(ctx, append([]string{"-n", bed.Namespace}, args...)...)
	Expect(err).NotTo(HaveOccurred())
	return out
}

var _ = It("Traffic in both directions outlasts outages", Label("outages"), func(ctx context.Context) {
	inward, outward := "http://"+hostIn(perReplicaZone, "steady")+"/", "http://"+tailnet.FQDN("peer")+":8080/"
	serveEcho(ctx, peer, "")
	expectClosed(ctx, peer, inward)
	expectClosed(ctx, web.Host, outward)
	expectReady(ctx, create(ctx, ingressPool("in", 2, perReplicaZone)))
	expectReady(ctx, create(ctx, fromYAML(&egressv1alpha1.EgressPool{}, "metadata: {name: out}")))
	create(ctx, namedService("steady", "in"))
	target := create(ctx, egressTarget("far", "fqdn: "+tailnet.FQDN("peer"), echoPorts))
	expectReady(ctx, target)
	Eventually(ctx, endpointUIDs).WithArguments("far").Should(HaveLen(2))
	traffic := twoWays{
		in: func(ctx context.Context) error { _, err := peer.Get(ctx, inward); return err },
		out: func(ctx context.Context) error {
			return web.Host.Echo(ctx, "tcp", net.JoinHostPort(target.Status.ClusterIPs[0], "9000"))
		},
	}
	fleets := []client.MatchingLabels{bed.Parent("IngressPool", "", "in"), bed.Parent("EgressPool", "", "out")}
	containers := func() []string { return append(containersOf(ctx, fleets[0]), containersOf(ctx, fleets[1])...) }
	kill := func(pod corev1.Pod) string {
		Expect(cluster.Kill(ctx, &pod)).To(Succeed())
		return pod.Status.ContainerStatuses[0].ContainerID
	}
	DeferCleanup(cluster.StartManager)
	DeferCleanup(cluster.EndOutage)

	traffic.expectNoLoss(ctx, "peer finds a direct path to each replica", func() {
		for _, replica := range []string{"in-0", "in-1", "out-0", "out-1"} {
			Expect(peer.Run(ctx, "tailscale", "ping", "--c=30", "--until-direct", replica)).Error().NotTo(HaveOccurred())
		}
	})
	before := containers()
	addresses, err := peer.Lookup(ctx, "ip4", hostIn(perReplicaZone, "steady"))
	Expect(err).NotTo(HaveOccurred())
	held := []*crowd{{from: peer, address: addresses[0].String() + ":80"}, {from: web.Host, address: target.Status.ClusterIPs[0] + ":8080"}}
	stopDownloads := []func() error{held[0].download(ctx), held[1].download(ctx)}
	control, err := url.Parse(tailnet.URL)
	Expect(err).NotTo(HaveOccurred())
	for _, server := range []struct{ name, port string }{{"API server", bed.APIServerPort}, {"control server", control.Port()}} {
		traffic.expectNoLoss(ctx, "the "+server.name+" is down", func() {
			reach := func() error {
				conn, err := web.Host.DialContext(ctx, "tcp", net.JoinHostPort(bed.NodeIP, server.port))
				if err != nil {
					return err
				}
				return conn.Close()
			}
			Expect(reach()).To(Succeed())
			Expect(cluster.Outage(ctx, server.port)).To(Succeed())
			Consistently(reach, outageLength, time.Second).ShouldNot(Succeed())
			Expect(cluster.EndOutage(ctx)).To(Succeed())
		})
	}
	traffic.expectNoLoss(ctx, "the manager restarts", func() {
		Expect(cluster.StopManager(ctx)).To(Succeed())
		Expect(cluster.StartManager(ctx)).To(Succeed())
		expectReady(ctx, create(ctx, egressTarget("proof", "fqdn: "+tailnet.FQDN("peer"), echoPorts)))
	})
	Expect(containers()).To(Equal(before), "a proxy has restarted")
	Expect(errors.Join(stopDownloads[0](), stopDownloads[1]())).To(Succeed(), "a connection that was open all along")

	traffic.expectNoLoss(ctx, "the manager is down for a minute while an ingress Pod is replaced", func() {
		Expect(cluster.StopManager(ctx)).To(Succeed())
		minute, pod := time.After(time.Minute), podsOf(ctx, fleets[0])[0]
		kubectl(ctx, "delete", "pod", pod.Name, "--timeout=2m")
		expectRestarted(ctx, fleets[0], pod.Status.ContainerStatuses[0].ContainerID)
		<-minute
	})
	traffic.during(ctx, "an egress replica is killed while the manager is down", func() {
		expectRestarted(ctx, fleets[1], kill(podsOf(ctx, fleets[1])[0]))
	})

	const imageVariable = `jsonpath={.spec.template.spec.containers[0].env[?(@.name=="PROXY_IMAGE")].value}`
	setImage := func(ctx context.Context, image string) {
		kubectl(ctx, "set", "env", bed.ManagerDeployment, "PROXY_IMAGE="+image)
	}
	deployed := kubectl(ctx, "get", bed.ManagerDeployment, "-o", imageVariable)
	DeferCleanup(setImage, deployed)
	traffic.expectNoLoss(ctx, "the image is upgraded", func() {
		// The local cluster has the image under two tags.
		upgraded, _, _ := strings.Cut(deployed, "-")
		before = containers()
		setImage(ctx, upgraded)
		Expect(cluster.StartManager(ctx)).To(Succeed())
		for _, fleet := range fleets {
			expectRestarted(ctx, fleet, before...)
			Expect(podsOf(ctx, fleet)).To(HaveEach(HaveField("Spec.Containers", HaveExactElements(HaveField("Image", upgraded)))))
		}
	})

	traffic.during(ctx, "one replica of each pool is killed", func() {
		killed := []string{kill(podsOf(ctx, fleets[0])[0]), kill(podsOf(ctx, fleets[1])[0])}
		for _, fleet := range fleets {
			expectRestarted(ctx, fleet, killed...)
		}
	})
	traffic.expectNoLoss(ctx, "afterwards", func() {
		Consistently(containers).Should(Equal(containers()))
	})
})
