package ingress_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/netip"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	proxyproto "github.com/pires/go-proxyproto"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/test/env"
	"github.com/tailspan/tailspan/test/offline"
)

func deviceID(svc *corev1.Service) fleetid.ID {
	return fleetid.ID{Role: fleetid.RoleIngressDevice, Parent: kube.RefTo("Service", svc)}
}

// onDevice creates a Service named after its device, and waits until it is served.
func onDevice(svc *corev1.Service) offline.Device {
	GinkgoHelper()
	svc.Annotations[annotation.Hostname] = svc.Name
	e.Create(svc)
	Eventually(e.Condition(svc, proxyReady)).Should(env.BeTrueCondition())
	return deviceNamed(svc.Name)
}

var _ = Describe("A dedicated device", func() {
	It("carries TCP and UDP in both IP families, and goes with the annotation", func() {
		release := e.Node.Hold("web")
		svc := withUDP(newService("web"))
		e.Create(svc)
		backend("web", svc.Spec.ClusterIP+":80")
		udpBackend("dns", svc.Spec.ClusterIP+":53")
		Eventually(e.Condition(svc, proxyReady)).Should(env.BeFalseCondition("PodsPending"))
		Consistently(e.Condition(svc, proxyReady)).ShouldNot(env.BeTrueCondition())
		release()
		Eventually(e.Condition(svc, proxyReady)).Should(env.BeTrueCondition())
		Expect(svc.Finalizers).To(BeEmpty())
		Expect(env.Gauge("tailspan_exposed_services", "device")).To(Equal(1.0))

		device := deviceNamed(namespace + "-web")
		Expect(device.Addresses).To(HaveLen(2))
		for _, address := range device.Addresses {
			Eventually(ask("tcp", address, 80)).Should(Equal("web:hi"))
			Eventually(ask("udp", address, 53)).Should(Equal("dns:hi"))
		}
		expectClosed(device.Addresses[0], 81)
		e.ExpectSilence()

		e.Update(svc, func() { delete(svc.Annotations, annotation.Expose) })
		Eventually(e.Children).WithArguments("web").Should(BeEmpty())
		Expect(e.Devices(namespace)).To(BeEmpty())
		Eventually(e.Object(svc)).Should(HaveField("Status.Conditions", BeEmpty()))
	})

	It("takes edits without a restart, and keeps open connections", func() {
		svc := balanced(newService("edited"))
		device := onDevice(svc)
		Expect(svc.Status.LoadBalancer.Ingress[0].Hostname).To(Equal("edited.example.ts.net"))
		Expect(addressesOf(svc)).To(Equal(device.Addresses))
		backend("old", svc.Spec.ClusterIP+":80")
		backend("new", svc.Spec.ClusterIP+":81")
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("old:hi"))
		open, err := dial("tcp", device.Addresses[0], 80)
		Expect(err).NotTo(HaveOccurred())
		pods := e.PodUIDs(deviceID(svc))

		e.Update(svc, func() {
			svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: "new", Port: 81})
			svc.Annotations[annotation.Hostname], svc.Annotations[annotation.Tags] = "Renamed", "tag:k8s-a, tag:k8s-b"
		})
		Eventually(ask("tcp", device.Addresses[0], 81)).Should(Equal("new:hi"))
		Eventually(e.Devices).WithArguments("renamed").Should(HaveExactElements(
			And(HaveField("ID", device.ID), HaveField("Tags", ConsistOf("tag:k8s-a", "tag:k8s-b")))))
		Eventually(e.Object(svc)).Should(
			HaveField("Status.LoadBalancer.Ingress", ContainElement(HaveField("Hostname", "renamed.example.ts.net"))))
		Expect(e.PodUIDs(deviceID(svc))).To(Equal(pods))

		Expect(open.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
		Expect(io.WriteString(open, "still\n")).Error().NotTo(HaveOccurred())
		Expect(bufio.NewReader(open).ReadString('\n')).To(Equal("old:still\n"))
	})

	It("follows a headless Service's ready endpoints", func() {
		svc := newService("headless")
		svc.Spec.ClusterIP = corev1.ClusterIPNone
		address := onDevice(svc).Addresses[0]
		Expect(e.Condition(svc, proxyReady)()).To(HaveField("Message", ContainSubstring("no ready endpoints")))
		for _, name := range []string{"1", "2", "3"} {
			backend("pod"+name, "[fd00:10:244::"+name+"]:8080")
		}
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Namespace: namespace, Name: "pods", Labels: map[string]string{discoveryv1.LabelServiceName: svc.Name}},
			AddressType: discoveryv1.AddressTypeIPv6,
			Ports:       []discoveryv1.EndpointPort{{Name: new("tcp"), Port: new(int32(8080))}},
			Endpoints: []discoveryv1.Endpoint{
				{Addresses: []string{"fd00:10:244::1"}},
				{Addresses: []string{"fd00:10:244::2"}},
				{Addresses: []string{"fd00:10:244::3"}, Conditions: discoveryv1.EndpointConditions{Ready: new(false)}},
				{Addresses: []string{"fd00:10:244::dead"}},
			},
		}
		e.Create(slice)
		Eventually(ask("tcp", address, 80)).Should(Equal("pod1:hi"))
		Eventually(ask("tcp", address, 80)).Should(Equal("pod2:hi"))
		for range 6 {
			Eventually(ask("tcp", address, 80)).Should(HavePrefix("pod"))
			Expect(ask("tcp", address, 80)()).To(BeElementOf("pod1:hi", "pod2:hi"), "an endpoint that refuses is passed over")
		}
		e.Update(slice, func() { slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{"fd00:10:244::3"}}} })
		Eventually(ask("tcp", address, 80)).Should(Equal("pod3:hi"))
	})

	It("forwards every TCP port of an ExternalName Service that declares none", func() {
		svc := newService("external")
		svc.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "db.example.com"}
		backend("db", "db.example.com:5432")
		Eventually(ask("tcp", onDevice(svc).Addresses[0], 5432)).Should(Equal("db:hi"))
	})

	It("tells the backend the client's tailnet address by PROXY protocol", func() {
		svc := newService("proxied", annotation.ProxyProtocol, "v2")
		address := onDevice(svc).Addresses[0]
		serveTCP(svc.Spec.ClusterIP+":80", func(conn net.Conn) {
			reader := bufio.NewReader(conn)
			if header, err := proxyproto.Read(reader); err == nil && header.Version == 2 {
				rest, _ := io.ReadAll(reader)
				source := netip.MustParseAddrPort(header.SourceAddr.String()).Addr()
				_, _ = io.WriteString(conn, source.String()+" "+header.DestinationAddr.String()+" "+string(rest))
			}
		})
		client, _ := peer.TailscaleIPs()
		Eventually(ask("tcp", address, 80)).Should(Equal(client.String() + " " + address.String() + ":80 hi"))
	})

	It("serves what it can of a Service with an SCTP port, and says what it cannot", func() {
		svc := newService("mixed", annotation.Hostname, "mixed")
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: "sctp", Protocol: corev1.ProtocolSCTP, Port: 9})
		e.Create(svc)
		backend("mixed", svc.Spec.ClusterIP+":80")
		Eventually(e.Condition(svc, proxyReady)).Should(env.BeFalseCondition("ProtocolUnsupported", "9/SCTP"))
		Eventually(ask("tcp", deviceNamed("mixed").Addresses[0], 80)).Should(Equal("mixed:hi"))
	})

	It("waits for its ProxyClass, whose label wins over the annotation", func() {
		svc := newService("classy", annotation.ProxyClass, "ignored")
		svc.Labels = map[string]string{annotation.ProxyClass: "late"}
		e.Create(svc)
		Eventually(e.Condition(svc, proxyReady)).Should(env.BeFalseCondition("ProxyClassMissing", `"late"`))
		e.ExpectWarning(svc, "ProxyClassMissing")
		class := &configv1alpha1.ProxyClass{ObjectMeta: metav1.ObjectMeta{Name: "late"}}
		class.Spec.StatefulSet.Pod.TailscaleContainer = configv1alpha1.Container{Image: "stock:other", ProxyImage: "proxy:other"}
		e.Create(class)
		Eventually(e.Condition(svc, proxyReady)).Should(env.BeTrueCondition())
		Expect(e.Pods(deviceID(svc))[0].Spec.Containers[0].Image).To(Equal("proxy:other"))
	})

	It("gets its name back after its device is deleted from the tailnet", func() {
		svc := newService("phoenix")
		old := onDevice(svc)
		backend("phoenix", svc.Spec.ClusterIP+":80")
		e.Tailnet.DeleteDevice(old.ID)
		device := deviceNamed("phoenix")
		Expect(device.ID).NotTo(Equal(old.ID))
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("phoenix:hi"))
	})

	It("calls its last clients when its Pod has been replaced", func(ctx context.Context) {
		svc := newService("caller")
		device := onDevice(svc)
		backend("caller", svc.Spec.ClusterIP+":80")
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("caller:hi"))
		state := e.Object(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace, Name: deviceID(svc).StateName(0)}})
		client, _ := peer.TailscaleIPs()

		release := e.Node.Hold("caller")
		Expect(e.Client.Delete(ctx, &e.Pods(deviceID(svc))[0])).To(Succeed())
		Eventually(state).Should(HaveField("Data", HaveKeyWithValue("tailspan_peers", ContainSubstring(client.String()))))
		stopped := time.Now()
		release()
		local, err := peer.LocalClient()
		Expect(err).NotTo(HaveOccurred())
		Eventually(local.Status).WithContext(ctx).WithTimeout(time.Minute).Should(HaveField("Peer", ContainElement(And(
			HaveField("TailscaleIPs", ContainElement(device.Addresses[0])), HaveField("LastHandshake", BeTemporally(">", stopped))))))
		Eventually(state).Should(HaveField("Data", Not(HaveKey("tailspan_peers"))))
	})

	It("restarts while the manager is down, and is cleaned up when the manager is back", func() {
		svc := newService("alone")
		device := onDevice(svc)
		backend("alone", svc.Spec.ClusterIP+":80")
		e.StopManager()
		DeferCleanup(e.StartManager)
		pod := e.Pods(deviceID(svc))[0]
		Expect(e.Client.Delete(context.Background(), &pod)).To(Succeed())
		Eventually(e.PodUIDs).WithArguments(deviceID(svc)).Should(HaveExactElements(Not(Equal(pod.UID))))
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("alone:hi"))

		e.Delete(svc)
		e.StartManager()
		Eventually(e.Children).WithArguments("alone").Should(BeEmpty())
		Expect(e.Devices("alone")).To(BeEmpty())
	})

	It("is served, recovered, upgraded and evicted through an invalid edit and a restart of the manager", func() {
		svc := newService("steady")
		device := onDevice(svc)
		backend("steady", svc.Spec.ClusterIP+":80")
		e.WithoutWebhooks(func() { e.Update(svc, func() { svc.Annotations[annotation.Tags] = "k8s" }) })
		Eventually(e.Condition(svc, proxyReady)).Should(env.BeFalseCondition("InvalidSpec", "metadata.annotations[tailscale.com/tags]"))
		e.RestartManager()
		e.ExpectSilence()
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("steady:hi"))

		By("recovering")
		e.Tailnet.DeleteDevice(device.ID)
		device = deviceNamed("steady")
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("steady:hi"))

		By("upgrading")
		image := e.Options.Fleet.ProxyImage
		DeferCleanup(func() {
			e.Options.Fleet.ProxyImage = image
			e.RestartManager()
		})
		e.Options.Fleet.ProxyImage += "-next"
		e.RestartManager()
		Eventually(e.Pods).WithArguments(deviceID(svc)).
			Should(ConsistOf(HaveField("Spec.Containers", ConsistOf(HaveField("Image", image+"-next")))))
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("steady:hi"))
		Expect(e.Condition(svc, proxyReady)()).To(env.BeFalseCondition("InvalidSpec"))

		By("evicting")
		t := &configv1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: common.DefaultTailnet}}
		e.Update(t, func() { t.Annotations = map[string]string{common.AnnotationEvict: "true"} })
		DeferCleanup(func() { e.Update(t, func() { t.Annotations = nil }) })
		Eventually(e.Devices).WithArguments("steady").Should(BeEmpty())

		By("coming back")
		e.Update(t, func() { t.Annotations = nil })
		Eventually(ask("tcp", deviceNamed("steady").Addresses[0], 80)).Should(Equal("steady:hi"))
	})

	It("stops, and keeps its identity, while the annotation that exposes it is mistyped", func() {
		withGrace(time.Hour)
		svc := newService("typo")
		device := onDevice(svc)
		backend("typo", svc.Spec.ClusterIP+":80")
		e.Update(svc, func() { svc.Annotations[annotation.Expose] = "True" })
		Eventually(e.Pods).WithArguments(deviceID(svc)).Should(BeEmpty())
		e.Update(svc, func() { svc.Annotations[annotation.Expose] = "true" })
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("typo:hi"))
		Expect(deviceNamed("typo").ID).To(Equal(device.ID))
	})

	It("follows its Service although a finalizer of the official operator's has been added", func() {
		svc := newService("held")
		device := onDevice(svc)
		backend("held", svc.Spec.ClusterIP+":80")
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("held:hi"))
		e.Update(svc, func() { svc.Finalizers = []string{"tailscale.com/finalizer"} })
		DeferCleanup(func() { e.Update(svc, func() { svc.Finalizers = nil }) })
		e.RestartManager()
		e.Update(svc, func() { svc.Spec.Ports[0].Port = 81 })
		expectClosed(device.Addresses[0], 80)
	})

	It("can read only its own fleet's Secrets and table, and keeps serving if the table is deleted", func() {
		svc := newService("confined")
		device := onDevice(svc)
		id, ctx := deviceID(svc), context.Background()
		api := corev1client.NewForConfigOrDie(e.AsServiceAccount(id.Name()))
		forbidden := MatchError(apierrors.IsForbidden, "IsForbidden")
		Expect(api.Secrets(env.Namespace).Get(ctx, id.ConfigName(0), metav1.GetOptions{})).Error().NotTo(HaveOccurred())
		_, err := api.Secrets(env.Namespace).Get(ctx, "default", metav1.GetOptions{})
		Expect(err).To(forbidden)
		_, err = api.Secrets(env.Namespace).List(ctx, metav1.ListOptions{})
		Expect(err).To(forbidden)
		_, err = api.ConfigMaps(env.Namespace).Get(ctx, id.LedgerName(), metav1.GetOptions{})
		Expect(err).To(forbidden)

		backend("confined", svc.Spec.ClusterIP+":80")
		head := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace, Name: routes.HeadName(id.Name())}}
		e.Get(head)
		data := head.Data
		Expect(e.Client.Delete(ctx, head)).To(Succeed())
		Eventually(ask("tcp", device.Addresses[0], 80)).Should(Equal("confined:hi"))
		Eventually(e.Object(head)).Should(HaveField("Data", data))
	})

	It("exposes a load balancer with no class only when it is the default", func() {
		svc := balanced(newService("classless"))
		svc.Spec.LoadBalancerClass = nil
		other := balanced(newService("foreign"))
		other.Spec.LoadBalancerClass = new("example.com/other")
		e.Create(svc, other)
		Consistently(e.Children).WithArguments("classless").Should(BeEmpty())
		restart := func(byDefault bool) {
			e.Options.DefaultLoadBalancer = byDefault
			e.RestartManager()
		}
		restart(true)
		DeferCleanup(restart, false)
		Eventually(e.Object(svc)).Should(HaveField("Status.LoadBalancer.Ingress", HaveLen(3)))
		Expect(e.Children("foreign")).To(BeEmpty())
		restart(false)
		Eventually(e.Object(svc)).Should(HaveField("Status", corev1.ServiceStatus{}))
	})
})
