package stream

import (
	"bytes"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/types/ipproto"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack/gro"
)

// finDelay is half of Linux's shortest delay of an acknowledgement, so every peer allows for it.
const finDelay = 20 * time.Millisecond

// ends names a connection.
type ends struct{ local, remote netip.AddrPort }

// fin is a peer's FIN whose acknowledgement has not left.
type fin struct {
	// next is the number that acknowledges it.
	next uint32
	// held is the stack's own acknowledgement, which is sent when timer fires.
	held  []byte
	timer *time.Timer
}

type fins struct {
	device *tstun.Wrapper
	// pending is set while waiting has entries. It spares most packets the lock.
	pending atomic.Bool

	mu      sync.Mutex
	waiting map[ends]*fin
}

// DelayFINAcks lets the proxy's own FIN acknowledge a peer's, as a kernel does. The device's stack would answer at once, with
// one more packet of the five that it sends for a brief connection. It must be called before the device has any peer.
func DelayFINAcks(device *tstun.Wrapper, network *stack.Stack) {
	f := &fins{device: device, waiting: map[ends]*fin{}}
	receive := device.PostFilterPacketInboundFromWireGuard
	device.PostFilterPacketInboundFromWireGuard = func(p *packet.Parsed, w *tstun.Wrapper, batch *gro.GRO) (filter.Response, *gro.GRO) {
		if isBare(p, packet.TCPFin|packet.TCPAck) {
			// In any other state the FIN is a repeat, or the proxy has sent its own.
			if e := endpointOf(network, p.Dst, p.Src); e != nil && e.EndpointState() == tcp.StateEstablished {
				f.await(ends{p.Dst, p.Src}, header.TCP(p.Transport()).SequenceNumber()+1)
			}
		}
		return receive(p, w, batch)
	}
	// No other hook sees the stack's packets. Its usual owner is a feature that the proxy is not built with.
	device.PreFilterPacketOutboundToWireGuardAppConnectorIntercept = func(p *packet.Parsed, _ *tstun.Wrapper) filter.Response {
		if f.pending.Load() && p.IPProto == ipproto.TCP && f.hold(p) {
			return filter.DropSilently
		}
		return filter.Accept
	}
}

// isBare reports whether a packet is a TCP segment with just these flags, and no data.
func isBare(p *packet.Parsed, flags packet.TCPFlag) bool {
	return p.IPProto == ipproto.TCP && p.TCPFlags == flags && len(p.Payload()) == 0
}

func (f *fins) await(conn ends, next uint32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiting[conn] == nil {
		f.waiting[conn] = &fin{next: next, timer: time.AfterFunc(finDelay, func() { f.release(conn) })}
		f.pending.Store(true)
	}
}

// hold takes a segment that is about to leave, and keeps it if it is the first acknowledgement of a FIN and nothing more.
func (f *fins) hold(p *packet.Parsed) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	conn := ends{p.Src, p.Dst}
	w := f.waiting[conn]
	switch {
	case w == nil || header.TCP(p.Transport()).AckNumber() != w.next:
		return false
	case w.held == nil && isBare(p, packet.TCPAck):
		w.held = bytes.Clone(p.Buffer())
		return true
	}
	f.forgetLocked(conn)
	return false
}

// forgetLocked returns the acknowledgement that was held, if any.
func (f *fins) forgetLocked(conn ends) []byte {
	w := f.waiting[conn]
	if w == nil {
		return nil
	}
	w.timer.Stop()
	delete(f.waiting, conn)
	f.pending.Store(len(f.waiting) > 0)
	return w.held
}

func (f *fins) release(conn ends) {
	f.mu.Lock()
	held := f.forgetLocked(conn)
	f.mu.Unlock()
	if held == nil {
		return
	}
	// The stack leaves the checksum to a step after the hook.
	var p packet.Parsed
	p.Decode(held)
	segment := header.TCP(p.Transport())
	segment.SetChecksum(0)
	addresses := tun.PseudoHeaderChecksum(uint8(ipproto.TCP), p.Src.Addr().AsSlice(), p.Dst.Addr().AsSlice(), uint16(len(segment)))
	segment.SetChecksum(^tun.Checksum(segment, addresses))
	// This fails only for a packet that is too large.
	_ = f.device.InjectOutbound(held)
}
