//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailspan/tailspan/test/bed/echo"
)

func TestEgress(t *testing.T) {
	const pool, ready, tries, burst = "bench-egress", "TailscaleEgressSvcReady", 12, 200
	g, namespace := NewWithT(t), begin(t)
	peer, err := cluster.Tailnet.Device(t.Context(), "peer")
	g.Expect(err).NotTo(HaveOccurred())
	stop, err := echo.Start(t.Context(), cluster.Peer, peer.Addresses[0], "peer")
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(stop)

	services := func(prefix string, count int) []*corev1.Service {
		all := make([]*corev1.Service, count)
		for i := range all {
			all[i] = &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(prefix, "-", i), Annotations: map[string]string{
					"tailscale.com/proxy-group": pool, "tailscale.com/tailnet-fqdn": cluster.Tailnet.FQDN("peer"),
				}},
				Spec: corev1.ServiceSpec{
					Type: corev1.ServiceTypeExternalName, ExternalName: "placeholder",
					Ports: []corev1.ServicePort{{Name: "echo", Port: echo.EchoPort}},
				},
			}
		}
		return all
	}
	expectTraffic := func(all ...*corev1.Service) {
		for _, svc := range all {
			address := fmt.Sprintf("%s.%s.svc.cluster.local:%d", svc.Name, namespace, echo.EchoPort)
			eventually(t, func() error { return cluster.Node.Echo(t.Context(), "tcp", address) })
		}
	}

	install(t, subject.egressPool(pool, 2))
	warm := services("warm", 1)
	timeServices(t, ready, warm...)
	expectTraffic(warm...)

	timings := make([]time.Duration, tries)
	for i, svc := range services("one", tries) {
		timings[i] = timeServices(t, ready, svc)
		expectTraffic(svc)
	}
	report(t, "Egress: one new annotated Service, until Ready", spread(timings), "median under 1 s")

	managerWrites(t, time.Now())
	start, many := time.Now(), services("many", burst)
	report(t, fmt.Sprintf("Egress: %d at once, until all are Ready", burst), seconds(timeServices(t, ready, many...)), "12 s")
	report(t, "Egress: manager's API writes per Service in that burst", fmt.Sprintf("%.1f", float64(managerWrites(t, start))/burst), "8")
	expectTraffic(many...)
}
