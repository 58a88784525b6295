package flow

import (
	"net"
	"net/netip"
	"sync"
)

// Ends identifies a TCP connection.
type Ends struct{ Local, Remote netip.AddrPort }

func endsOf(conn net.Conn) Ends {
	convert := func(address net.Addr) netip.AddrPort {
		tcp, _ := address.(*net.TCPAddr)
		return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
	}
	return Ends{Local: convert(conn.LocalAddr()), Remote: convert(conn.RemoteAddr())}
}

// joined holds the TCP connections that are being copied between.
type joined struct {
	mu    sync.Mutex
	pairs map[*[2]net.Conn]struct{}
}

// add returns the function that takes the pair out again.
func (j *joined) add(client, backend net.Conn) (remove func()) {
	pair := &[2]net.Conn{client, backend}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.pairs == nil {
		j.pairs = map[*[2]net.Conn]struct{}{}
	}
	j.pairs[pair] = struct{}{}
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.pairs, pair)
	}
}

// Cut resets whatever the given connections are joined to. A copy that waits for a slow reader would not notice
// that its source has gone.
func (t *Tracker) Cut(connections map[Ends]bool) {
	var others []net.Conn
	t.joined.mu.Lock()
	for pair := range t.joined.pairs {
		for i, conn := range pair {
			if connections[endsOf(conn)] {
				others = append(others, pair[1-i])
			}
		}
	}
	t.joined.mu.Unlock()
	for _, conn := range others {
		abort(conn)
	}
}
