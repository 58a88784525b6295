package ingress

import (
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

func TestStackKnowsTheLatestClients(t *testing.T) {
	g := NewWithT(t)
	network := stack.New(stack.Options{NetworkProtocols: []stack.NetworkProtocolFactory{ipv4.NewProtocol}})
	t.Cleanup(network.Close)
	g.Expect(newClients(network, 2)).Error().To(HaveOccurred(), "a stack with no interface")

	address := func(last byte) tcpip.Address { return tcpip.AddrFrom4([4]byte{100, 64, 0, last}) }
	own := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: address(9).WithPrefix()}
	g.Expect(network.CreateNIC(tailnetNIC, channel.New(0, 1280, ""))).To(BeNil())
	g.Expect(network.AddProtocolAddress(tailnetNIC, own, stack.AddressProperties{})).To(BeNil())
	network.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: tailnetNIC}})
	before := network.AllAddresses()[tailnetNIC]
	c, err := newClients(network, 2)
	g.Expect(err).NotTo(HaveOccurred())
	knownAfter := func(client string) (known []byte) {
		c.seen(netip.MustParseAddr(client))
		for last := range byte(4) {
			if c.addresses.AcquireAssignedAddress(address(last), false, stack.NeverPrimaryEndpoint, true) != nil {
				known = append(known, last)
			}
		}
		return known
	}

	g.Expect(knownAfter("fd7a:115c:a1e0::1")).To(BeEmpty())
	g.Expect(knownAfter("100.64.0.1")).To(Equal([]byte{1}))
	g.Expect(knownAfter("::ffff:100.64.0.2")).To(Equal([]byte{1, 2}))
	g.Expect(knownAfter("100.64.0.1")).To(Equal([]byte{1, 2}))
	g.Expect(knownAfter("100.64.0.3")).To(Equal([]byte{1, 3}))
	g.Expect(knownAfter("100.64.0.2")).To(Equal([]byte{2, 3}), "a client that was seen twice must go too")

	// tsnet removes the listed addresses that it does not know, and a packet for a client must still leave the device.
	g.Expect(network.AllAddresses()[tailnetNIC]).To(ConsistOf(before))
	route, failure := network.FindRoute(tailnetNIC, tcpip.Address{}, address(2), ipv4.ProtocolNumber, false)
	g.Expect(failure).To(BeNil())
	defer route.Release()
	g.Expect(route.LocalAddress()).To(Equal(address(9)))
	g.Expect(route.Loop()).To(Equal(stack.PacketOut))
}
