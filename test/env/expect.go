package env

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/test/offline"
)

// Create creates objects, and has them deleted when the spec ends.
func (e *Env) Create(objects ...client.Object) {
	GinkgoHelper()
	for _, obj := range objects {
		Expect(e.Client.Create(context.Background(), obj)).To(Succeed())
		// envtest never finishes deleting a namespace.
		if _, isNamespace := obj.(*corev1.Namespace); !isNamespace {
			DeferCleanup(e.Delete, obj)
		}
	}
}

// NewNamespace creates a namespace with a name of its own.
func (e *Env) NewNamespace(labels map[string]string) string {
	GinkgoHelper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "t", Labels: labels}}
	e.Create(namespace)
	return namespace.Name
}

// Give creates a TenantPolicy for one namespace, and returns it once the manager has seen it.
func (e *Env) Give(namespace, fields string) *configv1alpha1.TenantPolicy {
	GinkgoHelper()
	policy := FromYAML(&configv1alpha1.TenantPolicy{}, "", namespace,
		"spec: {namespaces: {matchLabels: {kubernetes.io/metadata.name: %s}}, %s}", namespace, fields)
	e.Create(policy)
	Eventually(e.Condition(policy, common.ConditionAccepted)).Should(BeTrueCondition())
	return policy
}

// Delete deletes an object, if it exists, and waits until it is gone.
func (e *Env) Delete(obj client.Object) {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(e.Client.Delete(context.Background(), obj))).To(Succeed())
	Eventually(func() error { return e.read(obj) }).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

// read replaces obj whole: decoding into it would keep the fields that have since been removed.
func (e *Env) read(obj client.Object) error {
	fresh, _ := reflect.TypeAssert[client.Object](reflect.New(reflect.TypeOf(obj).Elem()))
	fresh.GetObjectKind().SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
	err := e.Client.Get(context.Background(), client.ObjectKeyFromObject(obj), fresh)
	if err == nil {
		reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(fresh).Elem())
	}
	return err
}

// Get reads obj afresh.
func (e *Env) Get(obj client.Object) {
	GinkgoHelper()
	Expect(e.read(obj)).To(Succeed())
}

// Object returns a function for Eventually that reads obj afresh and returns it.
func (e *Env) Object(obj client.Object) func() (client.Object, error) {
	return func() (client.Object, error) { return obj, e.read(obj) }
}

// TryUpdate reads obj, calls change and writes the result.
func (e *Env) TryUpdate(obj client.Object, change func()) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := e.read(obj); err != nil {
			return err
		}
		before, _ := obj.DeepCopyObject().(client.Object)
		change()
		return e.Client.Patch(context.Background(), obj, client.MergeFrom(before))
	})
}

// Update is TryUpdate for a change that must be accepted.
func (e *Env) Update(obj client.Object, change func()) {
	GinkgoHelper()
	Expect(e.TryUpdate(obj, change)).To(Succeed())
}

// Condition returns a function for Eventually that reads obj and returns one of its conditions. It returns a zero
// one if there is none for obj's present generation.
func (e *Env) Condition(obj client.Object, conditionType string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		if err := e.read(obj); err != nil {
			return metav1.Condition{}, err
		}
		conditions, _ := reflect.TypeAssert[[]metav1.Condition](reflect.ValueOf(obj).Elem().FieldByName("Status").FieldByName("Conditions"))
		if c := meta.FindStatusCondition(conditions, conditionType); c != nil && c.ObservedGeneration == obj.GetGeneration() {
			return *c, nil
		}
		return metav1.Condition{}, nil
	}
}

// BeTrueCondition matches a condition that is true.
func BeTrueCondition() OmegaMatcher {
	return WithTransform(describe, HavePrefix("True "))
}

// BeFalseCondition matches a condition that is false for a reason, with each of the texts in its message.
func BeFalseCondition(reason string, texts ...string) OmegaMatcher {
	matchers := append(make([]OmegaMatcher, 0, 1+len(texts)), HavePrefix("False %s: ", reason))
	for _, text := range texts {
		matchers = append(matchers, ContainSubstring("%s", text))
	}
	return WithTransform(describe, And(matchers...))
}

func describe(c metav1.Condition) string {
	return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
}

// ExpectReady waits until obj's present generation is Ready.
func (e *Env) ExpectReady(obj client.Object) {
	GinkgoHelper()
	Eventually(e.Condition(obj, common.ConditionReady)).Should(BeTrueCondition())
}

// ExpectNotReady waits until obj is not Ready for a reason, with each of the texts in the message.
func (e *Env) ExpectNotReady(obj client.Object, reason string, texts ...string) {
	GinkgoHelper()
	Eventually(e.Condition(obj, common.ConditionReady)).Should(BeFalseCondition(reason, texts...))
}

