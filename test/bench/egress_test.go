//go:build bench

package bench

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailspan/tailspan/test/bed/echo"
)

const (
	egressBurst = 200
	egressReady = "TailscaleEgressSvcReady"
)

var bursts = flag.Uint("bursts", 1, "How often TestEgress repeats its burst.")

// poolName differs between the operators, since their pools' devices can be on the tailnet at once.
func (r *run) poolName() string { return "bench-" + strings.ToLower(r.operator.name) }

func TestEgress(t *testing.T) {
	const tries = 12
	inTurn(t, func(r *run) {
		r.startEgress(2)
		ready, firstByte := make([]figure, 0, tries+1), make([]figure, 0, tries+1)
		for _, svc := range r.egressServices("one", tries+1) {
			// kube-proxy writes its rules at most once a second, so a try must not queue behind the last.
			time.Sleep(1500 * time.Millisecond)
			r.alone(func() {
				r.Expect(echoThrough(svc)(r.Context())).NotTo(Succeed())
				start, answered := time.Now(), make(chan time.Time, 1)
				go func() { answered <- firstSuccess(r.T, 50*time.Millisecond, echoThrough(svc)) }()
				ready = append(ready, seconds(timeServices(r.T, egressReady, svc)))
				firstByte = append(firstByte, seconds((<-answered).Sub(start)))
			})
		}
		// The first try warms the path.
		r.report("One egress Service: until Ready", median(ready[1:]))
		r.report("One egress Service: until the first byte", median(firstByte[1:]))

		r.egressBursts()
	})
}

// egressBursts reports the mean of its bursts, and the memory after the first. It deletes each before the next.
func (r *run) egressBursts() {
	var (
		many          []*corev1.Service
		ready, cpu    time.Duration
		writes        int
		memoryAtFirst uint64
	)
	for i := range *bursts {
		for _, svc := range many {
			r.Expect(cluster.Client.Delete(r.Context(), svc)).To(Succeed())
		}
		r.awaitQuiet()
		many = r.egressServices(fmt.Sprint("many", i), egressBurst)
		r.alone(func() {
			start, before := time.Now(), r.managerUsage()
			ready += timeServices(r.T, egressReady, many...)
			writes += r.managerWrites(start)
			after := r.managerUsage()
			cpu, memoryAtFirst = cpu+after.CPU-before.CPU, cmp.Or(memoryAtFirst, after.Memory)
		})
		for _, svc := range many {
			eventually(r.T, func() error { return echoThrough(svc)(r.Context()) })
		}
	}
	r.report("200 egress Services: until all are Ready", seconds(ready/time.Duration(*bursts)))
	r.report("200 egress Services: API writes", number("%.0f", float64(writes)/float64(*bursts)))
	r.report("200 egress Services: manager CPU", seconds(cpu/time.Duration(*bursts)))
	r.report("200 egress Services: manager memory", megabytes(memoryAtFirst))
}

// startEgress starts a pool, and an echo server on the peer for it to reach.
func (r *run) startEgress(replicas int) {
	servePeer(r.T)
	r.startEgressPool(replicas)
}

func servePeer(t *testing.T) {
	stop, err := echo.Start(t.Context(), cluster.Peer, peerAddress(t), "peer")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(stop)
}

func (r *run) startEgressPool(replicas int) {
	pool := r.operator.egressPool
	pool.yaml = fmt.Sprintf(pool.yaml, r.poolName(), replicas)
	install(r.T, pool)
	// The official operator keeps a pool's finalizer until its Services are gone.
	r.Cleanup(r.removeNamespace)
}

func peerAddress(t *testing.T) string {
	peer, err := cluster.Tailnet.Device(t.Context(), "peer")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return peer.Addresses[0]
}

func (r *run) egressServices(prefix string, count int) []*corev1.Service {
	all := make([]*corev1.Service, count)
	for i := range all {
		all[i] = &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: fmt.Sprint(prefix, "-", i), Annotations: map[string]string{
				"tailscale.com/proxy-group": r.poolName(), "tailscale.com/tailnet-fqdn": cluster.Tailnet.FQDN("peer"),
			}},
			Spec: corev1.ServiceSpec{
				Type: corev1.ServiceTypeExternalName, ExternalName: "placeholder",
				Ports: []corev1.ServicePort{{Name: "echo", Port: echo.EchoPort}},
			},
		}
	}
	return all
}

func clusterName(svc *corev1.Service) string {
	return svc.Name + "." + svc.Namespace + ".svc.cluster.local"
}

func echoThrough(svc *corev1.Service) func(context.Context) error {
	address := fmt.Sprintf("%s:%d", clusterName(svc), echo.EchoPort)
	return func(ctx context.Context) error { return cluster.Node.Echo(ctx, "tcp", address) }
}
