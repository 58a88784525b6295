package ingress_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	tsapi "tailscale.com/client/tailscale/v2"

	"github.com/tailspan/tailspan/api/common"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/test/env"
	"github.com/tailspan/tailspan/test/offline"
)

const splitDNS = ingressv1alpha1.ConditionSplitDNSConfigured

// resolve returns a function that asks a nameserver from the peer, and returns the addresses or else the code.
func resolve(network, nameserver, name string, kind uint16) func() ([]string, error) {
	return func() ([]string, error) {
		conn, err := dial(network, netip.MustParseAddr(nameserver), 53)
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close() }()
		reply, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(name+".", kind), &dns.Conn{Conn: conn})
		if err != nil {
			return nil, err
		}
		var answers []string
		for _, record := range reply.Answer {
			answers = append(answers, dns.Field(record, 1))
		}
		if len(answers) == 0 {
			answers = append(answers, dns.RcodeToString[reply.Rcode])
		}
		return answers, nil
	}
}

var _ = Describe("A pool with a zone", func() {
	It("gives each Service a name and an address in each family, with no call to the API", func() {
		pool := newPool("apps", "10.200.0.0/24", "fd00:200::/64")
		e.Create(pool)
		Eventually(e.Condition(pool, common.ConditionRoutesApproved)).Should(env.BeFalseCondition("RoutesPendingApproval", "fd00:200::/64"))
		early := newService("early", annotation.ProxyGroup, "apps")
		e.Create(early)
		Eventually(e.Condition(early, configured)).Should(env.BeFalseCondition("RoutesPendingApproval"))
		e.Tailnet.ApproveRoutes(deviceNamed("apps-0").ID, netip.MustParsePrefix("fd00:200::/64"))
		e.ExpectReady(pool)
		Expect(pool.Status.Nameserver).To(Equal("10.200.0.1"))
		Expect(e.Condition(pool, splitDNS)()).To(env.BeTrueCondition())
		Expect(e.Tailnet.SplitDNS()).To(Equal(map[string][]string{"apps.internal": {"10.200.0.1", "fd00:200::1"}}))
		name := "web-" + namespace + ".apps.internal"
		Eventually(resolve("udp", "10.200.0.1", name, dns.TypeA)).Should(ConsistOf("NXDOMAIN"))

		writes := len(env.TailnetWrites(e.Tailnet))
		svc := live("web", "apps")
		e.Update(svc, func() { withUDP(svc) })
		udpBackend("dns", svc.Spec.ClusterIP+":53")
		Expect(svc.Status.LoadBalancer.Ingress[0].Hostname).To(Equal(name))
		addresses := addressesOf(svc)
		for _, network := range []string{"udp", "tcp"} {
			Eventually(resolve(network, "10.200.0.1", name, dns.TypeA)).Should(ConsistOf(addresses[0].String()))
			Eventually(resolve(network, "fd00:200::1", "WEB"+name[3:], dns.TypeAAAA)).Should(ConsistOf(addresses[1].String()))
		}
		Eventually(resolve("udp", "10.200.0.1", name, dns.TypeMX)).Should(ConsistOf("NOERROR"))
		Eventually(resolve("udp", "10.200.0.1", "example.com", dns.TypeA)).Should(ConsistOf("REFUSED"))
		for _, address := range addresses {
			Eventually(ask("tcp", address, 80)).Should(Equal("web:hi"))
			Eventually(ask("udp", address, 53)).Should(Equal("dns:hi"))
		}
		Expect(env.TailnetWrites(e.Tailnet)).To(HaveLen(writes))
		Eventually(env.Gauge).WithArguments("tailspan_ingress_pool_free_addresses", "apps").Should(Equal(251.0))
		Expect(env.Gauge("tailspan_exposed_services", "zone")).To(Equal(2.0))

		By("keeping the addresses through a rename and a restart of the manager")
		e.Update(svc, func() {
			svc.Annotations[annotation.ServiceName], svc.Annotations[annotation.Hostname] = "shop", "loses"
		})
		Eventually(resolve("udp", "10.200.0.1", "shop.apps.internal", dns.TypeA)).Should(ConsistOf(addresses[0].String()))
		Eventually(resolve("udp", "10.200.0.1", name, dns.TypeA)).Should(ConsistOf("NXDOMAIN"))
		// Each new manager warns of a key that has no effect.
		e.Update(svc, func() { delete(svc.Annotations, annotation.Hostname) })
		e.ExpectSilence()
		settled := len(e.Writes())
		e.RestartManager()
		e.ExpectSilence()
		Expect(e.Writes()[settled:]).To(BeEmpty())

		By("not waiting for its Services when it is deleted")
		e.Delete(pool)
		Expect(e.Children("apps")).To(BeEmpty())
		Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("PoolMissing", "IngressPool apps"))
		Expect(svc.Status.LoadBalancer.Ingress).To(BeEmpty())
	})

	It("gives out the last address, says when it is full, and rests a released one", func() {
		pool := runningPool("tiny", "10.201.0.0/29")
		services, given := make([]*corev1.Service, 0, 5), make([]netip.Addr, 0, 5)
		for i := range 5 {
			services = append(services, live(fmt.Sprint("s", i), "tiny"))
			given = append(given, addressesOf(services[i])...)
		}
		Expect(kube.Strings(given)).To(ConsistOf("10.201.0.2", "10.201.0.3", "10.201.0.4", "10.201.0.5", "10.201.0.6"))
		extra := balanced(newService("extra", annotation.ProxyGroup, "tiny"))
		e.Create(extra)
		Eventually(e.Condition(extra, configured)).Should(env.BeFalseCondition("RangeFull", "10.201.0.0/29"))

		Expect(e.TryUpdate(pool, func() { pool.Spec.Zone.CIDRs[0] = "10.201.0.0/30" })).To(MatchError(
			And(ContainSubstring("spec.zone.cidrs"), ContainSubstring("away from Service"))))
		e.Delete(services[0])
		expectClosed(given[0], 80)
		Consistently(e.Condition(extra, configured)).Should(env.BeFalseCondition("RangeFull"))

		e.Update(pool, func() { pool.Spec.Zone.CIDRs[0] = "10.201.0.0/28" })
		Eventually(e.Condition(extra, configured)).Should(env.BeTrueCondition())
		Expect(addressesOf(extra)).NotTo(ContainElement(BeElementOf(given)))
		for i := 1; i < 5; i++ {
			Eventually(ask("tcp", given[i], 80)).Should(Equal(fmt.Sprint("s", i, ":hi")))
		}
	})

	It("leaves a range that shrank past admission as it was", func() {
		pool := runningPool("shrunk", "10.202.0.0/30")
		svc := live("web", "shrunk")
		e.WithoutWebhooks(func() { e.Update(pool, func() { pool.Spec.Zone.CIDRs[0] = "10.203.0.0/24" }) })
		e.ExpectNotReady(pool, "InvalidSpec", "10.202.0.2")
		late := newService("late", annotation.ProxyGroup, "shrunk")
		e.Create(late)
		Eventually(e.Condition(late, configured)).Should(env.BeFalseCondition("PoolInvalid"))
		Expect(e.Condition(svc, configured)()).To(env.BeTrueCondition())
		Eventually(ask("tcp", addressesOf(svc)[0], 80)).Should(Equal("web:hi"))

		By("resting an address that is released meanwhile")
		e.WithoutWebhooks(func() { e.Update(pool, func() { pool.Spec.Zone.Domain = "shrunk.ts.net" }) })
		e.ExpectNotReady(pool, "InvalidSpec", "MagicDNS")
		e.Delete(svc)
		Eventually(e.Object(pool)).Should(HaveField("Status.Exposed", BeZero()))
		e.Update(pool, func() { pool.Spec.Zone = newPool("shrunk", "10.202.0.0/30").Spec.Zone })
		Eventually(e.Condition(late, configured)).Should(env.BeFalseCondition("RangeFull"))
	})

	It("answers from each replica with that replica's own address, until it stops", func() {
		pool := newPool("each")
		pool.Spec.Replicas = new(int32(2))
		pool.Spec.Zone = &ingressv1alpha1.Zone{Domain: "each.internal",
			ReplicaCIDRs: []common.Route{"10.204.0.0/24", "10.204.1.0/24", "10.204.2.0/24"}}
		e.Create(pool)
		e.ExpectReady(pool)
		Expect(e.Tailnet.SplitDNS()).To(HaveKeyWithValue("each.internal", []string{"10.204.0.1", "10.204.1.1"}))
		addresses := addressesOf(live("web", "each", annotation.Hostname, "web"))
		Expect(addresses).To(HaveLen(2))
		for i, address := range addresses {
			Expect(deviceNamed(fmt.Sprint("each-", i)).Advertised).To(HaveExactElements(netip.MustParsePrefix(fmt.Sprintf("10.204.%d.0/24", i))))
			Eventually(resolve("udp", pool.Status.Nameservers[i], "web.each.internal", dns.TypeA)).Should(ConsistOf(address.String()))
			Eventually(ask("tcp", address, 80)).Should(Equal("web:hi"))
		}

		e.Update(pool, func() { pool.Spec.Replicas = new(int32(1)) })
		Eventually(resolve("udp", "10.204.1.1", "web.each.internal", dns.TypeA)).Should(ConsistOf("SERVFAIL"))
		Eventually(e.Tailnet.SplitDNS).Should(HaveKeyWithValue("each.internal", []string{"10.204.0.1"}))
	})

	It("hands a shared range to the other replica before it stops", func() {
		pool := newPool("pair", "10.205.0.0/24")
		pool.Spec.Replicas = new(int32(2))
		e.Create(pool)
		e.ExpectReady(pool)
		address := addressesOf(live("web", "pair"))[0]
		primary := 0
		if len(deviceNamed("pair-0").Primary) == 0 {
			primary = 1
		}
		e.Node.Hold("pair")
		Expect(e.Client.Delete(context.Background(), &e.Pods(fleetid.For(kinds.IngressPool, "pair"))[primary])).To(Succeed())
		// It goes offline with the range still advertised, so that it can forward until the tailnet has moved that.
		Eventually(deviceNamed).WithArguments(fmt.Sprint("pair-", primary)).Should(
			And(HaveField("Online", false), HaveField("Advertised", HaveLen(1))))
		Eventually(deviceNamed).WithArguments(fmt.Sprint("pair-", 1-primary)).Should(HaveField("Primary", HaveLen(1)))
		Eventually(ask("tcp", address, 80)).Should(Equal("web:hi"))
	})

	It("serves only the namespaces that it allows, and follows their labels", func() {
		pool := newPool("picky", "10.206.0.0/24")
		pool.Spec.AllowedNamespaces = &metav1.LabelSelector{MatchLabels: map[string]string{"tailnet": "yes"}}
		svc := balanced(newService("web", annotation.ProxyGroup, "picky"))
		e.Create(pool, svc)
		backend("web", svc.Spec.ClusterIP+":80")
		Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("NamespaceNotAllowed", namespace))
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
		e.Update(ns, func() { ns.Labels["tailnet"] = "yes" })
		Eventually(e.Condition(svc, configured)).Should(env.BeTrueCondition())
		address := addressesOf(svc)[0]
		Eventually(ask("tcp", address, 80)).Should(Equal("web:hi"))
		e.Update(ns, func() { delete(ns.Labels, "tailnet") })
		expectClosed(address, 80)

		By("staying closed under a selector that does not parse")
		e.WithoutWebhooks(func() { e.Update(pool, func() { pool.Spec.AllowedNamespaces.MatchLabels["not a key"] = "" }) })
		Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("PoolInvalid"))
		Expect(ask("tcp", address, 80)()).Error().To(HaveOccurred())
	})

	It("closes a route that it keeps for an invalid object once the namespace is no longer allowed", func() {
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
		e.Update(ns, func() { ns.Labels["tailnet"] = "yes" })
		pool := newPool("strict", "10.216.0.0/24")
		pool.Spec.AllowedNamespaces = &metav1.LabelSelector{MatchLabels: map[string]string{"tailnet": "yes"}}
		e.Create(pool)
		svc := live("web", "strict")
		address := addressesOf(svc)[0]
		e.WithoutWebhooks(func() { e.Update(svc, func() { svc.Annotations[annotation.Tags] = "k8s" }) })
		Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("InvalidSpec"))
		e.RestartManager()
		Eventually(ask("tcp", address, 80)).Should(Equal("web:hi"))
		e.Update(ns, func() { delete(ns.Labels, "tailnet") })
		expectClosed(address, 80)
	})

	It("takes back the address of a namespace that it no longer allows, also from an object that is closed", func() {
		pool := runningPool("kept", "10.219.0.0/24")
		svc := live("web", "kept")
		free := func() int64 { e.Get(pool); return *pool.Status.FreeAddresses }
		Eventually(e.Object(pool)).Should(HaveField("Status.Exposed", BeEquivalentTo(1)))
		e.Update(svc, func() { svc.Spec.Ports[0].Protocol = corev1.ProtocolSCTP })
		Eventually(e.Object(pool)).Should(HaveField("Status.Exposed", BeZero()))
		before := free()
		e.Update(pool, func() {
			pool.Spec.AllowedNamespaces = &metav1.LabelSelector{MatchLabels: map[string]string{"tailnet": "yes"}}
		})
		Eventually(free).Should(Equal(before + 1))
	})

	It("keeps the device of a missing pool that comes back naming a Tailnet that does not exist", func() {
		withGrace(time.Hour)
		pool := runningPool("misled", "10.218.0.0/24")
		device := deviceNamed("misled-0")
		e.StopManager()
		e.Discard(e.BackUp(pool))
		e.StartManager()
		Eventually(e.Pods).WithArguments(fleetid.For(kinds.IngressPool, "misled")).Should(BeEmpty())
		pool = newPool("misled", "10.218.0.0/24")
		pool.Spec.Tailnet = "mistyped"
		e.Create(pool)
		e.ExpectNotReady(pool, "TailnetUnavailable", "mistyped")
		Expect(deviceNamed("misled-0").ID).To(Equal(device.ID))
	})

	It("tells its Services when it cannot read its table, and keeps their addresses", func() {
		runningPool("garbled", "10.217.0.0/24")
		svc := live("web", "garbled")
		address := addressesOf(svc)[0]
		e.StopManager()
		head := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: env.Namespace, Name: routes.HeadName(fleetid.For(kinds.IngressPool, "garbled").Name()),
		}}
		var good string
		e.Update(head, func() { good, head.Data[routes.DataKey] = head.Data[routes.DataKey], `{"version":99}` })
		e.StartManager()
		Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("PoolNotReady", "cannot be reconciled"))
		Expect(addressesOf(svc)).To(ConsistOf(address))
		Eventually(ask("tcp", address, 80)).Should(Equal("web:hi"))
		e.Update(head, func() { head.Data[routes.DataKey] = good })
		Eventually(e.Condition(svc, configured)).Should(env.BeTrueCondition())
	})

	DescribeTable("says what to enter by hand when it cannot set split DNS",
		func(options offline.Options, scopes []string, text string) {
			server := e.AddTailnet("limited", options)
			server.AddClient(offline.Client{ID: "limited", Secret: env.ClientSecret, Scopes: scopes})
			pool := newPool("manual", "10.207.0.0/24")
			pool.Spec.Tailnet = "limited"
			e.Create(pool)
			e.ExpectReady(pool)
			Expect(e.Condition(pool, splitDNS)()).To(env.BeFalseCondition("ManualSetupNeeded", "manual.internal", "10.207.0.1", text))
			live("web", "manual")
			e.Delete(pool)
			Expect(server.Devices()).To(BeEmpty())
		},
		Entry("on Headscale", offline.Options{Headscale: true}, nil, "no API for split DNS"),
		Entry("without the scope", offline.Options{}, []string{"auth_keys", "devices:core"}, "the dns scope"),
		Entry("with only the right to read", offline.Options{}, []string{"auth_keys", "devices:core", "dns:read"}, "the dns scope"),
	)

	It("neither replaces nor removes someone else's split DNS entry, and moves its own with the domain", func() {
		set := func(nameservers []string) {
			GinkgoHelper()
			Expect(admin().DNS().UpdateSplitDNS(context.Background(), tsapi.SplitDNSRequest{"taken.internal": nameservers})).Error().NotTo(
				HaveOccurred())
		}
		set([]string{"10.9.9.9"})
		DeferCleanup(func() { set(nil) })
		pool := runningPool("mine", "10.208.0.0/24")
		Expect(e.Tailnet.SplitDNS()).To(HaveKey("mine.internal"))
		e.Update(pool, func() { pool.Spec.Zone.Domain = "taken.internal" })
		Eventually(e.Condition(pool, splitDNS)).Should(env.BeFalseCondition("DomainInUse", "10.9.9.9"))
		e.Delete(pool)
		Expect(e.Tailnet.SplitDNS()).To(Equal(map[string][]string{"taken.internal": {"10.9.9.9"}}))
	})

	It("removes a split DNS entry whose write was answered with nothing and then throttled", func() {
		e.Tailnet.Inject(offline.Fault{Method: http.MethodPatch, LoseReply: true, Times: 1})
		e.Tailnet.Inject(offline.Fault{Method: http.MethodPatch, Status: http.StatusTooManyRequests, RetryAfter: time.Second})
		DeferCleanup(e.Tailnet.ClearFaults)
		pool := newPool("unsure", "10.210.0.0/24")
		e.Create(pool)
		Eventually(e.Tailnet.Calls).Should(
			ContainElement(And(HaveField("Method", http.MethodPatch), HaveField("Status", http.StatusTooManyRequests))))
		Expect(e.Tailnet.SplitDNS()).To(HaveKey("unsure.internal"))
		e.Tailnet.ClearFaults()
		e.Delete(pool)
		Expect(e.Tailnet.SplitDNS()).To(BeEmpty())
	})

	It("delivers the whole of a long answer to a client that has closed its half", func() {
		const size = 1800 << 10
		runningPool("long", "10.211.0.0/24")
		svc := live("web", "long")
		sent := make(chan struct{})
		serveTCP(svc.Spec.ClusterIP+":80", func(conn net.Conn) {
			_, _ = io.Copy(io.Discard, conn)
			_, _ = conn.Write(make([]byte, size))
			close(sent)
		})
		var conn net.Conn
		Eventually(func() (err error) {
			conn, err = dial("tcp", addressesOf(svc)[0], 80)
			return err
		}).Should(Succeed())
		DeferCleanup(conn.Close)
		Expect(conn.SetDeadline(time.Now().Add(30 * time.Second))).To(Succeed())
		half, _ := conn.(interface{ CloseWrite() error })
		Expect(half.CloseWrite()).To(Succeed())
		Eventually(sent).Should(BeClosed())
		By("reading only once the proxy has closed its side")
		Consistently(sent).Should(BeClosed())
		Expect(io.Copy(io.Discard, conn)).To(BeEquivalentTo(size))
	})

	It("says that a Service is ready exactly while an approved replica has its address", func() {
		pool := newPool("manual", "192.168.9.0/24")
		e.Create(pool)
		e.Tailnet.ApproveRoutes(deviceNamed("manual-0").ID, netip.MustParsePrefix("192.168.9.0/24"))
		svc := live("web", "manual")
		e.Update(pool, func() { pool.Spec.Replicas = new(int32(2)) })
		e.ExpectNotReady(pool, "RoutesPendingApproval")
		Consistently(e.Condition(svc, configured)).Should(env.BeTrueCondition())

		Expect(e.Warnings(func(dryRun client.Client) error {
			return dryRun.Patch(context.Background(), pool.DeepCopy(),
				client.RawPatch(types.MergePatchType, []byte(`{"spec": {"zone": {"cidrs": ["192.168.8.0/23"]}}}`)))
		})).To(ConsistOf(ContainSubstring("until the tailnet approves it"), ContainSubstring("the nameserver moves to 192.168.8.1")))

		By("giving a zone to a pool whose replicas take no changes")
		held := runningPool("held")
		e.Update(held, func() { held.Spec.ProxyClass, held.Spec.Zone = "missing", newPool("held", "10.212.0.0/24").Spec.Zone })
		e.ExpectNotReady(held, "ProxyClassMissing")
		e.Update(svc, func() { svc.Annotations[annotation.ProxyGroup] = "held" })
		Eventually(e.Condition(svc, configured)).Should(env.BeFalseCondition("RoutePending", "does not advertise"))
	})

	It("reaches a new Service at its endpoints until its cluster IP can be relied on", func() {
		runningPool("early", "10.213.0.0/24")
		e.Create(env.FromYAML(&discoveryv1.EndpointSlice{}, namespace, "pods", `
metadata: {labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: tcp, port: 8080}]
endpoints: [{addresses: [10.244.9.1]}]`))
		backend("pod", "10.244.9.1:8080")
		svc := live("web", "early")
		Eventually(ask("tcp", addressesOf(svc)[0], 80)).Should(Equal("pod:hi"))
		Eventually(ask("tcp", addressesOf(svc)[0], 80)).Should(Equal("web:hi"))

		By("writing nothing for that")
		writes := len(e.Writes())
		e.RestartManager()
		e.ExpectSilence()
		Expect(e.Writes()[writes:]).NotTo(ContainElement(Or(HaveSuffix("-routes"), ContainSubstring("/services/"))))
	})

	It("shards a large table, and keeps every address across a restart of the manager", func() {
		runningPool("large", "10.209.0.0/22")
		services := make([]*corev1.Service, 0, 60)
		for i := range 60 {
			svc := balanced(newService(fmt.Sprint("s", i), annotation.ProxyGroup, "large"))
			for port := range int32(50) {
				svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("p", port), Port: 1000 + port})
			}
			e.Create(svc)
			services = append(services, svc)
		}
		given := map[netip.Addr]bool{}
		for _, svc := range services {
			Eventually(e.Condition(svc, configured)).Should(env.BeTrueCondition())
			given[addressesOf(svc)[0]] = true
		}
		Expect(given).To(HaveLen(len(services)))
		Expect(e.Children("large")).To(ContainElement(MatchRegexp(`-routes-1[ab]$`)))
		e.RestartManager()
		Expect(given).NotTo(HaveKey(addressesOf(live("later", "large"))[0]))
		last := services[len(services)-1]
		backend("last", last.Spec.ClusterIP+":1049")
		Eventually(ask("tcp", addressesOf(last)[0], 1049)).Should(Equal("last:hi"))
	})
})
