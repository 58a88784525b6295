package restore_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/test/env"
	"github.com/tailspan/tailspan/test/offline"
)

func withSuffix(backup env.Backup, suffix string) env.Backup {
	return slices.DeleteFunc(slices.Clone(backup), func(o *unstructured.Unstructured) bool { return !strings.HasSuffix(o.GetName(), suffix) })
}

var _ = Describe("In the same cluster", Ordered, func() {
	var (
		c *cluster
		s *estate
	)
	BeforeAll(func() {
		c = startCluster()
		s = c.build()
	})
	// goMissing deletes objects where no manager sees it.
	goMissing := func(objects env.Backup) {
		GinkgoHelper()
		c.StopManager()
		c.Discard(objects)
		c.StartManager()
	}

	DescribeTable("a restore keeps every identity",
		func(parts func() []env.Backup) {
			s.lose(c)
			c.StartManager()
			for _, part := range parts() {
				c.Restore(part)
				s.expectUntouched()
			}
			s.expectBack(c)
		},
		Entry("with the namespace first, and Services before their pools", func() []env.Backup {
			return []env.Backup{slices.Concat(s.config, s.records), s.objects.Only("Service", "Gateway", "EgressTarget"), s.objects}
		}),
		Entry("with the objects first, and the ledgers before the states and the tables", func() []env.Backup {
			return []env.Backup{slices.Concat(s.config, s.objects), withSuffix(s.records, "-ledger"), s.records.Only("Secret"), s.records}
		}),
		Entry("with the states first, pools before their Services, and the Tailnet and classes last", func() []env.Backup {
			return []env.Backup{
				slices.Concat(s.records.Only("Secret"), s.objects.Only("IngressPool", "EgressPool", "Connector")), s.records,
				s.objects.Without("ProxyClass", "GatewayClass"), s.config, s.objects,
			}
		}),
	)

	It("stops serving what is missing, shows it, and gives nobody else its name, address or port", func() {
		missing := s.named("router", "own", "vip", "z3", "db2")
		goMissing(missing)
		for object, held := range map[string]string{
			"connector/router": "router-connector.example.ts.net", "service/own": "own.example.ts.net", "service/vip": "vip.example.ts.net",
			"service/z3": "z3.shop.internal", "egresstarget/db2": "out",
		} {
			Eventually(c.statusOf(object)).Should(And(ContainSubstring("ObjectMissing"), ContainSubstring(held)))
		}
		Eventually(c.pods).Should(HaveLen(4))
		Expect(c.served()).NotTo(ContainElement(MatchRegexp("/(vip|z3|db2) ")))

		latecomer, rival := exposed("z6", "zone"), exposed("rival", "")
		rival.Annotations[annotation.Hostname] = "own"
		c.Create(latecomer, rival)
		Eventually(c.Condition(latecomer, annotation.ConditionIngressConfigured)).Should(env.BeFalseCondition("RangeFull"))
		Eventually(c.Condition(rival, annotation.ConditionProxyReady)).Should(env.BeFalseCondition("NameInUse", "shop/own"))
		c.Delete(latecomer)
		c.Delete(rival)
		c.ExpectSilence()
		s.expectUntouched()

		c.Restore(missing)
		s.expectBack(c)
	})

	It("keeps a Tailscale Service while its pool does not allow the namespace", func() {
		pool := env.FromYAML(&ingressv1alpha1.IngressPool{}, "", "vips", "{}")
		c.Update(pool, func() {
			pool.Spec.AllowedNamespaces = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "typo"}}
		})
		Eventually(c.statusOf("service/vip")).Should(ContainSubstring("NamespaceNotAllowed"))
		Expect(c.served()).NotTo(ContainElement(MatchRegexp("/shop/.* svc:")))
		s.expectUntouched()
		c.Update(pool, func() { pool.Spec.AllowedNamespaces = nil })
		s.expectBack(c)
	})

	It("keeps the Tailscale Service of a Gateway whose class is deleted", func() {
		class := s.objects.Only("GatewayClass")
		c.Discard(class)
		Eventually(c.served).ShouldNot(ContainElement(ContainSubstring("/door ")))
		s.expectUntouched()
		c.Restore(class)
		s.expectBack(c)
	})

	It("keeps a Tailscale Service when the table is lost and the Services cannot be listed", func() {
		c.StopManager()
		c.Discard(slices.DeleteFunc(withSuffix(s.records, "-routes"), func(obj *unstructured.Unstructured) bool {
			return !strings.Contains(obj.GetName(), "vips")
		}))
		s.tailnet.Inject(offline.Fault{Method: http.MethodGet, PathContains: "vip-services", Status: http.StatusBadRequest, Times: 2})
		c.StartManager()
		s.expectUntouched()
		s.tailnet.ClearFaults()
		s.expectBack(c)
	})

	It("gives a backup that was taken long after its objects went missing a new grace period", func() {
		missing := s.named("own", "vip")
		goMissing(missing)
		for _, object := range []string{"service/own", "service/vip"} {
			Eventually(c.statusOf(object)).Should(ContainSubstring("ObjectMissing"))
		}
		c.StopManager()
		// They are changed in place, as by a snapshot of etcd, so their creation time is no help.
		aged := strings.NewReplacer(`"missing":"2`, `"missing":"1`)
		for _, child := range c.AllChildren() {
			if cm, ok := child.(*corev1.ConfigMap); ok {
				c.Update(cm, func() {
					for key, text := range cm.Data {
						cm.Data[key] = regexp.MustCompile(`"reserved":\{"since":\d+`).ReplaceAllString(aged.Replace(text), `"reserved":{"since":1`)
						Expect(json.Valid([]byte(cm.Data[key]))).To(BeTrue())
					}
				})
			}
		}
		c.StartManager()
		Expect(c.statusOf("service/own")()).To(ContainSubstring("missing since 1"))
		Expect(c.statusOf("service/vip")()).To(ContainSubstring("missing since 1970"))
		s.expectUntouched()
		c.Restore(missing)
		s.expectBack(c)
	})

	It("cleans up at once after a deletion that it sees, also of an invalid object, and across its own restart", func() {
		svc := exposed("brief", "")
		c.Create(svc)
		Eventually(c.Condition(svc, annotation.ConditionProxyReady)).Should(env.BeTrueCondition())
		c.WithoutWebhooks(func() { c.Update(svc, func() { svc.Annotations[annotation.Tags] = "no tag" }) })
		c.RestartManager()
		c.ExpectSilence()
		s.tailnet.Inject(offline.Fault{Method: http.MethodDelete, PathContains: "/device/", Status: http.StatusServiceUnavailable})
		c.Delete(svc)
		Eventually(deletions).WithArguments(s.tailnet).Should(BeNumerically(">", s.deletions))
		c.StopManager()
		s.tailnet.ClearFaults()
		c.StartManager()
		Eventually(c.Children).WithArguments("brief").Should(BeEmpty())
		Expect(onTailnet(s.tailnet)).To(Equal(s.identities))

		// An object that goes before the new manager has read it is only missing.
		c.ExpectSilence()
		c.remove(s.named("door", "z1"))
		Eventually(onTailnet).WithArguments(s.tailnet).ShouldNot(ContainElement(ContainSubstring("door")))
		Eventually(c.statusOf("service/z1")).Should(BeEmpty())
	})

	It("keeps a device whose Service has no class while the manager lacks --default-load-balancer", func() {
		c.Options.DefaultLoadBalancer = true
		c.RestartManager()
		classless := env.FromYAML(&corev1.Service{}, namespace, "classless", "spec: {type: LoadBalancer, ports: [{port: 80}]}")
		c.Create(classless)
		Eventually(c.Condition(classless, annotation.ConditionProxyReady)).Should(env.BeTrueCondition())
		devices := c.Devices("shop-classless")
		Expect(devices).To(HaveLen(1))
		c.Options.DefaultLoadBalancer = false
		c.RestartManager()
		Eventually(c.pods).ShouldNot(ContainElement(ContainSubstring("classless")))
		Consistently(c.Devices, notice).WithArguments("shop-classless").Should(ConsistOf(HaveField("ID", devices[0].ID)))
		c.Options.DefaultLoadBalancer = true
		c.RestartManager()
		Eventually(c.Condition(classless, annotation.ConditionProxyReady)).Should(env.BeTrueCondition())
		c.Delete(classless)
		Eventually(c.Devices).WithArguments("shop-classless").Should(BeEmpty())
	})

	It("removes what stays missing, by a clock that a restart does not set back", func() {
		goMissing(s.named("own", "vip", "z2"))
		since := map[string]string{}
		for _, object := range []string{"service/own", "service/vip", "service/z2"} {
			Eventually(c.statusOf(object)).Should(ContainSubstring("ObjectMissing"))
			_, since[object], _ = strings.Cut(c.statusOf(object)(), "missing since")
		}
		Consistently(c.Devices, 2*time.Second).WithArguments("own").Should(HaveLen(1))
		c.RestartManager()
		c.ExpectSilence()
		for object, text := range since {
			Expect(c.statusOf(object)()).To(HaveSuffix(text))
		}

		c.restartWith(6 * time.Second)
		Eventually(c.plugin).WithArguments("status").ShouldNot(ContainSubstring("ObjectMissing"))
		Eventually(onTailnet).WithArguments(s.tailnet).ShouldNot(ContainElement(MatchRegexp(`device own\.|svc:vip`)))
		Eventually(c.Children).WithArguments("own").Should(BeEmpty())
		c.restartWith(time.Hour)
	})

	It("removes what is missing at once when its Tailnet is evicted, as by an uninstall", func() {
		goMissing(s.named("router", "zone"))
		Eventually(c.statusOf("ingresspool/zone")).Should(ContainSubstring("ObjectMissing"))
		Eventually(c.statusOf("service/z5")).Should(ContainSubstring("PoolMissing"))
		tailnet := env.FromYAML(&configv1alpha1.Tailnet{}, "", "default", "{}")
		c.Update(tailnet, func() { metav1.SetMetaDataAnnotation(&tailnet.ObjectMeta, "tailspan.dev/evict", "true") })
		c.remove(s.named("vips", "out", "kube"))
		Eventually(onTailnet).WithArguments(s.tailnet).Should(ConsistOf(HavePrefix("device peer.")))
		c.ExpectNoFleets()
	})
})
