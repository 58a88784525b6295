package egress

import (
	"net/netip"
	"sync"

	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/types/ipproto"
	"tailscale.com/wgengine/filter"
)

// Rejections notes which of the dials in flight a peer's packet filter has turned away. A peer says so for TCP over
// IPv4. The dial goes on all the same, since a new rule may be about to reach that peer.
type Rejections struct {
	mu    sync.Mutex
	dials map[netip.AddrPort]*dials
}

// dials are those in flight to one address.
type dials struct{ open, rejections int }

// Listen must be called before the device has any peer.
func (r *Rejections) Listen(device *tstun.Wrapper) {
	next := device.PreFilterPacketInboundFromWireGuard
	device.PreFilterPacketInboundFromWireGuard = func(p *packet.Parsed, w *tstun.Wrapper) filter.Response {
		if p.IPProto == ipproto.TSMP {
			if h, ok := p.AsTailscaleRejectedHeader(); ok && (h.Reason == packet.RejectedDueToACLs || h.Reason == packet.RejectedDueToShieldsUp) {
				r.note(h.Dst)
			}
		}
		if next == nil {
			return filter.Accept
		}
		return next(p, w)
	}
}

func (r *Rejections) note(to netip.AddrPort) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.dials[to]; d != nil {
		d.rejections++
	}
}

// during runs a dial, and reports whether the peer rejected any to that address meanwhile.
func (r *Rejections) during(to netip.AddrPort, dial func()) (rejected bool) {
	r.mu.Lock()
	if r.dials == nil {
		r.dials = map[netip.AddrPort]*dials{}
	}
	if r.dials[to] == nil {
		r.dials[to] = &dials{}
	}
	d := r.dials[to]
	d.open++
	before := d.rejections
	r.mu.Unlock()

	dial()

	r.mu.Lock()
	defer r.mu.Unlock()
	d.open--
	if d.open == 0 {
		delete(r.dials, to)
	}
	return d.rejections > before
}
