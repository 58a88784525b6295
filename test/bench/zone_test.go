//go:build bench

package bench

import (
	"context"
	"fmt"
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

func TestZone(t *testing.T) {
	const tries, burst = 12, 1000
	g, namespace := NewWithT(t), begin(t)
	_, err := cluster.DeployEcho(t.Context(), namespace, "web")
	g.Expect(err).NotTo(HaveOccurred())
	install(t, manifest{yaml: zonePool, ready: "Ready"})

	// timeAnswers returns the time from the first request to the API server until peer has fetched each page by name.
	timeAnswers := func(prefix string, count int) time.Duration {
		services := make([]*corev1.Service, count)
		for i := range services {
			services[i] = bed.EchoService(namespace, fmt.Sprint(prefix, "-", i), "web")
			services[i].Spec.Ports = services[i].Spec.Ports[:1]
			services[i].Annotations = map[string]string{"tailscale.com/expose": "true", "tailscale.com/proxy-group": "bench-zone"}
		}
		urlOf := func(svc *corev1.Service) string {
			return fmt.Sprintf("http://%s-%s.bench.internal/", svc.Name, namespace)
		}
		g.Expect(cluster.Peer.Get(t.Context(), urlOf(services[0]))).Error().To(HaveOccurred())
		start, queue := time.Now(), make(chan string, count)
		for _, svc := range services {
			queue <- urlOf(svc)
		}
		close(queue)
		var wg sync.WaitGroup
		for range min(count, creators) {
			wg.Go(func() {
				for url := range queue {
					awaitPage(t, url, time.Duration(min(count, 10))*25*time.Millisecond)
				}
			})
		}
		createAll(t, services...)
		wg.Wait()
		return time.Since(start)
	}

	timeAnswers("warm", 1)
	timings := make([]time.Duration, tries)
	for i := range timings {
		// kube-proxy writes its rules at most once a second, so a try must not queue behind the last.
		time.Sleep(1500 * time.Millisecond)
		timings[i] = timeAnswers(fmt.Sprint("one", i), 1)
	}
	report(t, "Zone: one new Service, until it answers by name", spread(timings), "median under 1 s")
	report(t, "Zone: 1,000 at once, until all answer by name", seconds(timeAnswers("many", burst)), "30 s")
}

// awaitPage returns as soon as peer has web's page. It starts an attempt at each interval, so that one that hangs
// adds nothing to the time.
func awaitPage(t *testing.T, url string, interval time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	got := make(chan struct{})
	succeed := sync.OnceFunc(func() { close(got) })
	bed.Probe(ctx, interval, func(ctx context.Context) error {
		page, err := cluster.Peer.Get(ctx, url)
		if page == echo.Page("web") {
			succeed()
		}
		return err
	})
	select {
	case <-got:
	case <-ctx.Done():
		t.Errorf("%s does not answer", url)
	}
}
