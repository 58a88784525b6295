package memory

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/loopback"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/tailspan/tailspan/internal/proxy/flow"
	"github.com/tailspan/tailspan/internal/routes"
)

const floodBytes = 128 << 20

// guarded is a network stack with a listener, whose connections are forwarded as a proxy's are.
type guarded struct {
	*Guard
	t        *testing.T
	listener net.Listener
	address  tcpip.FullAddress
}

func newGuarded(t *testing.T) *guarded {
	g, network := NewWithT(t), stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})
	t.Cleanup(network.Close)
	address := tcpip.FullAddress{NIC: 1, Addr: tcpip.AddrFrom4([4]byte{127, 0, 0, 1}), Port: 80}
	g.Expect(network.CreateNIC(address.NIC, loopback.New())).To(BeNil())
	own := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: address.Addr.WithPrefix()}
	g.Expect(network.AddProtocolAddress(address.NIC, own, stack.AddressProperties{})).To(BeNil())
	network.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: address.NIC}})
	listener, err := gonet.ListenTCP(network, address, ipv4.ProtocolNumber)
	g.Expect(err).NotTo(HaveOccurred())
	registry := prometheus.NewRegistry()
	return &guarded{NewGuard(1<<20, network, flow.NewTracker(registry), registry, logr.Discard()), t, listener, address}
}

// connect returns the two far ends of a forwarded connection.
func (p *guarded) connect() (client, backend net.Conn) {
	g := NewWithT(p.t)
	client, err := gonet.DialTCP(p.buffers.stack, p.address, ipv4.ProtocolNumber)
	g.Expect(err).NotTo(HaveOccurred())
	accepted, err := p.listener.Accept()
	g.Expect(err).NotTo(HaveOccurred())
	near, backend := net.Pipe()
	p.t.Cleanup(func() { _, _ = client.Close(), backend.Close() })
	go p.flows.Route("a").Forward(routes.TCP, accepted, func(context.Context) (net.Conn, error) { return near, nil })
	return client, backend
}

func carries(client, backend net.Conn) error {
	_ = client.SetDeadline(time.Now().Add(time.Minute))
	go func() { _, _ = backend.Write([]byte{0}) }()
	_, err := io.ReadFull(client, make([]byte, 1))
	return err
}

// flood writes more than any buffer holds, and then says how that ended.
func flood(conn net.Conn) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := conn.Write(make([]byte, floodBytes))
		ended <- err
	}()
	return ended
}

func (p *guarded) sendBuffers() (sizes []int64) {
	for _, c := range p.buffers.connections() {
		sizes = append(sizes, c.SocketOptions().GetSendBufferSize())
	}
	return sizes
}

// awaitClogged steps until so many connections have full buffers. The stack has both ends of each.
func (p *guarded) awaitClogged(percent int64, count int) {
	NewWithT(p.t).Eventually(func() int { p.step(percent); return len(p.stalls) }, "1m").MustPassRepeatedly(5).Should(Equal(2 * count))
}

