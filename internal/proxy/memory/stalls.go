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

// longest returns connections that have made no progress for at least so many ticks, the longest stalled first, until
// they hold the given bytes between them.
func (s stalls) longest(ticks int, bytes int64) []*tcp.Endpoint {
	all := slices.SortedFunc(maps.Keys(s), func(a, b *tcp.Endpoint) int { return cmp.Compare(s[b].ticks, s[a].ticks) })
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
