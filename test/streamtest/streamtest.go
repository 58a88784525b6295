// Package streamtest gives tests real TCP connections on both of a proxy's network stacks.
package streamtest

import (
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/tailspan/tailspan/internal/proxy/stream"
)

var proxyAddress = netip.MustParseAddrPort("100.64.0.1:80")

// Network is a proxy's stack, linked to a peer's.
type Network struct {
	*stream.Tailnet
	t        *testing.T
	peer     *stream.Tailnet
	listener net.Listener
	// toPeer is held while a packet crosses the link that way.
	toPeer sync.Mutex
}

// New returns a network whose group runs until the test ends.
func New(t *testing.T, deadPeerTimeout time.Duration) *Network {
	t.Helper()
	n := Unwatched(t, deadPeerTimeout)
	go n.Run(t.Context())
	return n
}

// Unwatched returns a network whose group does not run, for a test with a clock of its own. A running group notes by the
// real clock when each connection last moved.
func Unwatched(t *testing.T, deadPeerTimeout time.Duration) *Network {
	t.Helper()
	own, ownLink := newStack(t, proxyAddress.Addr(), deadPeerTimeout)
	peer, peerLink := newStack(t, proxyAddress.Addr().Next(), time.Hour)
	listener, err := gonet.ListenTCP(own.Stack, fullAddress(proxyAddress), ipv4.ProtocolNumber)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	n := &Network{Tailnet: own, t: t, peer: peer, listener: listener}
	go carry(t, ownLink, peerLink, &n.toPeer)
	go carry(t, peerLink, ownLink, new(sync.Mutex))
	return n
}

func fullAddress(a netip.AddrPort) tcpip.FullAddress {
	return tcpip.FullAddress{NIC: stream.NIC, Addr: tcpip.AddrFrom4(a.Addr().As4()), Port: a.Port()}
}

func newStack(t *testing.T, address netip.Addr, deadPeerTimeout time.Duration) (*stream.Tailnet, *channel.Endpoint) {
	g, link, network := NewWithT(t), channel.New(1<<14, 8000, ""), stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})
	t.Cleanup(network.Close)
	g.Expect(network.CreateNIC(stream.NIC, link)).To(BeNil())
	own := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: tcpip.AddrFrom4(address.As4()).WithPrefix()}
	g.Expect(network.AddProtocolAddress(stream.NIC, own, stack.AddressProperties{})).To(BeNil())
	network.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: stream.NIC}})
	return stream.NewGroup(deadPeerTimeout).Tailnet(network, network), link
}

func carry(t *testing.T, from, to *channel.Endpoint, way sync.Locker) {
	for sent := from.ReadContext(t.Context()); sent != nil; sent = from.ReadContext(t.Context()) {
		arrived := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: sent.ToBuffer()})
		way.Lock()
		to.InjectInbound(ipv4.ProtocolNumber, arrived)
		way.Unlock()
		arrived.DecRef()
		sent.DecRef()
	}
}

// FromPeer returns the peer's end and the proxy's of a new connection on the tailnet.
func (n *Network) FromPeer() (far, near *stream.Conn) {
	n.t.Helper()
	g := NewWithT(n.t)
	dialled, err := gonet.DialTCP(n.peer.Stack, fullAddress(proxyAddress), ipv4.ProtocolNumber)
	g.Expect(err).NotTo(HaveOccurred())
	accepted, err := n.listener.Accept()
	g.Expect(err).NotTo(HaveOccurred())
	client := stream.AddrPort(dialled.LocalAddr())
	far = n.peer.Add(dialled, client, proxyAddress)
	n.t.Cleanup(far.Reset)
	g.Expect(far.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
	return far, n.Add(accepted, proxyAddress, client)
}

// ToCluster returns the proxy's end and the backend's of a new connection on loopback.
func (n *Network) ToCluster() (near net.Conn, far *net.TCPConn) {
	n.t.Helper()
	g := NewWithT(n.t)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { _ = listener.Close() }()
	near, err = net.Dial("tcp", listener.Addr().String())
	g.Expect(err).NotTo(HaveOccurred())
	far, err = listener.AcceptTCP()
	g.Expect(err).NotTo(HaveOccurred())
	n.t.Cleanup(func() { _ = far.Close() })
	g.Expect(far.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
	return n.Cluster(near), far
}

// Joined returns the two far ends of a forwarded connection, and a channel that is closed when the proxy lets go of it.
func (n *Network) Joined() (client *stream.Conn, backend *net.TCPConn, released <-chan struct{}) {
	n.t.Helper()
	client, accepted := n.FromPeer()
	dialled, backend := n.ToCluster()
	done := make(chan struct{})
	go func() {
		defer close(done)
		stream.Join(n.t.Context(), stream.End{Conn: accepted}, stream.End{Conn: dialled})
	}()
	return client, backend, done
}

// DelayReplies keeps the proxy's packets from the peer until step returns.
func (n *Network) DelayReplies(step func()) {
	n.toPeer.Lock()
	defer n.toPeer.Unlock()
	step()
}

// LosePeer has the peer vanish without a packet.
func (n *Network) LosePeer() { NewWithT(n.t).Expect(n.peer.Stack.DisableNIC(stream.NIC)).To(BeNil()) }

// Flood writes more than any buffer holds, and then says how that ended.
func Flood(conn net.Conn) <-chan error {
	ended := make(chan error, 1)
	go func() {
		var err error
		for chunk, sent := make([]byte, 1<<20), 0; sent < FloodBytes && err == nil; sent += len(chunk) {
			_, err = conn.Write(chunk)
		}
		ended <- err
	}()
	return ended
}

// FloodBytes is what Flood writes.
const FloodBytes = 64 << 20
