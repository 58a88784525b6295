//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
	tsapi "tailscale.com/client/tailscale/v2"

	"github.com/tailspan/tailspan/test/bed"
	"github.com/tailspan/tailspan/test/bed/echo"
)

var webPage = echo.Page("web")

// fromYAML fills obj from YAML, as a user would write it, and returns it.
func fromYAML[T client.Object](obj T, format string, args ...any) T {
	GinkgoHelper()
	Expect(yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), obj)).To(Succeed())
	return obj
}

// create creates obj, and deletes it when the spec ends.
func create[T client.Object](ctx context.Context, obj T) T {
	GinkgoHelper()
	Expect(cluster.Client.Create(ctx, obj)).To(Succeed())
	DeferCleanup(func(ctx context.Context) { remove(ctx, obj) })
	return obj
}

// remove deletes obj and waits until it is gone.
func remove(ctx context.Context, obj client.Object) {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(cluster.Client.Delete(ctx, obj))).To(Succeed())
	Eventually(ctx, refresh).WithArguments(obj).Should(MatchError(ContainSubstring("not found")), "%s is not deleted", obj.GetName())
}

// patch merges a YAML patch into obj; null removes a field.
func patch(ctx context.Context, obj client.Object, format string, args ...any) {
	GinkgoHelper()
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	Expect(err).NotTo(HaveOccurred())
	Expect(cluster.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, body))).To(Succeed())
}

func refresh(ctx context.Context, obj client.Object) error {
	return cluster.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
}

// conditionOf refreshes obj and returns one of its conditions, or nil.
func conditionOf(ctx context.Context, obj client.Object, conditionType string) (*metav1.Condition, error) {
	if err := refresh(ctx, obj); err != nil {
		return nil, err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, err
	}
	rawStatus, _, err := unstructured.NestedMap(fields, "status")
	if err != nil {
		return nil, err
	}
	var status struct {
		Conditions []metav1.Condition `json:"conditions"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(rawStatus, &status)
	return meta.FindStatusCondition(status.Conditions, conditionType), err
}

// expectCondition waits for a condition of the current generation, and leaves obj as it then was.
func expectCondition(ctx context.Context, obj client.Object, conditionType string, status metav1.ConditionStatus) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		condition, err := conditionOf(ctx, obj, conditionType)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(condition).NotTo(BeNil(), "%s has no %s condition", obj.GetName(), conditionType)
		g.Expect(condition.Status).To(Equal(status), "%s of %s: %s: %s", conditionType, obj.GetName(), condition.Reason, condition.Message)
		g.Expect(condition.ObservedGeneration).To(Equal(obj.GetGeneration()))
	}).Should(Succeed())
}

func expectReady(ctx context.Context, obj client.Object) {
	GinkgoHelper()
	expectCondition(ctx, obj, "Ready", metav1.ConditionTrue)
}

// expectPage waits until the host gets web's page from the URL.
func expectPage(ctx context.Context, from *bed.Host, url string) {
	GinkgoHelper()
	Eventually(ctx, from.Get).WithArguments(url).Should(Equal(webPage))
}

// expectClosed waits until the host cannot fetch the URL, and then tries once more.
func expectClosed(ctx context.Context, from *bed.Host, url string) {
	GinkgoHelper()
	Eventually(ctx, func() error {
		_, err := from.Get(ctx, url)
		return err
	}).MustPassRepeatedly(2).Should(HaveOccurred(), "%s still answers", url)
}

// expectDevice waits for the device that has this MagicDNS label.
func expectDevice(ctx context.Context, hostname string) (device *tsapi.Device) {
	GinkgoHelper()
	Eventually(ctx, func() (err error) {
		device, err = tailnet.Device(ctx, hostname)
		return err
	}).Should(Succeed())
	return device
}

// added lists the objects, devices and keys that have appeared since the spec began.
func added(ctx context.Context) ([]string, error) {
	return cluster.AddedSince(ctx, baseline)
}

func expectNothingLeft(ctx context.Context) {
	GinkgoHelper()
	Eventually(ctx, added).Should(BeEmpty(), "left behind")
}

func podsOf(ctx context.Context, labels client.MatchingLabels) []corev1.Pod {
	GinkgoHelper()
	pods, err := cluster.Pods(ctx, labels)
	Expect(err).NotTo(HaveOccurred())
	Expect(pods).NotTo(BeEmpty(), "no Pod has %v", labels)
	return pods
}

// containersOf returns the IDs of the Pods' containers, which any restart changes.
func containersOf(ctx context.Context, labels client.MatchingLabels) []string {
	GinkgoHelper()
	var ids []string
	for _, pod := range podsOf(ctx, labels) {
		for _, status := range pod.Status.ContainerStatuses {
			Expect(status.State.Running).NotTo(BeNil(), "%s is not running", pod.Name)
			ids = append(ids, status.ContainerID)
		}
	}
	Expect(ids).NotTo(BeEmpty())
	return ids
}

// serveEcho runs an echo server with web's page on one of the host's addresses, until the spec ends.
func serveEcho(ctx context.Context, on *bed.Host, ip string) {
	GinkgoHelper()
	stop, err := echo.Start(ctx, on, ip, "web")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(stop)
}

// expectEchoOn shows that an open connection to an echo server still works.
func expectEchoOn(conn net.Conn) {
	GinkgoHelper()
	Expect(conn.SetDeadline(time.Now().Add(30 * time.Second))).To(Succeed())
	Expect(bed.EchoOn(conn)).To(Succeed())
}