func TestSendBuffersAreSmallOnlyWhileFullOnesMakeMemoryTight(t *testing.T) {
	g, proxy := NewWithT(t), newGuarded(t)
	const usual, small = 1 << 20, 64 << 10
	client, backend := proxy.connect()
	proxy.step(45)
	g.Expect(proxy.sendBuffers()).To(HaveEach(BeEquivalentTo(usual)), "something else has taken the memory")

	ended := flood(backend)
	proxy.awaitClogged(25, 1)
	proxy.connect()
	g.Expect(proxy.sendBuffers()).To(HaveEach(BeEquivalentTo(small)))
	g.Expect(client.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
	g.Expect(io.CopyN(io.Discard, client, floodBytes/2)).Error().NotTo(HaveOccurred())

	proxy.step(19)
	g.Expect(io.CopyN(io.Discard, client, floodBytes/2)).Error().NotTo(HaveOccurred())
	g.Expect(<-ended).To(Succeed())
	proxy.connect()
	g.Expect(proxy.sendBuffers()).To(ContainElement(BeEquivalentTo(usual)))
}

func TestWhenMemoryIsShortItResetsOnlyStalledConnections(t *testing.T) {
	g, proxy := NewWithT(t), newGuarded(t)
	idleClient, idleBackend := proxy.connect()
	_, deafClient := proxy.connect()
	deafBackend, _ := proxy.connect()
	slowClient, slowBackend := proxy.connect()
	download, upload := flood(deafClient), flood(deafBackend)
	flood(slowBackend)
	proxy.awaitClogged(49, 3)
	g.Expect(slowClient.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
	tickAt := func(percent int64) int {
		g.Expect(io.CopyN(io.Discard, slowClient, 256<<10)).Error().NotTo(HaveOccurred())
		proxy.step(percent)
		return len(download) + len(upload)
	}

	for range 2 * patience {
		g.Expect(tickAt(49)).To(BeZero())
	}
	g.Eventually(tickAt, "1m").WithArguments(int64(50)).MustPassRepeatedly(patience).Should(Equal(2))
	g.Expect([]error{<-download, <-upload}).To(HaveEach(HaveOccurred()))
	g.Expect(carries(idleClient, idleBackend)).To(Succeed())
	g.Expect(carries(proxy.connect())).To(Succeed())
}

func TestWhenMemoryIsFullItRefusesAndThenResetsWithoutWaiting(t *testing.T) {
	g, proxy := NewWithT(t), newGuarded(t)
	idleClient, idleBackend := proxy.connect()
	_, backend := proxy.connect()
	flood(backend)
	proxy.awaitClogged(25, 1)
	proxy.stalls = nil

	proxy.step(60)
	g.Expect(carries(proxy.connect())).To(And(HaveOccurred(), Not(Satisfy(os.IsTimeout))))
	g.Expect(testutil.ToFloat64(proxy.resets)).To(BeZero())
	proxy.step(70)
	g.Expect(testutil.ToFloat64(proxy.resets)).To(BeNumerically(">", 0))
	g.Expect(carries(idleClient, idleBackend)).To(Succeed())
	proxy.step(59)
	g.Expect(carries(proxy.connect())).To(Succeed())
}

func TestWhenNoneHasStalledItResetsTheNewestConnection(t *testing.T) {
	g, proxy := NewWithT(t), newGuarded(t)
	oldClient, oldBackend := proxy.connect()
	old := flood(oldBackend)
	proxy.awaitClogged(25, 1)
	oldEnds := proxy.buffers.connections()
	_, newBackend := proxy.connect()
	flood(newBackend)
	proxy.awaitClogged(25, 2)
	// Kernel buffers on the way to a steady reader make it pause for seconds, while a new connection still fills its own.
	for c, state := range proxy.stalls {
		state.ticks = 0
		if slices.Contains(oldEnds, c) {
			state.ticks = patience - 2
		}
		proxy.stalls[c] = state
	}
	// Any one end then holds all that is to be freed.
	proxy.limit = cloggedBytes

	proxy.step(70)
	g.Expect(testutil.ToFloat64(proxy.resets)).To(BeEquivalentTo(1))
	g.Expect(oldClient.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
	g.Expect(io.CopyN(io.Discard, oldClient, floodBytes)).Error().NotTo(HaveOccurred())
	g.Expect(<-old).To(Succeed())
}

func TestStalledConnectionsGoBeforeNewerOnes(t *testing.T) {
	stalled, longStalled, old, recent := new(tcp.Endpoint), new(tcp.Endpoint), new(tcp.Endpoint), new(tcp.Endpoint)
	all := stalls{stalled: {ticks: patience}, longStalled: {ticks: patience + 1}, old: {ticks: patience - 1}, recent: {}}
	order := all.toReset(arrivals{stalled: 2, longStalled: 1, old: 1, recent: 3}, 0, 1)
	NewWithT(t).Expect(order).To(HaveExactElements(
		BeIdenticalTo(longStalled), BeIdenticalTo(stalled), BeIdenticalTo(recent), BeIdenticalTo(old)))
}

func TestPooledBuffersAreGoneFromTheReadingAfterAReset(t *testing.T) {
	g, proxy := NewWithT(t), newGuarded(t)
	_, backend := proxy.connect()
	flood(backend)
	proxy.awaitClogged(25, 1)
	var pool sync.Pool
	buffer := new([smallBuffer]byte)
	pooled := weak.Make(buffer)
	pool.Put(buffer)

	proxy.step(70)
	g.Expect(pooled.Value()).To(BeNil(), "the next step would reset more connections for memory that is free")
}

func TestReadsSocketBuffersFromMemoryStat(t *testing.T) {
	g := NewWithT(t)
	g.Expect(socketBytes("anon 1\nsock_throttled 7\nsock 4096\nvmalloc 2\n")).To(BeEquivalentTo(4096))
	g.Expect(socketBytes("")).To(BeZero())
}
