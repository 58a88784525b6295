package connector_test

import (
	"context"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"tailscale.com/types/key"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	connectorv1alpha1 "github.com/tailspan/tailspan/api/connector/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/test/env"
	"github.com/tailspan/tailspan/test/offline"
)

var _ = Describe("A fleet", func() {
	ctx := context.Background()
	BeforeEach(func() {
		DeferCleanup(func() {
			Expect(e.Tailnet.Devices()).To(BeEmpty())
			Expect(e.Tailnet.Keys()).To(BeEmpty())
		})
	})
	inject := func(fault offline.Fault) {
		e.Tailnet.Inject(fault)
		DeferCleanup(e.Tailnet.ClearFaults)
	}
	stateOf := func(c *connectorv1alpha1.Connector) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: local(idOf(c).StateName(0))}
	}
	// waiting creates a Connector whose Pod does not start.
	waiting := func(name string, replicas int32) (*connectorv1alpha1.Connector, func()) {
		release := e.Node.Hold(name)
		c := newConnector(name, "10.40.0.0/24")
		c.Spec.Replicas = &replicas
		e.Create(c)
		Eventually(e.Pods).WithArguments(idOf(c)).Should(HaveLen(int(replicas)))
		return c, release
	}

	It("starts the controller of its own role, and no other", func() {
		e.StopManager()
		logged := len(e.Log())
		e.StartManager()
		running("first", 1)
		Expect(e.Log()[logged:]).To(And(ContainSubstring(`"controller":"connector"`), Not(ContainSubstring(`"controller":"peerrelay"`))))
	})

	It("makes one short-lived, single-use key for each replica, reuses it, and revokes it if it goes unused", func() {
		c, _ := waiting("keys", 2)
		keys := e.Tailnet.Keys()
		Expect(keys).To(HaveLen(2))
		Expect(keys).To(HaveEach(And(HaveField("Reusable", false), HaveField("Preauthorized", true), HaveField("Ephemeral", false),
			HaveField("Expires", BeTemporally("<=", time.Now().Add(time.Hour))))))
		e.RestartManager()
		e.ExpectSilence()
		Expect(e.Tailnet.Keys()).To(ConsistOf(keys))
		e.Update(c, func() { c.Spec.Replicas = new(int32(1)) })
		Eventually(e.Tailnet.Keys).Should(HaveLen(1))
	})

	It("finds and revokes a key whose reply was lost, and no one else's", func() {
		foreign := e.Tailnet.NewKey("tag:k8s")
		inject(offline.Fault{Method: http.MethodPost, PathContains: "/keys", LoseReply: true, Times: 1})
		running("lost", 1)
		Expect(e.Tailnet.Keys()).To(HaveLen(1))
		device, err := e.Tailnet.Login(foreign, "foreign", key.NewMachine().Public())
		Expect(err).NotTo(HaveOccurred())
		e.Tailnet.DeleteDevice(device.ID)
	})

	It("replaces a key that expired before the Pod could use it", func() {
		c, release := waiting("expired", 1)
		e.Tailnet.ExpireKeys()
		release()
		e.ExpectReady(c)
	})

	It("says which tags the credentials do not own, without trying again and again", func() {
		c := newConnector("unowned", "10.40.0.0/24")
		c.Spec.Tags = []common.Tag{"tag:finance"}
		calls := len(env.TailnetWrites(e.Tailnet))
		e.Create(c)
		e.ExpectNotReady(c, "TagNotOwned", "tag:finance", "tagOwners")
		e.ExpectWarning(c, "TagNotOwned")
		Consistently(func() int { return len(env.TailnetWrites(e.Tailnet)) }).Should(BeNumerically("<=", calls+2))
		Expect(e.Pods(idOf(c))).To(BeEmpty())
		e.Update(c, func() { c.Spec.Tags = nil })
		e.ExpectReady(c)
	})

	It("retags its devices in place", func() {
		c := running("tags", 1)
		id, pods := e.Devices("tags")[0].ID, e.PodUIDs(idOf(c))
		e.Update(c, func() { c.Spec.Tags = []common.Tag{"tag:k8s-b", "tag:k8s-a"} })
		e.ExpectReady(c)
		Expect(e.Devices("tags")).To(HaveExactElements(And(HaveField("ID", id), HaveField("Tags", ConsistOf("tag:k8s-a", "tag:k8s-b")))))
		Expect(e.PodUIDs(idOf(c))).To(Equal(pods))
	})

	DescribeTable("gets a new device under the old name",
		func(harm func(c *connectorv1alpha1.Connector, id string)) {
			c := running("healed", 1)
			old := e.Devices("healed")[0].ID
			harm(c, old)
			Eventually(e.Devices).WithArguments("healed").Should(HaveExactElements(
				And(HaveField("ID", Not(Equal(old))), HaveField("Name", "healed-connector.example.ts.net"))))
			e.ExpectReady(c)
		},
		Entry("after it is deleted from the tailnet", func(_ *connectorv1alpha1.Connector, id string) { e.Tailnet.DeleteDevice(id) }),
		Entry("after it is logged out", func(_ *connectorv1alpha1.Connector, id string) { e.Tailnet.ExpireDevice(id) }),
	)

	slowRecoveries := func() {
		restart := func(d time.Duration) {
			e.Options.Fleet.RecoveryDelay = d
			e.RestartManager()
		}
		DeferCleanup(restart, e.Options.Fleet.RecoveryDelay)
		restart(time.Hour)
	}

	It("spaces out recoveries", func() {
		slowRecoveries()
		c := running("flapping", 1)
		e.Tailnet.DeleteDevice(e.Devices("flapping")[0].ID)
		Eventually(e.Devices).WithArguments("flapping").Should(HaveLen(1))
		e.ExpectReady(c)
		e.Tailnet.DeleteDevice(e.Devices("flapping")[0].ID)
		e.ExpectNotReady(c, "DeviceRecovering", "the next attempt")
		Consistently(e.Tailnet.Keys).Should(BeEmpty())
	})

	It("keeps a sound device whose Pod asked for a key only because it could not reach the control server", func() {
		c := running("sound", 1)
		id, state := e.Devices("sound")[0].ID, stateOf(c)
		release := e.Node.Hold("sound")
		Expect(e.Client.Delete(ctx, &e.Pods(idOf(c))[0])).To(Succeed())
		e.ExpectNotReady(c, "PodsPending")
		e.Update(state, func() { state.Data["reissue_authkey"] = []byte("x") })
		Eventually(e.Object(state)).Should(HaveField("Data", Not(HaveKey("reissue_authkey"))))
		release()
		e.ExpectReady(c)
		Expect(e.Devices("sound")).To(HaveExactElements(HaveField("ID", id)))
	})

	It("never deletes a device that a Pod merely names", func() {
		victim, err := e.Tailnet.Login(e.Tailnet.NewKey(), "laptop", key.NewMachine().Public())
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(e.Tailnet.DeleteDevice, victim.ID)
		c, _ := waiting("mistaken", 1)
		state := stateOf(c)
		machine, _ := key.NewMachine().MarshalText()
		e.Update(state, func() { state.Data = map[string][]byte{"_machinekey": machine, "device_id": []byte(victim.ID)} })
		Eventually(e.Object(state)).Should(HaveField("Data", BeEmpty()))
		e.Delete(c)
		Expect(e.Devices("laptop")).To(HaveLen(1))
	})

	Context("whose Pod logged in and died before it could say so", func() {
		logIn := func(c *connectorv1alpha1.Connector) {
			machine, state := key.NewMachine(), stateOf(c)
			text, _ := machine.MarshalText()
			e.Update(state, func() { state.Data = map[string][]byte{"_machinekey": text} })
			Expect(e.Tailnet.Login(e.Tailnet.NewKey("tag:k8s"), c.Name+"-connector", machine.Public())).Error().NotTo(HaveOccurred())
		}

		It("removes the device", func() {
			c, _ := waiting("unsaid", 1)
			logIn(c)
			e.Delete(c)
			Expect(e.Devices("unsaid")).To(BeEmpty())
		})

		It("has one device once the Pod is back", func() {
			c, release := waiting("back", 1)
			logIn(c)
			release()
			e.ExpectReady(c)
			Expect(e.Devices("back")).To(HaveExactElements(HaveField("Name", "back-connector.example.ts.net")))
		})

		It("keeps that device when the Pod had asked for a new key, which would wipe its state", func() {
			slowRecoveries()
			c := running("wiped", 1)
			release := e.Node.Hold("wiped")
			e.Tailnet.DeleteDevice(e.Devices("wiped")[0].ID)
			Eventually(e.Tailnet.Keys).Should(HaveLen(1))
			e.ExpectSilence()
			state := stateOf(c)
			e.StopManager()
			logIn(c)
			e.Update(state, func() { state.Data["reissue_authkey"] = []byte("x") })
			e.Delete(&corev1.Secret{ObjectMeta: local(idOf(c).ConfigName(0))})
			e.StartManager()
			device := e.Devices("wiped")[0]
			Eventually(e.Object(state)).Should(HaveField("Data", Not(HaveKey("reissue_authkey"))))
			release()
			e.ExpectReady(c)
			Expect(e.Devices("wiped")).To(HaveExactElements(HaveField("ID", device.ID)))
		})
	})

	It("cleans up when its ledger was lost and its finalizer was taken off", func() {
		c := running("forced", 2)
		e.StopManager()
		e.Delete(&corev1.ConfigMap{ObjectMeta: local(idOf(c).LedgerName())})
		Expect(e.Client.Delete(ctx, c)).To(Succeed())
		e.Update(c, func() { c.Finalizers = nil })
		e.StartManager()
		Eventually(e.Children).WithArguments("forced").Should(BeEmpty())
	})

	It("stays Ready and takes route edits while the API is down, and waits for it to be deleted", func() {
		c := running("outage", 1)
		inject(offline.Fault{Status: http.StatusBadGateway})
		e.Update(c, func() { c.Spec.SubnetRouter.AdvertiseRoutes[0] = "10.41.0.0/24" })
		e.ExpectReady(c)
		Expect(c.Status.SubnetRoutes).To(Equal("10.41.0.0/24"))
		Expect(e.Client.Delete(ctx, c)).To(Succeed())
		e.ExpectNotReady(c, "TailnetUnavailable", "cannot read a device")
		e.Tailnet.DeleteDevice(e.Devices("outage")[0].ID)
		e.Tailnet.ClearFaults()
		e.Delete(c)
	})

	It("repairs drift in its children", func() {
		c := running("drift", 1)
		id, children := idOf(c), e.Children("drift")
		role, set := &rbacv1.Role{ObjectMeta: local(id.Name())}, &appsv1.StatefulSet{ObjectMeta: local(id.ReplicaName(0))}
		e.Get(role)
		rules := role.Rules
		Expect(rules).To(HaveEach(HaveField("ResourceNames", ConsistOf(id.StateName(0)))))
		e.Update(role, func() { role.Rules[0].ResourceNames = nil })
		Eventually(e.Object(role)).Should(HaveField("Rules", rules))
		e.Update(set, func() { set.Spec.Template.Spec.Containers[0].Image = "other" })
		Eventually(e.Object(set)).Should(HaveField("Spec.Template.Spec.Containers", HaveEach(HaveField("Image", "tailscale:test"))))
		for _, child := range []client.Object{
			&rbacv1.RoleBinding{ObjectMeta: local(id.Name())}, &corev1.ServiceAccount{ObjectMeta: local(id.Name())},
			&corev1.Secret{ObjectMeta: local(id.ConfigName(0))}, &corev1.ConfigMap{ObjectMeta: local(id.LedgerName())}, set,
		} {
			Expect(e.Client.Delete(ctx, child)).To(Succeed())
		}
		Eventually(e.Children).WithArguments("drift").Should(ConsistOf(children))
		e.ExpectReady(c)
	})

	Describe("with a ProxyClass", func() {
		var (
			class *configv1alpha1.ProxyClass
			pod   *configv1alpha1.Pod
			c     *connectorv1alpha1.Connector
		)
		BeforeEach(func() {
			class = &configv1alpha1.ProxyClass{ObjectMeta: metav1.ObjectMeta{Name: "class"}}
			pod = &class.Spec.StatefulSet.Pod
			c = newConnector("classy", "10.40.0.0/24")
			c.Spec.ProxyClass, c.Spec.Replicas = "class", new(int32(2))
		})

		It("waits while it is missing, then takes its settings and keeps the safe defaults", func() {
			e.Create(c)
			e.ExpectNotReady(c, "ProxyClassMissing", `"class"`)
			Expect(e.Children("classy")).To(BeEmpty())
			pod.Labels, pod.NodeSelector = map[string]string{"team": "net"}, map[string]string{"disk": "ssd"}
			pod.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1234))}
			pod.TailscaleContainer = configv1alpha1.Container{
				Image: "mirror/tailscale", Env: []configv1alpha1.EnvVar{{Name: "TS_DEBUG_MTU", Value: "1400"}},
				Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"memory": resource.MustParse("1024Mi")}},
			}
			e.Create(class)
			e.ExpectReady(c)
			got := e.Pods(idOf(c))[0]
			Expect(got.Labels).To(HaveKeyWithValue("team", "net"))
			Expect(got.Spec.NodeSelector).To(Equal(map[string]string{"disk": "ssd"}))
			Expect(got.Spec.SecurityContext).To(And(HaveField("RunAsUser", new(int64(1234))), HaveField("RunAsNonRoot", new(true))))
			Expect(got.Spec.TopologySpreadConstraints).To(ContainElement(HaveField("TopologyKey", corev1.LabelHostname)))
			Expect(got.Spec.Containers[0].Image).To(Equal("mirror/tailscale"))
			Expect(got.Spec.Containers[0].Resources.Limits.Memory().String()).To(Equal("1Gi"))
			Expect(got.Spec.Containers[0].Env).To(ContainElements(
				corev1.EnvVar{Name: "TS_DEBUG_MTU", Value: "1400"}, corev1.EnvVar{Name: "TS_NO_LOGS_NO_SUPPORT", Value: "true"}))
			e.ExpectSilence()
		})

		It("restarts one replica at a time, and only after the last is ready", func() {
			e.Create(class, c)
			e.ExpectReady(c)
			old := e.PodUIDs(idOf(c))
			release := e.Node.Hold("classy")
			e.Update(class, func() { pod.Annotations = map[string]string{"new": "yes"} })
			Eventually(e.PodUIDs).WithArguments(idOf(c)).Should(And(HaveLen(2), Not(Equal(old))))
			Consistently(e.PodUIDs).WithArguments(idOf(c)).WithTimeout(4 * time.Second).Should(ContainElement(BeElementOf(old)))
			release()
			Eventually(e.Pods).WithArguments(idOf(c)).Should(And(HaveLen(2), HaveEach(HaveField("Annotations", HaveKey("new")))))
			e.ExpectReady(c)
		})

		It("leaves its Pods alone while the class is invalid, or asks for what the namespace forbids", func() {
			e.Create(class, c)
			e.ExpectReady(c)
			pods := e.PodUIDs(idOf(c))
			e.WithoutWebhooks(func() { e.Update(class, func() { pod.Labels = map[string]string{fleetid.LabelFleet: "x"} }) })
			e.ExpectNotReady(c, "ProxyClassInvalid", "spec.statefulSet.pod.labels[tailspan.dev/fleet]")
			e.Update(class, func() {
				pod.Labels, pod.TailscaleContainer.SecurityContext = nil, &corev1.SecurityContext{AllowPrivilegeEscalation: new(true)}
			})
			e.ExpectNotReady(c, "PodRejected", "violates PodSecurity")
			Expect(e.PodUIDs(idOf(c))).To(Equal(pods))
			Expect(c.Status.ReadyReplicas).To(BeEquivalentTo(2))
		})
	})
})
