//go:build bench

package bench

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/proxy/everyport"
	"github.com/tailspan/tailspan/test/bed"
)

// TestRoutes grows one pool to 1,000 egress Services, and then to 20,000 or as many thousands as the limit on open files allows.
func TestRoutes(t *testing.T) {
	const few = 1000
	many := min(20000, everyport.NewBudget(everyport.OpenFiles(), 0).Listeners/few*few)
	// Registered first, so that kube-proxy resumes only when the Services are gone.
	resume := func() error { return nil }
	t.Cleanup(func() { NewWithT(t).Expect(resume()).To(Succeed()) })
	r := begin(t, tailspan)
	r.startEgress(1)
	timeServices(t, egressReady, r.egressServices("warm", 1)...)
	r.awaitQuiet()
	// kube-proxy would spend the machine on rules that are not being measured.
	paused, err := cluster.PauseKubeProxy(t.Context())
	r.Expect(err).NotTo(HaveOccurred())
	resume = paused

	var (
		services = r.egressServices("route", many)
		empty    = r.managerUsage().Memory + r.proxyUsage().Memory
		idleCPU  = r.managerUsage().CPU
		elapsed  time.Duration
		writes   int
	)
	grow := func(from, to int) (perRoute []figure) {
		start := time.Now()
		elapsed += timeServices(t, egressReady, services[from:to]...)
		writes += r.managerWrites(start)
		cpu := r.managerUsage().CPU - idleCPU
		memory, count := r.managerUsage().Memory+r.proxyUsage().Memory-empty, float64(to)
		for i := from; i < to; i += 100 {
			r.expectRoute(services[i])
		}
		return []figure{
			number("%.3g ms", elapsed.Seconds()*1000/count), number("%.3g ms", cpu.Seconds()*1000/count),
			number("%.3g", float64(writes)/count), number("%.3g kB", float64(memory)/1e3/count),
		}
	}
	small, large := grow(0, few), grow(few, many)
	for i, measure := range []string{"time", "manager CPU", "API writes", "manager and proxy memory"} {
		text := fmt.Sprintf("%s, against %s at 1,000 (%.2f)", large[i].text, small[i].text, large[i].value/small[i].value)
		r.report(fmt.Sprintf("%d routes on a pool: %s for each", many, measure), figure{text: text})
	}
}

// expectRoute sends traffic straight to a Service's endpoint.
func (r *run) expectRoute(svc *corev1.Service) {
	r.Expect(cluster.Client.Get(r.Context(), client.ObjectKeyFromObject(svc), svc)).To(Succeed())
	generated, _, _ := strings.Cut(svc.Spec.ExternalName, ".")
	var found discoveryv1.EndpointSliceList
	r.Expect(cluster.Client.List(r.Context(), &found,
		client.InNamespace(bed.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: generated})).To(Succeed())
	r.Expect(found.Items).NotTo(BeEmpty())
	slice := found.Items[0]
	address := net.JoinHostPort(slice.Endpoints[0].Addresses[0], fmt.Sprint(*slice.Ports[0].Port))
	r.Expect(cluster.Node.Echo(r.Context(), "tcp", address)).To(Succeed())
}
