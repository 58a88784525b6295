//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/proxy/flow"
	"github.com/tailspan/tailspan/test/bed"
)

// crowd is many clients of one echo server.
type crowd struct {
	from    *bed.Host
	address string

	mu       sync.Mutex
	open     []net.Conn
	failures []error
	// slowestRefusal is the longest that a client waited for an error.
	slowestRefusal time.Duration
}

// ask has each of count clients ask for some bytes, read the response's header and nothing more, and then stay or go.
func (c *crowd) ask(ctx context.Context, count, bytes int, stay bool) {
	c.failures, c.slowestRefusal = nil, 0
	var wg sync.WaitGroup
	slots := make(chan struct{}, 16)
	for range count {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			start := time.Now()
			conn, err := c.request(ctx, bytes)
			c.mu.Lock()
			defer c.mu.Unlock()
			switch {
			case err != nil:
				c.failures, c.slowestRefusal = append(c.failures, err), max(c.slowestRefusal, time.Since(start))
			case stay:
				c.open = append(c.open, conn)
			default:
				_ = conn.Close()
			}
		})
	}
	wg.Wait()
}

func (c *crowd) request(ctx context.Context, bytes int) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := c.from.DialContext(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err = fmt.Fprintf(conn, "GET /bytes?n=%d HTTP/1.1\r\nHost: %s\r\n\r\n", bytes, c.address); err == nil {
		var response *http.Response
		//nolint:bodyclose // Closing the body would read it.
		if response, err = http.ReadResponse(bufio.NewReader(conn), nil); err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("status %s", response.Status)
		}
	}
	if err != nil {
		_ = conn.Close()
	}
	return conn, err
}

// download reads one endless response at a steady pace, until stop is called.
func (c *crowd) download(ctx context.Context) (stop func() error) {
	conn, err := c.request(ctx, 1<<30)
	Expect(err).NotTo(HaveOccurred())
	probe := bed.Probe(ctx, 100*time.Millisecond, func(context.Context) error {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, err := io.CopyN(io.Discard, conn, 256<<10)
		return err
	})
	return func() error { return errors.Join(errors.Join(probe().Failures...), conn.Close()) }
}

func (c *crowd) leave() {
	for _, conn := range c.open {
		_ = conn.Close()
	}
	c.open = nil
}

// A path makes the way to an echo server through a pool of one replica.
type path func(context.Context) (from *bed.Host, address string, pool client.MatchingLabels)

func inThrough(describe func() client.Object) path {
	return func(ctx context.Context) (*bed.Host, string, client.MatchingLabels) {
		host := hostIn(sharedZone, "crowded")
		expectClosed(ctx, peer, "http://"+host+"/")
		expectReady(ctx, create(ctx, ingressPool("in", 1, sharedZone)))
		create(ctx, describe())
		expectPage(ctx, peer, "http://"+host+"/")
		addresses, err := peer.Lookup(ctx, "ip4", host)
		Expect(err).NotTo(HaveOccurred())
		return peer, addresses[0].String() + ":80", bed.Parent("IngressPool", "", "in")
	}
}

func outToPeer(ctx context.Context) (*bed.Host, string, client.MatchingLabels) {
	serveEcho(ctx, peer, "")
	expectClosed(ctx, web.Host, "http://"+tailnet.FQDN("peer")+":8080/")
	expectReady(ctx, create(ctx, fromYAML(&egressv1alpha1.EgressPool{}, "{metadata: {name: out}, spec: {replicas: 1}}")))
	target := create(ctx, egressTarget("far", "fqdn: "+tailnet.FQDN("peer"), echoPorts))
	expectReady(ctx, target)
	address := net.JoinHostPort(target.Status.ClusterIPs[0], "8080")
	expectPage(ctx, web.Host, "http://"+address+"/")
	return web.Host, address, bed.Parent("EgressPool", "", "out")
}

var _ = DescribeTable("A crowded proxy stays within its limits", Label("outages"), func(ctx context.Context, way path) {
	from, address, pool := way(ctx)
	pod, clients := podsOf(ctx, pool)[0], &crowd{from: from, address: address}
	DeferCleanup(clients.leave)
	expectWithinLimit := func(load string) {
		GinkgoHelper()
		usage, err := cluster.PodUsage(&pod)
		Expect(err).NotTo(HaveOccurred(), "the proxy has died")
		AddReportEntry(load, fmt.Sprintf("%d open, %d refused within %v, peak memory so far %d MiB",
			len(clients.open), len(clients.failures), clients.slowestRefusal, usage.PeakMemory>>20))
		Expect(usage.PeakMemory).To(BeNumerically("<", pod.Spec.Containers[0].Resources.Limits.Memory().Value()))
		Expect(clients.failures).NotTo(ContainElement(Satisfy(os.IsTimeout)), "a connection was neither served nor refused")
	}
	expectService := func() {
		GinkgoHelper()
		Eventually(ctx, from.Get).WithArguments("http://" + address + "/").MustPassRepeatedly(5).Should(Equal(webPage))
	}

	clients.ask(ctx, 10000, 0, false)
	expectWithinLimit("10,000 short connections")
	Expect(clients.failures).To(BeEmpty())

	const beyond = 300
	clients.ask(ctx, flow.MaxConnections+beyond, 0, true)
	expectWithinLimit("more idle connections than the limit")
	Expect(len(clients.failures)).To(BeNumerically(">=", beyond))
	Expect(len(clients.open)).To(BeNumerically(">", flow.MaxConnections/2))
	clients.leave()
	expectService()

	clients.ask(ctx, 1, 0, true)
	bystander := clients.open[0]
	stopDownload := clients.download(ctx)
	clients.ask(ctx, 3000, 1<<30, true)
	expectService()
	expectWithinLimit("3,000 downloads that nobody reads")
	Expect(len(clients.open)).To(BeNumerically(">", 200))
	Expect(stopDownload()).To(Succeed(), "a download that was being read")
	Expect(bystander.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
	Expect(fmt.Fprintf(bystander, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", address)).To(BeNumerically(">", 0))
	Expect(bufio.NewReader(bystander).ReadString('\n')).To(ContainSubstring("200 OK"))
},
	Entry("for a Service", inThrough(func() client.Object { return namedService("crowded", "in") })),
	Entry("for an Ingress", inThrough(func() client.Object {
		return fromYAML(&networkingv1.Ingress{}, `
metadata: {namespace: %s, name: crowded, annotations: {tailscale.com/proxy-group: in, tailscale.com/hostname: crowded}}
spec: {ingressClassName: tailscale, defaultBackend: {service: {name: web, port: {name: http}}}}`, namespace)
	})),
	Entry("for egress", path(outToPeer)),
)
