package gateways_test

import (
	"context"
	"net/http"
	"net/netip"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"
	"tailscale.com/tsnet"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	gw "github.com/tailspan/tailspan/internal/model/ingress/gateways"
	"github.com/tailspan/tailspan/test/env"
	"github.com/tailspan/tailspan/test/pki"
)

var (
	e         *env.Env
	peer      *tsnet.Server
	authority = pki.NewCA()
	// namespace is new for each spec, and has the Service web.
	namespace string
)

func TestGateway(t *testing.T) { env.Run(t, "Gateway") }

// The manager starts with no Gateway API. Some kinds come next, some in one spec, and some never.
var _ = BeforeSuite(func() {
	e = env.Start()
	peer = env.StartPeer(e.Tailnet, "peer")
	e.InstallGatewayCRDs("gatewayclasses", "gateways", "httproutes", "referencegrants", "backendtlspolicies")
})

var _ = BeforeEach(func() {
	DeferCleanup(e.ExpectNoFleets)
	namespace = e.NewNamespace(nil)
	e.WebBackend(namespace, "web")
})

const plainHTTP = "listeners: [{name: http, port: 80, protocol: HTTP}]"

// unsupportedAddress makes a Gateway invalid as a whole.
var unsupportedAddress = []gwv1.GatewaySpecAddress{{Type: new(gwv1.NamedAddressType), Value: "reserved"}}

func newGateway(name, class, spec string) *gwv1.Gateway {
	GinkgoHelper()
	return env.FromYAML(&gwv1.Gateway{}, namespace, name, "spec: {gatewayClassName: %s, %s}", class, spec)
}

func newRoute(parents, backend string) *gwv1.HTTPRoute {
	GinkgoHelper()
	return env.FromYAML(&gwv1.HTTPRoute{}, namespace, "site",
		"spec: {parentRefs: [%s], rules: [{backendRefs: [{port: 80, %s}]}]}", parents, backend)
}

func programmed(gateway *gwv1.Gateway) env.Browser {
	GinkgoHelper()
	Eventually(e.Condition(gateway, "Programmed")).Should(env.BeTrueCondition())
	return env.Browser{Peer: peer, Address: netip.MustParseAddr(gateway.Status.Addresses[0].Value), Roots: authority.Pool()}
}

// verdicts returns, for each of a route's parents, the reason of one condition.
func verdicts(route *gwv1.HTTPRoute, conditionType string) map[string]string {
	GinkgoHelper()
	e.Get(route)
	reasons := map[string]string{}
	for _, parent := range route.Status.Parents {
		reasons[string(parent.ParentRef.Name)] = meta.FindStatusCondition(parent.Conditions, conditionType).Reason
	}
	return reasons
}

var _ = Describe("A GatewayClass", func() {
	It("named tailspan appears with the CRDs", func() {
		class := &gwv1.GatewayClass{ObjectMeta: metav1.ObjectMeta{Name: "tailspan"}}
		Eventually(e.Condition(class, "Accepted")).Should(env.BeTrueCondition())
		Expect(e.Condition(class, "SupportedVersion")()).To(env.BeTrueCondition())
		Expect(class.Status.SupportedFeatures).To(ContainElement(gwv1.SupportedFeature{Name: "HTTPRoute"}))
		By("claiming nothing that the standard CRDs have no field for")
		Expect(class.Status.SupportedFeatures).NotTo(ContainElement(gwv1.SupportedFeature{Name: "HTTPRouteRetry"}))
	})

	It("puts its Gateways on the pool that it names, once that exists", func() {
		class := env.Sample(&gwv1.GatewayClass{}, "", "gateway_v1_gatewayclass.yaml")
		gateway := newGateway("on-pool", class.Name, plainHTTP)
		e.Create(class, gateway, newRoute("{name: on-pool}", "name: web"))
		Eventually(e.Condition(class, "Accepted")).Should(env.BeFalseCondition("InvalidParameters", "shared"))
		Eventually(e.Condition(gateway, "Programmed")).Should(HaveField("Message", ContainSubstring("shared")))

		e.Create(env.FromYAML(&ingressv1alpha1.IngressPool{}, "", "shared",
			"spec: {replicas: 1, zone: {domain: gw.internal, cidrs: [10.63.0.0/24]}}"))
		Eventually(e.Condition(class, "Accepted")).Should(env.BeTrueCondition())
		Eventually(programmed(gateway).Get).WithArguments("http://any/x").Should(HaveField("Server", "web"))
		Expect(gateway.Status.Addresses).To(ContainElement(HaveField("Value", "on-pool-"+namespace+"-gateway.gw.internal")))
		Expect(e.Children("on-pool")).To(BeEmpty())

		By("taking back the address when the class goes")
		e.Delete(class)
		Eventually(e.Condition(gateway, "Programmed")).Should(HaveField("Status", metav1.ConditionUnknown))
		Expect(gateway.Status.Addresses).To(BeEmpty())
	})
})

