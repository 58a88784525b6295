//go:build bench

package bench

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailspan/tailspan/test/bed"
	"github.com/tailspan/tailspan/test/bed/echo"
)

const zonePool = `{apiVersion: ingress.tailspan.dev/v1alpha1, kind: IngressPool, metadata: {name: bench-zone},
  spec: {replicas: 2, zone: {domain: bench.internal, cidrs: [10.200.0.0/21]}}}`

const sparePool = `{apiVersion: ingress.tailspan.dev/v1alpha1, kind: IngressPool, metadata: {name: bench-spare},
  spec: {replicas: 1, zone: {domain: spare.internal, cidrs: [10.201.0.0/24]}}}`

const (
	zoneBurst = 1000
	zoneReady = "TailscaleIngressSvcConfigured"
)

func TestZone(t *testing.T) {
	const (
		tries = 24
		// One Service takes only some tens of milliseconds, which a slower poll would round to its own steps.
		pollOne, pollBurst = 5 * time.Millisecond, 250 * time.Millisecond
	)
	r := begin(t, tailspan)
	_, err := cluster.DeployEcho(t.Context(), r.namespace, "web")
	r.Expect(err).NotTo(HaveOccurred())
	install(t, manifest{yaml: zonePool, ready: "Ready"})

	// timeAnswers returns the time from the first request to the API server until peer has fetched each page by name.
	timeAnswers := func(prefix string, count int, interval time.Duration) figure {
		services := webServices(r.namespace, prefix, count)
		for _, svc := range services {
			svc.Annotations = onPool("bench-zone")
		}
		urlOf := func(svc *corev1.Service) string {
			return fmt.Sprintf("http://%s-%s.bench.internal/", svc.Name, r.namespace)
		}
		r.Expect(cluster.Peer.Get(t.Context(), urlOf(services[0]))).Error().To(HaveOccurred())
		start, queue := time.Now(), make(chan string, count)
		for _, svc := range services {
			queue <- urlOf(svc)
		}
		close(queue)
		// Asking for names that do not exist yet would take the processor from the cluster.
		createAll(t, services...)
		var wg sync.WaitGroup
		for range min(count, creators) {
			wg.Go(func() {
				for url := range queue {
					firstSuccess(t, interval, func(ctx context.Context) error { return fetchPage(ctx, url) })
				}
			})
		}
		wg.Wait()
		return seconds(time.Since(start))
	}

	timeAnswers("warm", 1, pollBurst)
	timings := make([]figure, tries)
	for i := range timings {
		// kube-proxy writes its rules at most once a second, so a try must not queue behind the last.
		time.Sleep(1200 * time.Millisecond)
		r.alone(func() {
			// Nor must it meet the end of the other run's.
			time.Sleep(300 * time.Millisecond)
			timings[i] = timeAnswers(fmt.Sprint("one", i), 1, pollOne)
		})
	}
	r.report("One Service in a zone: until it answers by name", median(timings))
	reportConnections := r.zoneConnections()
	reportConnections("a few")
	r.alone(func() {
		r.report("1,000 Services in a zone: until all answer by name", timeAnswers("many", zoneBurst, pollBurst))
		r.awaitQuiet()
	})
	reportConnections("1,000")
	install(t, manifest{yaml: sparePool, ready: "Ready"})
	// The manager puts first the Services that have changed in the last ten seconds.
	time.Sleep(10 * time.Second)
	r.alone(func() {
		r.report("One Service while 1,000 others lose their pool: until it is Ready", r.timeBehindBacklog())
		r.awaitQuiet()
	})
}

// timeBehindBacklog deletes the full pool, and times Services on another, one by one, while the manager reports the loss.
func (r *run) timeBehindBacklog() figure {
	const tries = 12
	r.Expect(cluster.Kubectl(r.Context(), "delete", "ingresspool", "bench-zone", "--wait=false")).Error().NotTo(HaveOccurred())
	time.Sleep(time.Second)
	timings, starts := make([]figure, tries), make([]time.Time, tries)
	for i, svc := range webServices(r.namespace, "late", tries) {
		svc.Annotations = onPool("bench-spare")
		starts[i] = time.Now()
		timings[i] = seconds(timeServices(r.T, zoneReady, svc))
	}
	// A try that began after the last report had no backlog to wait behind.
	behind, _ := slices.BinarySearchFunc(starts, r.lastReport(starts[0]), time.Time.Compare)
	r.Expect(behind).NotTo(BeZero(), "the backlog had gone before the first try")
	return median(timings[:behind])
}

// lastReport returns when the manager has last written the status of a Service of the burst, since a time.
func (r *run) lastReport(since time.Time) (last time.Time) {
	writes, err := cluster.WritesSince(since)
	r.Expect(err).NotTo(HaveOccurred())
	for _, w := range writes {
		if w.User.Name == r.operator.managerUser && strings.Contains(w.URI, "/services/many-") && w.Time.After(last) {
			last = w.Time
		}
	}
	return last
}

func onPool(name string) map[string]string {
	return map[string]string{"tailscale.com/expose": "true", "tailscale.com/proxy-group": name}
}

// zoneConnections exposes one more Service, and returns a function that shows what the zone's other addresses cost it.
func (r *run) zoneConnections() func(inUse string) {
	const turns, perTurn = 10, 500
	svc := bed.EchoService(r.namespace, "busy", "web")
	svc.Annotations = onPool("bench-zone")
	timeServices(r.T, zoneReady, svc)
	addresses, err := cluster.Peer.Lookup(r.Context(), "ip4", fmt.Sprintf("busy-%s.bench.internal", r.namespace))
	r.Expect(err).NotTo(HaveOccurred())
	address := netip.AddrPortFrom(addresses[0], echo.EchoPort).String()
	return func(inUse string) {
		var spent float64
		for range turns {
			r.alone(func() { spent += perTurn / r.connect(cluster.Peer, address, perTurn).rate })
		}
		r.report("Zone with "+inUse+" addresses in use: new connections", number("%.0f/s", turns*perTurn/spent))
	}
}

// TestPlainServices measures the part of TestZone's time that is the cluster's own.
func TestPlainServices(t *testing.T) {
	r := begin(t, tailspan)
	_, err := cluster.DeployEcho(t.Context(), r.namespace, "web")
	r.Expect(err).NotTo(HaveOccurred())
	start := time.Now()
	createAll(t, webServices(r.namespace, "plain", zoneBurst)...)
	r.report("1,000 Services that are not exposed: until all are created", seconds(time.Since(start)))
}

func webServices(namespace, prefix string, count int) []*corev1.Service {
	services := make([]*corev1.Service, count)
	for i := range services {
		services[i] = bed.EchoService(namespace, fmt.Sprint(prefix, "-", i), "web")
		services[i].Spec.Ports = services[i].Spec.Ports[:1]
	}
	return services
}

func fetchPage(ctx context.Context, url string) error {
	page, err := cluster.Peer.Get(ctx, url)
	if err == nil && page != echo.Page("web") {
		err = fmt.Errorf("%s answers %q", url, page)
	}
	return err
}
