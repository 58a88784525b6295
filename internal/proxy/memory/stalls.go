package memory

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/tailspan/tailspan/internal/proxy/flow"
)

const (
	cloggedBytes = 16 << 10
	// progressSegments are more than the probes and window updates that a stalled connection gets in some seconds.
	progressSegments = 16
)

// stalls holds the connections that had data waiting at the last tick.
type stalls map[*tcp.Endpoint]stall

// stall is the ticks since a connection last made progress, and the segments that it had received by then.
type stall struct {
	ticks    int
	segments uint64
	held     int64
}

func (s stalls) next(connections []*tcp.Endpoint) stalls {
	next := stalls{}
	for _, c := range connections {
		held := heldBy(c)
		if held < cloggedBytes {
			continue
		}
		now := stall{held: held, segments: c.Stats().(*tcp.Stats).SegmentsReceived.Value()}
		if last, ok := s[c]; ok && now.segments-last.segments < progressSegments {
			now.ticks, now.segments = last.ticks+1, last.segments
		}
		next[c] = now
	}
	return next
}

// arrivals holds the tick at which each connection was first seen.
type arrivals map[*tcp.Endpoint]int

func (a arrivals) next(connections []*tcp.Endpoint, now int) arrivals {
	next := make(arrivals, len(connections))
	for _, c := range connections {
		next[c] = cmp.Or(a[c], now)
	}
	return next
}

// toReset returns connections that have made no progress for at least so many ticks, until they hold the given bytes
// between them. The longest stalled come first, and then the newest: a steady reader behind large kernel buffers also
// pauses for a second or two, so a short pause says little.
func (s stalls) toReset(arrived arrivals, ticks int, bytes int64) []*tcp.Endpoint {
	overdue := func(c *tcp.Endpoint) int { return max(s[c].ticks-patience, -1) }
	all := slices.SortedFunc(maps.Keys(s), func(a, b *tcp.Endpoint) int {
		return cmp.Or(cmp.Compare(overdue(b), overdue(a)), cmp.Compare(arrived[b], arrived[a]), cmp.Compare(s[b].ticks, s[a].ticks))
	})
	for i, c := range all {
		if bytes <= 0 || s[c].ticks < ticks {
			return all[:i]
		}
		bytes -= s[c].held
	}
	return all
}

func (s stalls) bytes() (sum int64) {
	for _, state := range s {
		sum += state.held
	}
	return sum
}

func endsOf(c *tcp.Endpoint) flow.Ends {
	convert := func(full tcpip.FullAddress, _ tcpip.Error) netip.AddrPort {
		address, _ := netip.AddrFromSlice(full.Addr.AsSlice())
		return netip.AddrPortFrom(address.Unmap(), full.Port)
	}
	return flow.Ends{Local: convert(c.GetLocalAddress()), Remote: convert(c.GetRemoteAddress())}
}
