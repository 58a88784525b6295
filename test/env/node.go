package env

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
)

const nodeTick = 50 * time.Millisecond

// Node stands in for the StatefulSet controller and the kubelet, which envtest lacks. A proxy Pod runs the real
// proxy in this process, under the Pod's own RBAC. A stock Pod is simulated: it joins the offline tailnet and keeps
// its state Secret as the stock image does, but carries no traffic.
type Node struct {
	env   *Env
	cache client.Reader

	mu       sync.Mutex
	running  map[types.UID]*container
	held     map[string]bool
	backends map[string]string
	lastIP   int
	wg       sync.WaitGroup
	// learnt holds the route that a stock Pod is about to learn, by the Pod's UID.
	learnt sync.Map
	// overlooking holds the UIDs of the stock Pods that will miss their next change of config.
	overlooking sync.Map
	// lagging holds the names of the parents that Lag has been called for.
	lagging sync.Map
	// logs holds what a stock Pod has logged, by the Pod's name.
	logs sync.Map
}

// container is the process of one Pod.
type container struct {
	ip      netip.Addr
	stop    context.CancelFunc
	done    chan struct{}
	isReady func() bool
}

func startNode(e *Env) *Node {
	informers, err := cache.New(e.Config, cache.Options{Scheme: e.Client.Scheme(), DefaultNamespaces: map[string]cache.Config{Namespace: {}}})
	Expect(err).NotTo(HaveOccurred())
	n := &Node{env: e, cache: informers, running: map[types.UID]*container{}, held: map[string]bool{}, backends: map[string]string{}}
	ctx, cancel := context.WithCancel(context.Background())
	n.wg.Go(func() { _ = informers.Start(ctx) })
	n.wg.Go(func() {
		// Every step is tried again on the next tick, so errors need no handling.
		for ; ctx.Err() == nil; time.Sleep(nodeTick) {
			n.syncSets(ctx)
			n.syncPods(ctx)
		}
	})
	DeferCleanup(func() {
		cancel()
		n.wg.Wait()
	})
	return n
}

// Hold keeps the new Pods of a parent, given by name, from starting until release is called or the spec ends.
func (n *Node) Hold(parent string) (release func()) {
	set := func(held bool) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.held[parent] = held
	}
	set(true)
	DeferCleanup(set, false)
	return func() { set(false) }
}

// Loopback returns the address on which the proxy with the given Pod IP really listens. Suites run side by side, with the
// same Pod IPs and ports, so each process has a range of its own.
func Loopback(podIP netip.Addr) netip.Addr {
	b := podIP.As16()
	return netip.AddrFrom4([4]byte{127, loopbackRange(), b[14], b[15]})
}

// loopbackRange claims a range by listening in it for as long as the process lives.
var loopbackRange = sync.OnceValue(func() byte {
	for second := byte(100); ; second++ {
		claim, err := net.Listen("tcp", fmt.Sprintf("127.%d.255.1:19999", second))
		if err == nil {
			// The collector would close a listener that nothing uses.
			go func() { _, _ = claim.Accept() }()
			return second
		}
		Expect(second).To(BeNumerically("<", 200), "no loopback range is free: %v", err)
	}
})

func (n *Node) syncSets(ctx context.Context) {
	var sets appsv1.StatefulSetList
	_ = n.cache.List(ctx, &sets, client.UnsafeDisableDeepCopy)
	for i := range sets.Items {
		set := &sets.Items[i]
		template := set.Spec.Template.DeepCopy()
		revision := fmt.Sprint(set.UID, set.Generation)
		var pod corev1.Pod
		if err := n.cache.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: set.Name + "-0"}, &pod); err == nil {
			if pod.Annotations["test/revision"] != revision && pod.DeletionTimestamp == nil {
				_ = n.env.Client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID})
			}
			continue
		}
		// The cache may still show a StatefulSet that is gone.
		if n.env.Client.Get(ctx, client.ObjectKeyFromObject(set), &appsv1.StatefulSet{}) != nil {
			continue
		}
		pod = corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.Name, pod.Spec.NodeName, pod.Annotations["test/revision"] = Namespace, set.Name+"-0", "node", revision
		_ = n.env.Client.Create(ctx, &pod)
	}
}

func (n *Node) syncPods(ctx context.Context) {
	var pods corev1.PodList
	if n.cache.List(ctx, &pods, client.HasLabels{fleetid.LabelFleet}) != nil {
		return
	}
	n.mu.Lock()
	gone, held := maps.Clone(n.running), maps.Clone(n.held)
	n.mu.Unlock()
	for i := range pods.Items {
		pod := &pods.Items[i]
		c := gone[pod.UID]
		delete(gone, pod.UID)
		switch {
		case pod.DeletionTimestamp != nil:
			n.terminate(ctx, pod, c)
		case n.cache.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: pod.Name[:len(pod.Name)-2]}, &appsv1.StatefulSet{}) != nil:
			_ = n.env.Client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID})
		case c != nil:
			n.report(ctx, pod, c)
		case !held[pod.Annotations[fleetid.LabelParentName]]:
			n.start(ctx, pod)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for uid, c := range gone {
		c.stop()
		delete(n.running, uid)
	}
}

func (n *Node) terminate(ctx context.Context, pod *corev1.Pod, c *container) {
	if c != nil {
		c.stop()
		select {
		case <-c.done:
		default:
			return
		}
	}
	_ = n.env.Client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
}

func (n *Node) start(ctx context.Context, pod *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastIP++
	c := &container{ip: netip.AddrFrom4([4]byte{10, 244, byte(n.lastIP / 250), byte(n.lastIP%250 + 1)}), done: make(chan struct{})}
	ctx, c.stop = context.WithCancel(ctx)
	n.running[pod.UID] = c
	var process interface {
		run(context.Context)
		ready() bool
	} = &stockProcess{node: n, pod: pod}
	if pod.Spec.Containers[0].Name == "proxy" {
		process = &proxyProcess{node: n, pod: pod, ips: podIPs(c.ip)}
	}
	c.isReady = process.ready
	n.wg.Go(func() {
		defer close(c.done)
		for ; ctx.Err() == nil; time.Sleep(nodeTick) {
			process.run(ctx)
		}
	})
}

func podIPs(v4 netip.Addr) []netip.Addr {
	b := v4.As4()
	return []netip.Addr{v4, netip.AddrFrom16([16]byte{0: 0xfd, 3: 0x10, 4: 0x02, 5: 0x44, 14: b[2], 15: b[3]})}
}

func (n *Node) report(ctx context.Context, pod *corev1.Pod, c *container) {
	ready := corev1.ConditionFalse
	if c.isReady() && !n.lags(pod) {
		ready = corev1.ConditionTrue
	}
	if len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Status == ready {
		return
	}
	pod.Status.Phase, pod.Status.PodIP, pod.Status.PodIPs = corev1.PodRunning, c.ip.String(), nil
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()}}
	for _, ip := range podIPs(c.ip) {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: ip.String()})
	}
	_ = n.env.Client.Status().Update(ctx, pod)
}

func envOf(pod *corev1.Pod, name string) string {
	for _, v := range pod.Spec.Containers[0].Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}
