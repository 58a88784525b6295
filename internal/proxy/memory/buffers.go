package memory

import (
	"reflect"
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// smallBuffer carries 10 Mbit/s on one connection with a round trip of 50 ms.
const smallBuffer = 64 << 10

// unsentField is where an endpoint counts its send queue. No socket option gives that.
var unsentField = func() []int {
	queue, _ := reflect.TypeFor[tcp.Endpoint]().FieldByName("sndQueueInfo")
	used, _ := queue.Type.FieldByName("SndBufUsed")
	return slices.Concat(queue.Index, used.Index)
}()

// heldBy returns the bytes in a connection's buffers.
func heldBy(c *tcp.Endpoint) int64 {
	unread, _ := c.GetSockOptInt(tcpip.ReceiveQueueSizeOption)
	c.LockUser()
	defer c.UnlockUser()
	return int64(unread) + reflect.ValueOf(c).Elem().FieldByIndex(unsentField).Int()
}

// buffers sets the size of a stack's TCP buffers.
type buffers struct {
	stack *stack.Stack
	// send and receive are the usual sizes.
	send    tcpip.TCPSendBufferSizeRangeOption
	receive tcpip.TCPReceiveBufferSizeRangeOption
}

// These options fail only on a stack without TCP, or for a range that is out of order.
func newBuffers(network *stack.Stack) *buffers {
	b := &buffers{stack: network}
	_ = network.TransportProtocolOption(tcp.ProtocolNumber, &b.send)
	_ = network.TransportProtocolOption(tcp.ProtocolNumber, &b.receive)
	return b
}

// shrink applies to new connections and to the send buffers of the given ones. Their receive buffers only stop
// growing: one that shrinks below what it holds out of order drops the segment that would fill the gap.
func (b *buffers) shrink(connections []*tcp.Endpoint) {
	b.set(tcpip.TCPSendBufferSizeRangeOption{Min: b.send.Min, Default: smallBuffer, Max: smallBuffer},
		// The stack offers its peer half of a receive buffer.
		tcpip.TCPReceiveBufferSizeRangeOption{Min: b.receive.Min, Default: 2 * smallBuffer, Max: 2 * smallBuffer})
	for _, c := range connections {
		c.SocketOptions().SetSendBufferSize(smallBuffer, false)
	}
}

// release lets the stack grow each buffer again as it sees fit. To grow one from here could leave its writer asleep.
func (b *buffers) release() { b.set(b.send, b.receive) }

func (b *buffers) set(send tcpip.TCPSendBufferSizeRangeOption, receive tcpip.TCPReceiveBufferSizeRangeOption) {
	_ = b.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &send)
	_ = b.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &receive)
}

// connections includes those that were closed here and still have data to send.
func (b *buffers) connections() []*tcp.Endpoint {
	var all []*tcp.Endpoint
	for _, endpoint := range b.stack.RegisteredEndpoints() {
		if c, ok := endpoint.(*tcp.Endpoint); ok && c.EndpointState() != tcp.StateListen {
			all = append(all, c)
		}
	}
	return all
}
