package peerrelay_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// elasticIPs is the spec field with an Elastic IP and a subnet for each letter.
func elasticIPs(letters string) string {
	entries := make([]string, len(letters))
	for i, letter := range strings.Split(letters, "") {
		entries[i] = "{allocationID: eipalloc-" + letter + ", subnetID: subnet-" + letter + "}"
	}
	return "aws: {elasticIPs: [" + strings.Join(entries, ", ") + "]}"
}

// withoutCEL runs fn while the CRD lacks its rules about Elastic IPs, as an older one might.
func withoutCEL(fn func()) {
	GinkgoHelper()
	crd := &unstructured.Unstructured{}
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	crd.SetName("peerrelays.peerrelay.tailspan.dev")
	e.Get(crd)
	original := crd.DeepCopy().Object["spec"]
	probe := func() error {
		return e.Client.Create(context.Background(), newRelay("probe", "replicas: 3, "+elasticIPs("zz")), client.DryRunAll)
	}
	e.Update(crd, func() {
		versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
		version, _ := versions[0].(map[string]any)
		spec := []string{"schema", "openAPIV3Schema", "properties", "spec"}
		unstructured.RemoveNestedField(version, append(spec, "x-kubernetes-validations")...)
		unstructured.RemoveNestedField(version, append(spec, "properties", "aws", "properties", "elasticIPs", "x-kubernetes-validations")...)
		Expect(unstructured.SetNestedSlice(crd.Object, versions, "spec", "versions")).To(Succeed())
	})
	defer func() {
		e.Update(crd, func() { crd.Object["spec"] = original })
		Eventually(probe).ShouldNot(Succeed())
	}()
	Eventually(probe).Should(Succeed())
	fn()
}

var _ = Describe("A PeerRelay with Elastic IPs", func() {
	It("gives replica N entry N, over the same annotations, and pins only the replica that has a zone", func() {
		r := running("aws",
			"replicas: 2, service: {annotations: {"+aws+"eip-allocations: eipalloc-x, "+aws+"subnets: subnet-x}}, "+elasticIPs("abc"))
		for i, letter := range []string{"a", "b"} {
			Expect(serviceOf(r, i).Annotations).To(And(
				HaveKeyWithValue(aws+"eip-allocations", "eipalloc-"+letter), HaveKeyWithValue(aws+"subnets", "subnet-"+letter)))
		}
		first := e.PodUIDs(idOf(r))[0]
		e.Update(r, func() { r.Spec.AWS.ElasticIPs[1].Zone = "eu-west-1b" })
		Eventually(e.Pods).WithArguments(idOf(r)).Should(HaveExactElements(
			And(HaveField("UID", first), HaveField("Spec.NodeSelector", BeEmpty())),
			HaveField("Spec.NodeSelector", map[string]string{corev1.LabelTopologyZone: "eu-west-1b"})))
		e.ExpectReady(r)
	})

	It("replaces the load balancer of a replica whose entry changes, and none for drift", func() {
		r := running("moved", "replicas: 2, "+elasticIPs("ab"))
		pods, kept := e.PodUIDs(idOf(r)), serviceOf(r, 0)
		uid := kept.UID
		for _, key := range []string{aws + "eip-allocations", "tailspan.dev/load-balancer-address"} {
			value := kept.Annotations[key]
			e.Update(kept, func() { delete(kept.Annotations, key) })
			Eventually(e.Object(kept)).Should(HaveField("Annotations", HaveKeyWithValue(key, value)))
		}

		for _, edit := range []func(){
			func() { r.Spec.AWS.ElasticIPs[1].AllocationID = "eipalloc-c" },
			func() { r.Spec.AWS.ElasticIPs[1].SubnetID = "subnet-c" },
		} {
			old := serviceOf(r, 1).UID
			e.Update(r, edit)
			e.ExpectNotReady(r, "EndpointsPending", "1 of 2")
			Eventually(serviceOf).WithArguments(r, 1).ShouldNot(HaveField("UID", old))
			assign(r, 1, "198.51.100.3")
			e.ExpectReady(r)
		}
		Expect(serviceOf(r, 1).Annotations).To(And(
			HaveKeyWithValue(aws+"eip-allocations", "eipalloc-c"), HaveKeyWithValue(aws+"subnets", "subnet-c")))
		Expect(serviceOf(r, 0).UID).To(Equal(uid))
		Expect(e.PodUIDs(idOf(r))).To(Equal(pods))

		e.Update(r, func() { r.Spec.AWS = nil })
		Eventually(serviceOf).WithArguments(r, 0).ShouldNot(HaveField("UID", uid))
	})

	It("touches nothing that runs when too few of them, or one twice, get past admission", func() {
		r := running("broken", "replicas: 2, "+elasticIPs("ab"))
		pods, children, service := e.PodUIDs(idOf(r)), e.Children("broken"), serviceOf(r, 1)
		e.WithoutWebhooks(func() {
			withoutCEL(func() {
				e.Update(r, func() { r.Spec.Replicas = new(int32(3)) })
				e.ExpectNotReady(r, "AWSConfigInvalid", "spec.aws.elasticIPs", "one entry for each replica")
				e.Update(r, func() { r.Spec = newRelay("", "replicas: 2, port: 3478, "+elasticIPs("aa")).Spec })
				e.ExpectNotReady(r, "AWSConfigInvalid", "spec.aws.elasticIPs[1].allocationID", "is used twice")
			})
		})
		e.ExpectWarning(r, "AWSConfigInvalid")
		Expect(endpointsOf(r)).To(HaveExactElements("0 198.51.100.1 41641", "1 198.51.100.2 41641"))
		Expect(e.PodUIDs(idOf(r))).To(Equal(pods))
		Expect(e.Children("broken")).To(ConsistOf(children))
		Expect(serviceOf(r, 1).ResourceVersion).To(Equal(service.ResourceVersion))

		e.Delete(r)
		Expect(e.Devices("broken")).To(BeEmpty())
	})

	It("leaves an Elastic IP to the relay that had it first", func() {
		holder := running("holder", elasticIPs("a"))
		late := newRelay("late", elasticIPs("a"))
		e.ExpectRejected(late, "spec.aws.elasticIPs[0].allocationID", "is used by PeerRelay holder")
		e.WithoutWebhooks(func() { e.Create(late) })
		e.ExpectNotReady(late, "AWSConfigInvalid", "is used by PeerRelay holder")
		Expect(e.Children("late")).To(BeEmpty())
		e.ExpectReady(holder)

		e.Delete(holder)
		Expect(serviceOf(late, 0).Annotations).To(HaveKeyWithValue(aws+"eip-allocations", "eipalloc-a"))
	})
})
