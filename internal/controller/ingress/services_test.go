package ingress_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	tsapi "tailscale.com/client/tailscale/v2"

	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/test/env"
	"github.com/tailspan/tailspan/test/offline"
)

// admin returns a client of the default tailnet's API that is not the manager's.
func admin() *tsapi.Client {
	e.Tailnet.AddClient(offline.Client{ID: "admin", Secret: "admin"})
	base, _ := url.Parse(e.Tailnet.URL())
	return &tsapi.Client{BaseURL: base, Auth: &tsapi.OAuth{ClientID: "admin", ClientSecret: "admin"}}
}

// existing creates a Tailscale Service as someone else would, until the spec ends.
func existing(name string, annotations map[string]string) offline.Service {
	GinkgoHelper()
	service := tsapi.Service{Name: name, Ports: []string{"tcp:80"}, Tags: []string{"tag:k8s"}, Annotations: annotations}
	Expect(admin().Services().CreateOrUpdate(context.Background(), service)).To(Succeed())
	DeferCleanup(func() { _ = admin().Services().Delete(context.Background(), name) })
	return e.Tailnet.Services()[0]
}

var _ = Describe("A pool without a zone", func() {
	It("gives each Service a Tailscale Service that every replica advertises", func() {
		pool := newPool("hosts")
		pool.Spec.Replicas = new(int32(2))
		e.Create(pool)
		e.ExpectReady(pool)
		svc := live("web", "hosts", annotation.Tags, "tag:k8s-web")
		name := namespace + "-web"
		Expect(e.Tailnet.Services()).To(HaveExactElements(And(HaveField("Name", "svc:"+name), HaveField("Addrs", addressesOf(svc)),
			HaveField("Ports", ConsistOf("tcp:80")), HaveField("Tags", ConsistOf("tag:k8s-web")))))
		Expect(svc.Status.LoadBalancer.Ingress[0].Hostname).To(Equal(name + ".example.ts.net"))
		Eventually(e.Devices).WithArguments("hosts").Should(HaveEach(HaveField("Services", ConsistOf("svc:"+name))))
		addresses := addressesOf(svc)
		for _, address := range addresses {
			Eventually(ask("tcp", address, 80)).Should(Equal("web:hi"))
		}
		Expect(env.Gauge("tailspan_exposed_services", "service")).To(Equal(1.0))
		e.ExpectSilence()

		By("keeping its addresses when ports change, UDP among them")
		backend("more", svc.Spec.ClusterIP+":81")
		udpBackend("names", svc.Spec.ClusterIP+":53")
		Expect(ask("udp", addresses[0], 53)()).Error().To(HaveOccurred())
		e.Update(svc, func() { withUDP(svc).Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: "more", Port: 81}) })
		Eventually(ask("tcp", addresses[0], 81)).Should(Equal("more:hi"))
		for _, address := range addresses {
			Eventually(ask("udp", address, 53)).Should(Equal("names:hi"))
		}
		Eventually(e.Condition(svc, configured)).Should(env.BeTrueCondition())
		e.ExpectSilence()

		By("leaving nothing under the old name after a rename")
		e.Update(svc, func() { svc.Annotations[annotation.Hostname] = "shop" })
		Eventually(e.Tailnet.Services).Should(HaveExactElements(HaveField("Name", "svc:shop")))

		By("making it again if it is deleted from the tailnet")
		Expect(admin().Services().Delete(context.Background(), "svc:shop")).To(Succeed())
		Eventually(e.Tailnet.Services).Should(HaveLen(1))
		e.Delete(pool)
		Expect(e.Tailnet.Services()).To(BeEmpty())
	})

	It("carries a Service that has only UDP, and datagrams that come in fragments", func() {
		runningPool("datagrams")
		svc := balanced(newService("log", annotation.ProxyGroup, "datagrams"))
		svc.Spec.Ports = []corev1.ServicePort{{Name: "udp", Protocol: corev1.ProtocolUDP, Port: 514}}
		e.Create(svc)
		udpBackend("log", svc.Spec.ClusterIP+":514")
		Eventually(e.Condition(svc, configured)).Should(env.BeTrueCondition())
		Expect(e.Tailnet.Services()).To(HaveExactElements(And(HaveField("Ports", ConsistOf("do-not-validate")),
			HaveField("Annotations", HaveKeyWithValue("tailspan.dev/ports", "udp:514")))))
		address, long := addressesOf(svc)[0], strings.Repeat("x", 1400)
		Eventually(func(g Gomega) {
			conn, err := dial("udp", address, 514)
			g.Expect(err).NotTo(HaveOccurred())
			defer func() { _ = conn.Close() }()
			for _, datagram := range []string{"hi", long} {
				g.Expect(io.WriteString(conn, datagram)).Error().NotTo(HaveOccurred())
				answer := make([]byte, 2000)
				n, err := conn.Read(answer)
				g.Expect(string(answer[:n]), err).To(Equal("log:" + datagram))
			}
		}).Should(Succeed())

		By("closing the port, and listing the ports again, once it is TCP")
		backend("log", svc.Spec.ClusterIP+":514")
		e.Update(svc, func() { svc.Spec.Ports[0].Protocol = corev1.ProtocolTCP })
		Eventually(ask("tcp", address, 514)).Should(Equal("log:hi"))
		Expect(ask("udp", address, 514)()).Error().To(HaveOccurred())
		Expect(e.Tailnet.Services()).To(HaveExactElements(And(HaveField("Ports", ConsistOf("tcp:514")),
			HaveField("Annotations", Not(HaveKey("tailspan.dev/ports"))))))
	})

	It("serves all reconciles from one list", func() {
		runningPool("listed")
		lists := func() int {
			return callsTo(e.Tailnet, http.MethodGet, "vip-services") - callsTo(e.Tailnet, http.MethodGet, "vip-services/")
		}
		resync := e.Options.Fleet.Resync
		e.Options.Fleet.Resync *= 1000
		e.RestartManager()
		DeferCleanup(func() {
			e.Options.Fleet.Resync = resync
			e.RestartManager()
		})
		live("first", "listed")
		before := lists()
		for i := range 5 {
			live(fmt.Sprint("s", i), "listed")
		}
		Expect(lists()).To(Equal(before))
	})

	It("cleans up after lost replies, and after a deletion while the manager was down", func() {
		runningPool("lossy")
		e.Tailnet.Inject(offline.Fault{Method: http.MethodPut, PathContains: "vip-services", LoseReply: true})
		DeferCleanup(e.Tailnet.ClearFaults)
		svc := newService("web", annotation.ProxyGroup, "lossy")
		e.Create(svc)
		Eventually(e.Tailnet.Services).Should(HaveLen(1))
		e.StopManager()
		e.Delete(svc)
		e.StartManager()
		Eventually(e.Tailnet.Services).Should(BeEmpty())
	})

	DescribeTable("keeps a Tailscale Service until a slow proxy has reset its clients", func(name string, deletePool bool) {
		pool := runningPool(name)
		svc := live("web", name)
		address := addressesOf(svc)[0]
		Eventually(ask("tcp", address, 80)).Should(Equal("web:hi"))
		catchUp := e.Node.Lag(name)
		Eventually(e.Condition(svc, configured)).ShouldNot(env.BeTrueCondition())
		conn, err := dial("tcp", address, 80)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Close)
		Expect(io.ReadFull(conn, make([]byte, len("web:")))).To(Equal(len("web:")))

		var deleted client.Object = svc
		if deletePool {
			deleted = pool
		}
		Expect(e.Client.Delete(context.Background(), deleted)).To(Succeed())
		time.AfterFunc(3*time.Second, catchUp)
		Expect(conn.SetDeadline(time.Now().Add(20 * time.Second))).To(Succeed())
		Expect(io.Copy(io.Discard, conn)).Error().To(MatchError(ContainSubstring("reset")))
		Eventually(e.Tailnet.Services).Should(BeEmpty())
	}, Entry("when its object is deleted", "slow-object", false), Entry("when its pool is deleted", "slow-pool", true))

	It("stays Ready while the API is down", func() {
		runningPool("steady")
		svc := live("web", "steady")
		e.Tailnet.Inject(offline.Fault{Status: http.StatusServiceUnavailable})
		DeferCleanup(e.Tailnet.ClearFaults)
		e.RestartManager()
		Consistently(e.Condition(svc, configured)).WithTimeout(2 * e.Options.Fleet.Resync).Should(env.BeTrueCondition())
		Eventually(ask("tcp", addressesOf(svc)[0], 80)).Should(Equal("web:hi"))
	})

	DescribeTable("changes no Tailscale Service that is not its own",
		func(marks map[string]string, share, text string) {
			theirs := existing("svc:taken", marks)
			runningPool("polite")
			svc := newService("web", annotation.ProxyGroup, "polite", annotation.Hostname, "taken", annotation.ShareService, share)
			e.Create(svc)
			Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("NameInUse", text))
			e.Delete(svc)
			Consistently(e.Tailnet.Services).Should(HaveExactElements(theirs))
		},
		Entry("made by hand", nil, "true", "Tailspan did not create it"),
		Entry("another cluster's", map[string]string{"tailspan.dev/owners": "other"}, "true", annotation.ShareService),
		Entry("shared by the other cluster alone",
			map[string]string{"tailspan.dev/owners": "other", "tailspan.dev/shared": "true"}, "false", "another cluster"),
	)

	It("shares one when both clusters ask, and the last to leave deletes it", func() {
		theirs := existing("svc:shared", map[string]string{"tailspan.dev/owners": "other", "tailspan.dev/shared": "true"})
		runningPool("sharing")
		share := []string{annotation.Hostname, "shared", annotation.ShareService, "true"}
		svc := live("web", "sharing", share...)
		Eventually(ask("tcp", theirs.Addrs[0], 80)).Should(Equal("web:hi"))
		e.Update(svc, func() { svc.Spec.Ports[0].Port = 81 })
		Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("SharedPortsDiffer", "tcp:80"))
		e.Update(svc, func() { delete(svc.Annotations, annotation.ShareService) })
		Eventually(e.Tailnet.Services).Should(HaveExactElements(theirs))
		expectClosed(theirs.Addrs[0], 80)
		e.Delete(svc)
		e.Delete(live("web", "sharing", share...))
		Eventually(e.Tailnet.Services).Should(HaveExactElements(theirs))

		svc = live("web", "sharing", share...)
		service, err := admin().Services().Get(context.Background(), "svc:shared")
		Expect(err).NotTo(HaveOccurred())
		service.Annotations["tailspan.dev/owners"] = strings.TrimPrefix(service.Annotations["tailspan.dev/owners"], "other,")
		Expect(admin().Services().CreateOrUpdate(context.Background(), *service)).To(Succeed())
		e.Delete(svc)
		Eventually(e.Tailnet.Services).Should(BeEmpty())
	})

	It("says that a device has the name, and still cleans up", func() {
		pool := runningPool("clash")
		svc := newService("web", annotation.ProxyGroup, "clash", annotation.Hostname, "peer")
		e.Create(svc)
		Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("NameInUse", "a device on the tailnet"))
		e.Delete(pool)
	})

	It("points to zones on a control server that has no Services", func() {
		e.AddTailnet("headscale", offline.Options{Headscale: true})
		pool, svc := newPool("plain"), newService("web", annotation.ProxyGroup, "plain")
		pool.Spec.Tailnet = "headscale"
		e.Create(pool, svc)
		Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("ServicesUnsupported", "spec.zone"))
		e.ExpectNotReady(pool, "ServicesUnsupported")
	})
})
