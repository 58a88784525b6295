package config_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
)

var _ = Describe("A ProxyClass", func() {
	withPod := func(pod string) *configv1alpha1.ProxyClass {
		class := &configv1alpha1.ProxyClass{ObjectMeta: metav1.ObjectMeta{Name: "class"}}
		Expect(yaml.UnmarshalStrict([]byte(pod), &class.Spec.StatefulSet.Pod)).To(Succeed())
		return class
	}

	DescribeTable("is rejected with the field and the fix",
		func(pod string, texts ...string) { e.ExpectRejected(withPod(pod), texts...) },
		Entry(nil, `labels: {"a b": c}`, "spec.statefulSet.pod.labels"),
		Entry(nil, `annotations: {tailspan.dev/template: x}`, "pod.annotations[tailspan.dev/template]", "use another"),
		Entry(nil, `dnsPolicy: None`, "pod.dnsConfig.nameservers", "add a nameserver"),
		Entry(nil, `tolerations: [{operator: Exists, value: x}]`, "pod.tolerations[0].value", "use the operator Equal"),
		Entry(nil, `topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: DoNotSchedule, maxSkew: 0}]`, "[0].maxSkew", "1 or more"),
		Entry(nil, `tailscaleContainer: {env: [{name: TS_AUTHKEY}, {name: A}, {name: A}, {name: "1 x"}]}`,
			"env[0].name", "remove the variable", "env[2].name", "is set twice", "env[3].name"),
		Entry(nil, `tailscaleContainer: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}`, "resources.requests[cpu]", "above the limit of 1"),
		Entry(nil, `tailscaleInitContainer: {image: "a b"}`, "tailscaleInitContainer.image", "white space"),
	)

	It("says in its status whether it is valid", func() {
		class := withPod(`nodeSelector: {"a b": c}`)
		e.WithoutWebhooks(func() { e.Create(class) })
		e.ExpectNotReady(class, "InvalidSpec", "spec.statefulSet.pod.nodeSelector")
		e.Update(class, func() { class.Spec.StatefulSet.Pod.NodeSelector = map[string]string{"a": "c"} })
		e.ExpectReady(class)
	})
})
