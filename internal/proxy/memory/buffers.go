package memory

import (
	"errors"
	"reflect"
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"tailscale.com/wgengine/netstack"
)

// smallBuffer carries 10 Mbit/s on one connection with a round trip of 50 ms.
const smallBuffer = 64 << 10

// StackOf returns the network stack inside a device, which tsnet keeps to itself.
func StackOf(device *netstack.Impl) (*stack.Stack, error) {
	var field reflect.Value
	if device != nil {
		field = reflect.ValueOf(device).Elem().FieldByName("ipstack")
	}
	if !field.IsValid() || field.Type() != reflect.TypeFor[*stack.Stack]() {
		return nil, errors.New("the tailnet device has an unknown network stack")
	}
	return (*stack.Stack)(field.UnsafePointer()), nil
}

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

// buffers sets the size of a stack's TCP send buffers. It leaves receive buffers alone: one that shrinks below what it
// holds out of order drops the segment that would fill the gap.
type buffers struct {
	stack *stack.Stack
	usual tcpip.TCPSendBufferSizeRangeOption
}

// The option fails only on a stack without TCP, or for a range that is out of order.
func newBuffers(network *stack.Stack) *buffers {
	b := &buffers{stack: network}
	_ = network.TransportProtocolOption(tcp.ProtocolNumber, &b.usual)
	return b
}

// shrink applies to new connections and the given ones. What a buffer already holds stays in it.
func (b *buffers) shrink(connections []*tcp.Endpoint) {
	small := tcpip.TCPSendBufferSizeRangeOption{Min: b.usual.Min, Default: smallBuffer, Max: smallBuffer}
	_ = b.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &small)
	for _, c := range connections {
		c.SocketOptions().SetSendBufferSize(smallBuffer, false)
	}
}

// release lets the stack grow each buffer again as it sees fit. To grow one from here could leave its writer asleep.
func (b *buffers) release() { _ = b.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &b.usual) }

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