// ExpectWarning waits for a warning Event on obj.
func (e *Env) ExpectWarning(obj client.Object, reason string) {
	GinkgoHelper()
	Eventually(func() ([]corev1.Event, error) {
		var list corev1.EventList
		err := e.Client.List(context.Background(), &list, client.MatchingFields{"involvedObject.uid": string(obj.GetUID()), "type": "Warning"})
		return list.Items, err
	}).Should(ContainElement(HaveField("Reason", reason)))
}

// AllChildren returns the children of every fleet.
func (e *Env) AllChildren() (children []client.Object) {
	GinkgoHelper()
	for _, list := range []client.ObjectList{
		&appsv1.StatefulSetList{}, &corev1.PodList{}, &corev1.SecretList{}, &corev1.ConfigMapList{}, &corev1.ServiceList{},
		&corev1.ServiceAccountList{}, &rbacv1.RoleList{}, &rbacv1.RoleBindingList{}, &policyv1.PodDisruptionBudgetList{},
		&networkingv1.NetworkPolicyList{},
	} {
		Expect(e.Client.List(context.Background(), list, client.InNamespace(Namespace), client.HasLabels{fleetid.LabelFleet})).To(Succeed())
		Expect(meta.EachListItem(list, func(item runtime.Object) error {
			child, _ := item.(client.Object)
			children = append(children, child)
			return nil
		})).To(Succeed())
	}
	return children
}

// Children returns "Kind/name" for each child of the fleets of the parents with the given name.
func (e *Env) Children(parent string) (children []string) {
	GinkgoHelper()
	for _, child := range e.AllChildren() {
		if child.GetAnnotations()[fleetid.LabelParentName] == parent {
			children = append(children, reflect.TypeOf(child).Elem().Name()+"/"+child.GetName())
		}
	}
	return children
}

// Pods returns the Pods of a fleet, in the order of their names.
func (e *Env) Pods(id fleetid.ID) []corev1.Pod {
	GinkgoHelper()
	var list corev1.PodList
	Expect(e.Client.List(context.Background(), &list, client.InNamespace(Namespace), client.MatchingLabels(id.Selector()))).To(Succeed())
	return list.Items
}

// PodUIDs returns the UIDs of a fleet's Pods. They change when a replica restarts.
func (e *Env) PodUIDs(id fleetid.ID) []types.UID {
	GinkgoHelper()
	pods := e.Pods(id)
	uids := make([]types.UID, 0, len(pods))
	for _, pod := range pods {
		uids = append(uids, pod.UID)
	}
	return uids
}

// Devices returns the default tailnet's devices whose hostname starts with prefix.
func (e *Env) Devices(prefix string) []offline.Device {
	return slices.DeleteFunc(e.Tailnet.Devices(), func(d offline.Device) bool { return !strings.HasPrefix(d.Hostname, prefix) })
}

// TailnetWrites returns the calls that asked a control server to change something.
func TailnetWrites(server *offline.Server) []offline.Call {
	return slices.DeleteFunc(server.Calls(), func(c offline.Call) bool {
		return c.Method == http.MethodGet || strings.Contains(c.Path, "/oauth/")
	})
}

// ExpectSilence lets the manager settle, and then checks that a resync makes it write to neither API.
func (e *Env) ExpectSilence() {
	GinkgoHelper()
	// An Event is sent after its reconcile has ended, so the manager must be idle at both ends of a spell with no write.
	wasIdle, settled := false, 0
	Eventually(func() bool {
		idle, writes := e.managerIsIdle(), len(e.Writes())
		quiet := wasIdle && idle && writes == settled
		wasIdle, settled = idle, writes
		return quiet
	}).WithPolling(500 * time.Millisecond).Should(BeTrue())
	tailnet := len(TailnetWrites(e.Tailnet))
	Consistently(func(g Gomega) {
		g.Expect(e.Writes()[settled:]).To(BeEmpty())
		g.Expect(TailnetWrites(e.Tailnet)[tailnet:]).To(BeEmpty())
	}).WithTimeout(e.Options.Fleet.Resync * 3 / 2).Should(Succeed())
}

// Gauge returns the sum of the manager's gauges or counters of a name that have all of the label values.
func Gauge(name string, values ...string) float64 {
	GinkgoHelper()
	families, err := metrics.Registry.Gather()
	Expect(err).NotTo(HaveOccurred())
	var sum float64
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			missing := slices.Clone(values)
			for _, label := range metric.GetLabel() {
				missing = slices.DeleteFunc(missing, func(v string) bool { return v == label.GetValue() })
			}
			if family.GetName() == name && len(missing) == 0 {
				sum += metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
			}
		}
	}
	return sum
}

// ExpectRejected checks that admission refuses to create obj, with each of the texts in one message.
func (e *Env) ExpectRejected(obj client.Object, texts ...string) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		attempt, _ := obj.DeepCopyObject().(client.Object)
		err := e.Client.Create(context.Background(), attempt, client.DryRunAll)
		for _, text := range texts {
			g.Expect(err).To(MatchError(ContainSubstring("%s", text)))
		}
	}).WithTimeout(10 * time.Second).Should(Succeed())
}
