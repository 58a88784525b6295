package proxy

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/tailspan/tailspan/internal/proxy/private"
	"github.com/tailspan/tailspan/internal/proxy/stream"
)

// closing is two devices, of which the client closes first.
type closing struct {
	*WithT
	t        *testing.T
	client   *node
	network  *stack.Stack
	listener net.Listener
	to       netip.AddrPort
}

// forEachFamily runs a test over IPv4 and over IPv6. A busy machine can outlast the delay, so the tests try until they see it work.
func forEachFamily(t *testing.T, test func(*closing)) {
	g, tailnet := NewWithT(t), startTailnet(t)
	server, _ := logIn(t, Config{}, tailnet, tailnet.URL())
	client, _ := logIn(t, Config{}, tailnet, tailnet.URL())
	network, err := private.Stack(client.server.Sys().Netstack.Get())
	g.Expect(err).NotTo(HaveOccurred())
	listener, err := server.server.Listen("tcp", ":80")
	g.Expect(err).NotTo(HaveOccurred())
	v4, v6 := server.server.TailscaleIPs()
	for name, address := range map[string]netip.Addr{"IPv4": v4, "IPv6": v6} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			g.SetDefaultEventuallyTimeout(time.Minute)
			test(&closing{g, t, client, network, listener, netip.AddrPortFrom(address, 80)})
		})
	}
}

// halfClose returns the client's end of a new connection, and the server's once that has read the client's FIN.
func (c *closing) halfClose() (*tcp.Endpoint, net.Conn) {
	dialled, err := c.client.server.Dial(c.t.Context(), "tcp", c.to.String())
	c.Expect(err).NotTo(HaveOccurred())
	accepted, err := c.listener.Accept()
	c.Expect(err).NotTo(HaveOccurred())
	var client *tcp.Endpoint
	from := stream.AddrPort(dialled.LocalAddr())
	for _, registered := range c.network.RegisteredEndpoints() {
		if e, ok := registered.(*tcp.Endpoint); ok && e.Info().(*stack.TransportEndpointInfo).ID.LocalPort == from.Port() {
			client = e
		}
	}
	// A device that closes with hundreds of connections left hangs.
	c.t.Cleanup(client.Abort)
	c.Expect(client.Shutdown(tcpip.ShutdownWrite)).To(BeNil())
	c.Expect(io.ReadAll(accepted)).To(BeEmpty())
	return client, accepted
}

func TestTheProxysFINAcknowledgesThePeers(t *testing.T) {
	forEachFamily(t, func(c *closing) {
		c.Eventually(func() uint64 {
			client, server := c.halfClose()
			c.Expect(server.Close()).To(Succeed())
			c.Eventually(client.EndpointState).Should(Equal(tcp.StateTimeWait))
			return client.Stats().(*tcp.Stats).SegmentsReceived.Value()
		}).Should(BeEquivalentTo(2), "only the SYN and the FIN should come")
	})
}

func TestAHalfClosedConnectionsFINNeedsNoRepeat(t *testing.T) {
	forEachFamily(t, func(c *closing) {
		c.Eventually(func() uint64 {
			client, server := c.halfClose()
			defer func() { _ = server.Close() }()
			c.Eventually(client.EndpointState).Should(Equal(tcp.StateFinWait2))
			return client.Stats().(*tcp.Stats).SegmentsSent.Value()
		}).Should(BeEquivalentTo(3), "only the SYN, its acknowledgement and the FIN should be sent")
	})
}
