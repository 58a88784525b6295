package httpproxy

import (
	"net/http"
	"sync"
	"time"

	"github.com/tailspan/tailspan/internal/fair"
	"github.com/tailspan/tailspan/internal/proxy/stream"
)

// streamWindow is how much of a response an HTTP/2 backend may send ahead of the client. net/http would allow 4 MiB for
// each stream, which no other limit covers.
const streamWindow = 256 << 10

// routeWithinLimits is route. Requests can pile up at regular expressions, and so count for the whole route meanwhile.
func (x *exchange) routeWithinLimits() (status int) {
	if p := x.conn.site.port(x.conn.port); p != nil && p.patterned {
		leave := x.hold(nil, "", 0)
		if leave == nil {
			return http.StatusServiceUnavailable
		}
		defer leave()
	}
	return x.route()
}

// replayBytes returns the most memory that the request's body takes while it is kept for another attempt.
func (x *exchange) replayBytes() int64 {
	if x.match.rule.retry == nil || x.r.ContentLength == 0 {
		return 0
	}
	// One buffer is being filled, and one may have been added beyond the limit.
	return replayLimit(x.r.ContentLength) + 2*bufferBytes
}

// hold takes a place in the proxy's memory for the request, on behalf of a rule set, for which the socket then counts too.
// It returns what gives the place back, or nil if there is none.
func (x *exchange) hold(socket *stream.Conn, set string, body int64) (leave func()) {
	// The head is kept as it came and as it is sent on.
	const copies, lineBytes = 2, 64
	head := len(x.r.RequestURI)
	for name, values := range x.r.Header {
		for _, value := range values {
			head += lineBytes + len(name) + len(value)
		}
	}
	extra, abort := int64(copies*head)+body, x.conn.socket.Reset
	if x.r.ProtoMajor == 2 {
		// A deadline in the past resets this one stream.
		extra, abort = extra+streamWindow/2, func() { _ = http.NewResponseController(x.w).SetWriteDeadline(time.Unix(1, 0)) }
	}
	return x.conn.flows.Request(socket, set, extra, abort)
}

// mirrorSlots counts the copies that are on their way to mirrors, so that one owner's slow mirror leaves room for the others'.
type mirrorSlots struct {
	mu    sync.Mutex
	total int64
	held  map[string]int64
}

func (m *mirrorSlots) take(owner string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !fair.MayTake(m.held[owner], maxMirrors-m.total, maxMirrors/8) {
		return false
	}
	if m.held == nil {
		m.held = map[string]int64{}
	}
	m.total++
	m.held[owner]++
	return true
}

func (m *mirrorSlots) release(owner string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total--
	m.held[owner]--
	if m.held[owner] == 0 {
		delete(m.held, owner)
	}
}
