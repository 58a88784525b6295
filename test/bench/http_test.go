//go:build bench

package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/test/bed"
)

const (
	httpRoutes      = 1000
	httpConnections = 16
	// The pools take many short turns, so that whatever else the machine does falls on all of them alike.
	httpRounds = 40
	httpTurn   = 250 * time.Millisecond
)

// TestHTTP compares three pools of one replica, which differ only in their route tables.
func TestHTTP(t *testing.T) {
	r := begin(t, tailspan)
	namespace := r.namespace
	_, err := cluster.DeployEcho(t.Context(), namespace, "web")
	r.Expect(err).NotTo(HaveOccurred())
	loads := []*httpLoad{
		serveIngresses(t, namespace, 0, "1 route", 1, 1),
		serveIngresses(t, namespace, 1, "1,000 paths in one Ingress", 1, httpRoutes),
		serveIngresses(t, namespace, 2, "1,000 Ingresses on the pool", httpRoutes, 1),
	}
	r.awaitQuiet()
	takeTurns(t, loads...)

	one := loads[0]
	r.report("HTTP, "+one.name, figure{text: one.String()})
	for _, load := range loads[1:] {
		r.report("HTTP, "+load.name, figure{text: fmt.Sprintf("%s (%+.1f%% and %+.1f%%)", load,
			100*(load.rate()/one.rate()-1), 100*(load.p99().Seconds()/one.p99().Seconds()-1))})
	}
}

// takeTurns warms the loads up, and then measures them.
func takeTurns(t *testing.T, loads ...*httpLoad) {
	for _, load := range loads {
		load.turn(t, time.Second)
		load.latencies, load.elapsed = nil, 0
	}
	for round := range httpRounds {
		for i := range loads {
			loads[(round+i)%len(loads)].turn(t, httpTurn)
		}
	}
}

// httpLoad is some kept-alive connections from the peer, and what has been measured on them.
type httpLoad struct {
	name      string
	callers   []*httpCaller
	latencies []time.Duration
	elapsed   time.Duration
}

// httpCaller asks for one path after another, over one connection.
type httpCaller struct {
	client      *http.Client
	address     string
	paths, next int
	// url, if set, is all that it asks for.
	url string
	// calls counts those that were answered.
	calls int
}

// serveIngresses starts a pool with Ingresses that have the given number of paths each. The load's connections are
// spread over the Ingresses, and its requests over the paths. more are further fields of the pool's spec.
func serveIngresses(t *testing.T, namespace string, index int, name string, count, paths int, more ...string) *httpLoad {
	pool := fmt.Sprint("bench-http-", index)
	install(t, manifest{ready: "Ready", yaml: fmt.Sprintf("{apiVersion: ingress.tailspan.dev/v1alpha1, kind: IngressPool, "+
		"metadata: {name: %s}, spec: {replicas: 1, zone: {domain: %[1]s.internal, cidrs: [10.%d.0.0/21]}, %s}}",
		pool, 220+index, strings.Join(more, ", "))})
	rule := &networkingv1.HTTPIngressRuleValue{}
	for i := range paths {
		rule.Paths = append(rule.Paths, networkingv1.HTTPIngressPath{
			Path: httpPath(i), PathType: new(networkingv1.PathTypePrefix),
			Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{
				Name: "web", Port: networkingv1.ServiceBackendPort{Name: "http"},
			}},
		})
	}
	ingresses := make([]*networkingv1.Ingress, count)
	for i := range ingresses {
		ingresses[i] = &networkingv1.Ingress{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: fmt.Sprint(pool, "-", i), Annotations: map[string]string{"tailscale.com/proxy-group": pool},
			},
			Spec: networkingv1.IngressSpec{IngressClassName: new("tailscale"), Rules: []networkingv1.IngressRule{
				{IngressRuleValue: networkingv1.IngressRuleValue{HTTP: rule.DeepCopy()}},
			}},
		}
	}
	createAll(t, ingresses...)
	for _, ingress := range ingresses {
		eventually(t, func() error {
			err := cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(ingress), ingress)
			if err == nil && len(ingress.Status.LoadBalancer.Ingress) == 0 {
				err = fmt.Errorf("%s has no address", ingress.Name)
			}
			return err
		})
	}

	load := &httpLoad{name: name}
	for i := range httpConnections {
		caller := &httpCaller{
			client:  &http.Client{Transport: &http.Transport{DialContext: cluster.Peer.DialContext}, Timeout: 10 * bed.AttemptTimeout},
			address: ingresses[i*count/httpConnections].Status.LoadBalancer.Ingress[0].Hostname,
			paths:   paths, next: i * paths / httpConnections,
		}
		t.Cleanup(caller.client.CloseIdleConnections)
		eventually(t, func() error { return caller.call(t.Context()) })
		load.callers = append(load.callers, caller)
	}
	return load
}

func httpPath(i int) string { return fmt.Sprintf("/api/v1/service-%04d", i) }

func (c *httpCaller) call(ctx context.Context) error {
	url := c.url
	if url == "" {
		c.next = (c.next + 1) % c.paths
		url = "http://" + c.address + httpPath(c.next) + "/item"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	c.calls++
	if _, err = io.Copy(io.Discard, response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", request.URL, response.Status)
	}
	return err
}

// turn keeps every connection busy for a time.
func (l *httpLoad) turn(t *testing.T, length time.Duration) {
	var wg sync.WaitGroup
	start, measured := time.Now(), make([][]time.Duration, len(l.callers))
	for i, caller := range l.callers {
		wg.Go(func() {
			for sent := time.Now(); sent.Sub(start) < length; sent = time.Now() {
				if err := caller.call(t.Context()); err != nil {
					t.Error(err)
					return
				}
				measured[i] = append(measured[i], time.Since(sent))
			}
		})
	}
	if wg.Wait(); t.Failed() {
		t.FailNow()
	}
	l.elapsed += time.Since(start)
	l.latencies = append(l.latencies, slices.Concat(measured...)...)
}

func (l *httpLoad) rate() float64 { return float64(len(l.latencies)) / l.elapsed.Seconds() }

func (l *httpLoad) p99() time.Duration { return p99(l.latencies) }

func (l *httpLoad) String() string {
	return fmt.Sprintf("%.0f requests/s, p99 %.3g ms", l.rate(), l.p99().Seconds()*1000)
}
