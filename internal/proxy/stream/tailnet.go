package stream

import (
	"math"
	"net"
	"net/netip"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/tailspan/tailspan/internal/proxy/private"
)

// NIC is the only interface of tsnet's network stack.
const NIC = 1

// timeWait outlasts a repeated FIN, and ends before a client repeats its SYN. The stack ignores a SYN from a port
// whose last connection it holds in TIME_WAIT, so a client that reused a port would otherwise hang for up to a minute.
const timeWait = 500 * time.Millisecond

// Options is the public way to tune TCP on a device's network stack.
type Options interface {
	SetTransportProtocolOption(tcpip.TransportProtocolNumber, tcpip.SettableTransportProtocolOption) tcpip.Error
}

// Tailnet is the part of a group that is on the device's own network stack.
type Tailnet struct {
	*Group
	Options Options
	// Stack is nil if it could not be found. Connections are then carried, but cannot be watched or reset.
	Stack *stack.Stack
}

// Tailnet prepares a device's network stack for the group's connections. It leaves Reno on and RACK off: docs/performance.md says why.
func (g *Group) Tailnet(options Options, network *stack.Stack) *Tailnet {
	// These options fail only on a stack without TCP, or for a time that is too short to be a ProxyClass's.
	_ = options.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPTimeWaitTimeoutOption(timeWait)))
	_ = options.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPMaxRTOOption(g.maxBackoff())))
	return &Tailnet{Group: g, Options: options, Stack: network}
}

// Add adds a connection. Its addresses are given because the stack forgets them at a reset.
func (t *Tailnet) Add(conn net.Conn, local, remote netip.AddrPort) *Conn {
	s := &netstack{addressed: addressed{opaque{conn}, local, remote}}
	if t.Stack == nil {
		return t.add(s.addressed)
	}
	s.endpoint = endpointOf(t.Stack, local, remote)
	return t.add(s)
}

// endpointOf returns nil if the stack has no such connection.
func endpointOf(network *stack.Stack, local, remote netip.AddrPort) *tcp.Endpoint {
	protocol := header.IPv6ProtocolNumber
	if local.Addr().Is4() {
		protocol = header.IPv4ProtocolNumber
	}
	endpoint, _ := network.FindTransportEndpoint(protocol, tcp.ProtocolNumber, stack.TransportEndpointID{
		LocalAddress: tcpip.AddrFromSlice(local.Addr().AsSlice()), LocalPort: local.Port(),
		RemoteAddress: tcpip.AddrFromSlice(remote.Addr().AsSlice()), RemotePort: remote.Port(),
	}, NIC).(*tcp.Endpoint)
	return endpoint
}

// Buffered is a connection whose buffers are in the proxy's own memory.
type Buffered struct {
	*Conn
	Options *tcpip.SocketOptions
}

// Unread returns the memory of what has arrived, in order or not, and has not been read.
func (b Buffered) Unread() int64 {
	_, unread := b.queued()
	return unread
}

// Connections includes those that were closed here and still have data to send.
func (t *Tailnet) Connections() []Buffered {
	var found []Buffered
	for _, c := range t.all() {
		if s, ok := c.socket.(*netstack); ok && s.endpoint != nil {
			found = append(found, Buffered{c, s.endpoint.SocketOptions()})
		}
	}
	return found
}

// addressed is a connection that remembers its addresses.
type addressed struct {
	opaque
	local, remote netip.AddrPort
}

func (a addressed) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(a.local) }
func (a addressed) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(a.remote) }

// netstack is a connection on the tailnet.
type netstack struct {
	addressed
	// endpoint is nil if the connection was reset before it could be looked up.
	endpoint *tcp.Endpoint

	writing sync.Mutex
	ramp    ramp
	// hearing is used only by Tailnet.Run.
	hearing hearing
}

// tune leaves out the backoff, which is the whole stack's.
func (s *netstack) tune(keepAlive net.KeepAliveConfig, _ time.Duration) {
	if s.endpoint == nil {
		return
	}
	// These options take any value.
	_ = s.endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(keepAlive.Idle)))
	_ = s.endpoint.SetSockOpt(new(tcpip.KeepaliveIntervalOption(keepAlive.Interval)))
	_ = s.endpoint.SetSockOptInt(tcpip.KeepaliveCountOption, keepAlive.Count)
	s.endpoint.SocketOptions().SetKeepAlive(true)
}

func (s *netstack) Write(p []byte) (written int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for n := 0; written < len(p) && err == nil; written += n {
		n, err = s.addressed.Write(p[written:][:s.ramp.allow(len(p)-written, s.progress)])
	}
	return written, err
}

func (s *netstack) progress() progress {
	var info tcpip.TCPInfoOption
	if s.endpoint == nil || s.endpoint.GetSockOpt(&info) != nil {
		return progress{}
	}
	unsent, _ := s.queued()
	return progress{unacknowledged: unsent, roundTrip: info.RTT, hasLost: info.SndSsthresh < math.MaxInt32}
}

func (s *netstack) state() state {
	if s.endpoint == nil {
		return state{ended: true}
	}
	now := state{segments: s.endpoint.Stats().(*tcp.Stats).SegmentsReceived.Value(), probing: true}
	switch s.endpoint.EndpointState() {
	case tcp.StateCloseWait, tcp.StateLastAck, tcp.StateClosing, tcp.StateTimeWait:
		now.finished = true
	case tcp.StateClose:
		now.ended, now.finished = true, true
	case tcp.StateError:
		now.ended = true
	}
	return now
}

func (s *netstack) queued() (unsent, unread int64) {
	if s.endpoint == nil {
		return 0, 0
	}
	return private.Queued(s.endpoint)
}

func (s *netstack) abort() {
	if !s.state().ended {
		s.endpoint.Abort()
	}
	_ = s.Close()
}

// AddrPort returns a TCP or UDP address in its plain form, and the zero value for nil.
func AddrPort(addr net.Addr) netip.AddrPort {
	if a, ok := addr.(interface{ AddrPort() netip.AddrPort }); ok {
		return netip.AddrPortFrom(a.AddrPort().Addr().Unmap(), a.AddrPort().Port())
	}
	return netip.AddrPort{}
}