var _ = Describe("A Gateway", func() {
	It("is programmed only once its device serves it, stays so through changes, and leaves nothing", func() {
		release := e.Node.Hold("edge")
		gateway, route := newGateway("edge", "tailspan", plainHTTP), newRoute("{name: edge}", "name: later")
		e.Create(gateway, route)
		Eventually(e.Condition(gateway, "Programmed")).Should(env.BeFalseCondition("PodsPending"))
		Eventually(env.Gauge).WithArguments("tailspan_object_ready", "Gateway", namespace, "edge").Should(BeZero())
		release()
		browser := programmed(gateway)
		Eventually(env.Gauge).WithArguments("tailspan_object_ready", "Gateway", namespace, "edge").Should(BeEquivalentTo(1))
		Eventually(verdicts).WithArguments(route, "ResolvedRefs").Should(Equal(map[string]string{"edge": "BackendNotFound"}))
		Eventually(browser.Get).WithArguments("http://any/x").Should(HaveField("Status", http.StatusInternalServerError))
		e.ExpectSilence()

		e.Get(gateway)
		version := gateway.ResourceVersion
		e.WebBackend(namespace, "later")
		Eventually(browser.Get).WithArguments("http://any/x").Should(HaveField("Server", "later"))
		class := &gwv1.GatewayClass{ObjectMeta: metav1.ObjectMeta{Name: "tailspan"}}
		Expect(e.Client.Delete(context.Background(), class)).To(Succeed())
		Eventually(e.Condition(class, "Accepted")).Should(env.BeTrueCondition())
		e.RestartManager()
		e.ExpectSilence()
		Expect(e.Object(gateway)()).To(HaveField("ObjectMeta.ResourceVersion", version))
		Expect(browser.Get("http://any/x")).To(HaveField("Server", "later"))

		By("serving on after an invalid edit")
		e.Update(gateway, func() { gateway.Spec.Addresses = unsupportedAddress })
		Eventually(e.Condition(gateway, "Accepted")).Should(env.BeFalseCondition("UnsupportedAddress", "spec.addresses[0]"))
		e.ExpectWarning(gateway, "UnsupportedAddress")
		Expect(browser.Get("http://any/x")).To(HaveField("Server", "later"))

		e.Delete(gateway)
		Eventually(verdicts).WithArguments(route, "Accepted").Should(BeEmpty())
		Eventually(e.Children).WithArguments("edge").Should(BeEmpty())
		Eventually(e.Devices).WithArguments(namespace).Should(BeEmpty())
	})

	It("gets a ts.net certificate on request, and routes by who the client is", func() {
		acme, robot := e.StartPebble(), env.StartPeer(e.Tailnet, "robot", "tag:k8s")
		e.WebBackend(namespace, "canary")
		gateway := env.Sample(&gwv1.Gateway{}, namespace, "gateway_v1_gateway.yaml")
		gateway.Annotations["tailscale.com/proxy-class"] = "pebble"
		e.Create(gateway, env.Sample(&gwv1.HTTPRoute{}, namespace, "gateway_v1_httproute.yaml"))
		browser := programmed(gateway)
		Expect(acme.Orders.Load()).To(BeEquivalentTo(1))
		browser.Roots = acme.Roots
		Eventually(browser.Get).WithArguments("https://edge.example.ts.net/x").Should(HaveField("Server", "canary"))
		browser.Peer = robot
		Eventually(browser.Get).WithArguments("https://edge.example.ts.net/x").Should(HaveField("Server", "web"))
	})

	It("writes its own entry in a route's status and no other", func(ctx context.Context) {
		foreign := env.FromYAML(&gwv1.GatewayClass{}, "", "foreign", "spec: {controllerName: example.com/gateway}")
		route := newRoute("{name: theirs}", "name: web")
		e.Create(foreign, newGateway("theirs", "foreign", plainHTTP), newGateway("one", "tailspan", plainHTTP),
			newGateway("two", "tailspan", plainHTTP), route)
		route.Status.Parents = []gwv1.RouteParentStatus{{ParentRef: route.Spec.ParentRefs[0], ControllerName: foreign.Spec.ControllerName}}
		meta.SetStatusCondition(&route.Status.Parents[0].Conditions, metav1.Condition{Type: "Accepted", Status: "True", Reason: "Theirs"})
		Expect(e.Client.Status().Update(ctx, route)).To(Succeed())

		e.Update(route, func() {
			route.Spec.ParentRefs = newRoute("{name: theirs}, {name: one}, {name: two, port: 81}", "").Spec.ParentRefs
		})
		Eventually(verdicts).WithArguments(route, "Accepted").Should(
			Equal(map[string]string{"theirs": "Theirs", "one": "Accepted", "two": "NoMatchingParent"}))
		e.Update(route, func() { route.Spec.ParentRefs = route.Spec.ParentRefs[:2] })
		Eventually(verdicts).WithArguments(route, "Accepted").Should(Equal(map[string]string{"theirs": "Theirs", "one": "Accepted"}))
		Expect(e.Children("theirs")).To(BeEmpty())
	})

	It("uses another namespace's certificate only while a ReferenceGrant allows it", func() {
		other := e.NewNamespace(nil)
		gateway := newGateway("secure", "tailspan",
			"listeners: [{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: tls, namespace: "+other+"}]}}]")
		grant := env.FromYAML(&gwv1.ReferenceGrant{}, other, "tls",
			`spec: {from: [{group: %s, kind: Gateway, namespace: %s}], to: [{group: "", kind: Secret}]}`, gwv1.GroupName, namespace)
		e.Create(gateway, grant, authority.Issue("shop.example.com").Secret(other, "tls"), newRoute("{name: secure}", "name: web"))
		browser := programmed(gateway)
		Eventually(browser.Get).WithArguments("https://shop.example.com/x").Should(HaveField("Server", "web"))

		e.Delete(grant)
		Eventually(e.Condition(gateway, "Programmed")).Should(env.BeFalseCondition("Invalid"))
		Expect(gateway.Status.Listeners[0].Conditions).To(ContainElement(env.BeFalseCondition("RefNotPermitted", "ReferenceGrant")))
		Eventually(func() error { _, err := browser.Get("https://shop.example.com/x"); return err }).
			Should(MatchError(ContainSubstring("reset")))
		Eventually(e.Children).WithArguments("secure").ShouldNot(ContainElement(ContainSubstring("-keys-")))
	})

	It("keeps its last valid spec through an invalid edit and a restart, but nothing whose grant is revoked", func() {
		other := e.NewNamespace(nil)
		gateway := newGateway("frozen", "tailspan",
			"listeners: [{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: tls, namespace: "+other+"}]}}]")
		grant := env.FromYAML(&gwv1.ReferenceGrant{}, other, "tls",
			`spec: {from: [{group: %s, kind: Gateway, namespace: %s}], to: [{group: "", kind: Secret}]}`, gwv1.GroupName, namespace)
		route := newRoute("{name: frozen}", "name: web")
		e.Create(gateway, grant, authority.Issue("shop.example.com").Secret(other, "tls"), route)
		// Anyone can add a finalizer of the official operator's, so it must freeze nothing either.
		e.Update(gateway, func() { gateway.Finalizers = []string{"tailscale.com/finalizer"} })
		DeferCleanup(func() { e.Update(gateway, func() { gateway.Finalizers = nil }) })
		browser := programmed(gateway)
		Eventually(browser.Get).WithArguments("https://shop.example.com/x").Should(HaveField("Server", "web"))

		e.StopManager()
		e.Update(gateway, func() {
			gateway.Spec.Addresses, gateway.Spec.Listeners[0].Port = unsupportedAddress, 8443
		})
		e.StartManager()
		Eventually(e.Condition(gateway, "Accepted")).Should(env.BeFalseCondition("UnsupportedAddress"))
		e.ExpectSilence()
		Expect(browser.Get("https://shop.example.com/x")).To(HaveField("Server", "web"))

		By("following the routes of the listeners that it had")
		e.Update(route, func() { route.Spec.Rules[0].BackendRefs[0].Name = "absent" })
		Eventually(browser.Get).WithArguments("https://shop.example.com/x").Should(HaveField("Status", 500))
		e.WebBackend(other, "theirs")
		backendGrant := env.FromYAML(&gwv1.ReferenceGrant{}, other, "backend",
			`spec: {from: [{group: %s, kind: HTTPRoute, namespace: %s}], to: [{group: "", kind: Service}]}`, gwv1.GroupName, namespace)
		e.Create(backendGrant)
		e.Update(route, func() {
			backend := &route.Spec.Rules[0].BackendRefs[0]
			backend.Namespace, backend.Name = new(gwv1.Namespace(other)), "theirs"
		})
		Eventually(browser.Get).WithArguments("https://shop.example.com/x").Should(HaveField("Server", "theirs"))

		By("losing the other namespace's backend, and then its key")
		e.Delete(backendGrant)
		Eventually(browser.Get).WithArguments("https://shop.example.com/x").Should(HaveField("Status", 500))
		e.Delete(grant)
		Eventually(e.Children).WithArguments("frozen").ShouldNot(ContainElement(ContainSubstring("-keys-")))
		Eventually(func() error { _, err := browser.Get("https://shop.example.com/x"); return err }).Should(HaveOccurred())
		Expect(e.Devices(namespace + "-frozen")).To(HaveLen(1))
	})

	It("follows its class to a pool while it is invalid", func() {
		class := env.FromYAML(&gwv1.GatewayClass{}, "", "moving", "spec: {controllerName: %s}", gw.ControllerName)
		pool := env.FromYAML(&ingressv1alpha1.IngressPool{}, "", "next",
			"spec: {replicas: 1, zone: {domain: next.internal, cidrs: [10.231.0.0/24]}}")
		gateway := newGateway("pinned", "moving", "listeners: [{name: http, port: 80, protocol: HTTP}]")
		e.Create(class, pool, gateway)
		programmed(gateway)
		e.Update(gateway, func() { gateway.Spec.Addresses = unsupportedAddress })
		Eventually(e.Condition(gateway, "Accepted")).Should(env.BeFalseCondition("UnsupportedAddress"))
		e.Update(class, func() {
			class.Spec.ParametersRef = &gwv1.ParametersReference{Group: "ingress.tailspan.dev", Kind: "IngressPool", Name: pool.Name}
		})
		Eventually(e.Object(pool)).Should(HaveField("Status.Exposed", BeEquivalentTo(1)))
		Eventually(e.Children).WithArguments("pinned").Should(BeEmpty())
	})

	It("reports on a BackendTLSPolicy while a route comes under it", func() {
		policy := env.FromYAML(&gwv1.BackendTLSPolicy{}, namespace, "web", `spec: {targetRefs: [{group: "", kind: Service, name: web}],
  validation: {hostname: web.example, caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}`)
		route := newRoute("{name: policed}", "name: web")
		e.Create(newGateway("policed", "tailspan", plainHTTP), route, policy)
		accepted := func(reason string) OmegaMatcher {
			return HaveField("Status.Ancestors", ConsistOf(HaveField("Conditions", ContainElement(HaveField("Reason", reason)))))
		}
		Eventually(e.Object(policy)).Should(accepted("NoValidCACertificate"))
		e.Create(env.FromYAML(&corev1.ConfigMap{}, namespace, "ca", "data: {ca.crt: %q}", authority.CertPEM))
		Eventually(e.Object(policy)).Should(accepted("Accepted"))
		e.Delete(route)
		Eventually(e.Object(policy)).Should(HaveField("Status.Ancestors", BeEmpty()))
	})

	It("takes up ListenerSets when their CRD is installed under it", func() {
		gateway := newGateway("open", "tailspan", plainHTTP+", allowedListeners: {namespaces: {from: Same}}")
		route := newRoute("{kind: ListenerSet, name: team}", "name: web")
		e.Create(gateway, route)
		browser := programmed(gateway)
		Expect(browser.Get("http://any:81/x")).Error().To(HaveOccurred())

		e.InstallGatewayCRDs("listenersets")
		var set client.Object = env.FromYAML(&gwv1.ListenerSet{}, namespace, "team",
			"spec: {parentRef: {name: open}, listeners: [{name: http, port: 81, protocol: HTTP}]}")
		e.Create(set)
		Eventually(e.Condition(set, "Programmed")).Should(env.BeTrueCondition())
		Eventually(browser.Get).WithArguments("http://any:81/x").Should(HaveField("Server", "web"))
		Eventually(verdicts).WithArguments(route, "Accepted").Should(Equal(map[string]string{"team": "Accepted"}))

		By("letting go of the set and its routes while the Gateway is another controller's")
		e.Update(gateway, func() { gateway.Spec.GatewayClassName = "other" })
		Eventually(e.Condition(set, "Programmed")).Should(HaveField("Status", metav1.ConditionUnknown))
		Eventually(verdicts).WithArguments(route, "Accepted").Should(BeEmpty())
		e.Update(gateway, func() { gateway.Spec.GatewayClassName = "tailspan" })
		Eventually(e.Condition(set, "Programmed")).Should(env.BeTrueCondition())
		Eventually(verdicts).WithArguments(route, "Accepted").ShouldNot(BeEmpty())

		e.Delete(set)
		Eventually(verdicts).WithArguments(route, "Accepted").Should(BeEmpty())
		Eventually(e.Object(gateway)).Should(HaveField("Status.AttachedListenerSets", HaveValue(BeZero())))
	})
})
