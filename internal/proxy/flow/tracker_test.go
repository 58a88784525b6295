package flow_test

import (
	"io"
	"net"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailspan/tailspan/internal/proxy/flow"
	"github.com/tailspan/tailspan/internal/routes"
)

func TestRefusesBeyondItsLimitsUntilThereIsRoom(t *testing.T) {
	g, route := NewWithT(t), flow.NewTracker(prometheus.NewRegistry()).Route("a")
	// open returns the client's end of a connection that is being served, or nil if it was closed instead.
	var served sync.WaitGroup
	open := func(protocol routes.Protocol) net.Conn {
		client, server := net.Pipe()
		served.Go(func() { route.Serve(protocol, server, func() { _, _ = io.Copy(io.Discard, server) }) })
		if _, err := client.Write([]byte{0}); err != nil {
			return nil
		}
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	t.Cleanup(served.Wait)

	for protocol, limit := range map[routes.Protocol]int{routes.TCP: 8192, routes.UDP: 4096} {
		var last net.Conn
		for range limit {
			last = open(protocol)
			g.Expect(last).NotTo(BeNil())
		}
		g.Expect(open(protocol)).To(BeNil())
		g.Expect(last.Close()).To(Succeed())
		g.Eventually(open, "10s").WithArguments(protocol).ShouldNot(BeNil())
	}
}
