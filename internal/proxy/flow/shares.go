package flow

import (
	"context"
	"sync"

	"github.com/tailspan/tailspan/internal/fair"
	"github.com/tailspan/tailspan/internal/proxy/stream"
	"github.com/tailspan/tailspan/internal/routes"
)

// About how much memory each takes, besides the data that waits in its buffers. These only decide who gives way.
const (
	connectionBytes = 32 << 10
	udpFlowBytes    = 48 << 10
	requestBytes    = 64 << 10
)

// maxDisplaced bounds how many places one newcomer ends.
const maxDisplaced = 64

// place is a connection, a UDP flow or a request.
type place struct {
	route *Route
	// protocol is blank for a request.
	protocol routes.Protocol
	bytes    int64
	// ctx ends when the place must be given up.
	ctx    context.Context
	cancel context.CancelFunc

	// The rest is guarded by the lock of shares.
	account fair.Account
	waiting int64
	sockets []*stream.Conn
	gone    bool
}

// shares decides who gets a place, and who loses one for it.
type shares struct {
	mu               sync.Mutex
	tcp, udp, memory fair.Holdings[*place]
	bySocket         map[*stream.Conn]*place
	// busy are the places that had data waiting when they were last weighed.
	busy           []*place
	uncapped, full bool
	// ceiling is what the places may take together while memory is full.
	ceiling int64
}

// accountOf takes the ID of a part of the route that may be another owner's, or anything else for the route's own.
func (r *Route) accountOf(part string) fair.Account {
	if owner := routes.Owner(part); owner != "" {
		return fair.Account{Owner: owner, Name: part}
	}
	return fair.Account{Owner: routes.Owner(r.id), Name: r.id}
}

// take returns a place, or nil if there is none for this account.
func (r *Route) take(protocol routes.Protocol, account fair.Account, bytes int64) *place {
	if r.ctx.Err() != nil {
		return nil
	}
	p := &place{route: r, protocol: protocol, account: account, bytes: bytes}
	p.ctx, p.cancel = context.WithCancel(r.ctx)
	displaced, refusal := r.tracker.shares.admit(p)
	for _, other := range displaced {
		other.route.refuse("displaced")
		other.cancel()
	}
	if refusal != "" {
		p.cancel()
		r.refuse(refusal)
		return nil
	}
	return p
}

// counted returns the holdings in which a place counts as one, if any, and their limit.
func (s *shares) counted(p *place) (*fair.Holdings[*place], int64) {
	switch {
	case p.protocol == routes.UDP:
		return &s.udp, MaxUDPFlows
	case p.protocol == routes.TCP && !s.uncapped:
		return &s.tcp, MaxConnections
	}
	return nil, 0
}

func (s *shares) admit(p *place) (displaced []*place, refusal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var first *place
	if counted, limit := s.counted(p); counted != nil && counted.Total() >= limit {
		first, _ = counted.Yielder(p.account, 1)
		if first == nil {
			return nil, "limit"
		}
	}
	if s.full {
		if _, ok := s.memory.Yielder(p.account, p.bytes); !ok {
			return nil, "memory"
		}
	}
	if first != nil {
		s.removeLocked(first)
		displaced = append(displaced, first)
	}
	for s.full && s.memory.Total()+p.bytes > s.ceiling && len(displaced) < maxDisplaced {
		next, ok := s.memory.Yielder(p.account, p.bytes)
		if !ok {
			break
		}
		s.removeLocked(next)
		displaced = append(displaced, next)
	}
	s.addLocked(p)
	return displaced, ""
}

func (s *shares) addLocked(p *place) {
	s.memory.Add(p, p.account, p.bytes+p.waiting)
	if counted, _ := s.counted(p); counted != nil {
		counted.Add(p, p.account, 1)
	}
}

func (s *shares) removeLocked(p *place) {
	p.gone = true
	s.memory.Remove(p)
	s.tcp.Remove(p)
	s.udp.Remove(p)
	for _, socket := range p.sockets {
		delete(s.bySocket, socket)
	}
}

// release gives the place back.
func (p *place) release() {
	p.cancel()
	s := &p.route.tracker.shares
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeLocked(p)
}

// own has the data that waits in a socket count for the place.
func (p *place) own(socket *stream.Conn) {
	s := &p.route.tracker.shares
	s.mu.Lock()
	defer s.mu.Unlock()
	if !p.gone {
		p.sockets, s.bySocket[socket] = append(p.sockets, socket), p
	}
}

// Assign has a client's connection inside Serve count for a part of the route, such as one namespace's rules on a
// shared Gateway.
func (r *Route) Assign(client *stream.Conn, part string) {
	s, account := &r.tracker.shares, r.accountOf(part)
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.bySocket[client]; p != nil && p.account != account {
		p.account = account
		s.addLocked(p)
	}
}

// Request takes a place for an HTTP request, and assigns its connection to the same part of the route. extra is the memory
// that it takes beyond the usual. It returns what gives the place back, or nil if the request is to be refused.
// If the request must give way, abort is called, but never once leave has returned.
func (r *Route) Request(client *stream.Conn, part string, extra int64, abort func()) (leave func()) {
	r.Assign(client, part)
	p := r.take("", r.accountOf(part), requestBytes+extra)
	if p == nil {
		return nil
	}
	var aborting sync.WaitGroup
	aborting.Add(1)
	stop := context.AfterFunc(p.ctx, func() {
		defer aborting.Done()
		abort()
	})
	return func() {
		if !stop() {
			aborting.Wait()
		}
		p.release()
	}
}

// Uncap leaves memory as the only limit on TCP connections.
func (t *Tracker) Uncap() {
	t.shares.mu.Lock()
	defer t.shares.mu.Unlock()
	t.shares.uncapped = true
}

// SetFull says whether memory is short. A newcomer is then admitted only in the place of one who holds more.
func (t *Tracker) SetFull(full bool) {
	s := &t.shares
	s.mu.Lock()
	defer s.mu.Unlock()
	s.full, s.ceiling = full, s.memory.Total()
}

// Full reports what SetFull last said.
func (t *Tracker) Full() bool {
	t.shares.mu.Lock()
	defer t.shares.mu.Unlock()
	return t.shares.full
}

// Squeeze has the next newcomers displace more than they take, for when memory has gone on filling.
func (t *Tracker) Squeeze() {
	s := &t.shares
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ceiling = min(s.ceiling, s.memory.Total()*9/10)
}

// Weigh takes the memory of the data that waits in each busy socket. It returns the sockets of the owners that hold less than
// an equal share of all that is held, which are to be spared.
func (t *Tracker) Weigh(waiting map[*stream.Conn]int64) (modest map[*stream.Conn]bool) {
	s := &t.shares
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.busy {
		p.waiting = 0
		s.memory.Resize(p, p.bytes)
	}
	s.busy = nil
	for socket, bytes := range waiting {
		if p := s.bySocket[socket]; p != nil {
			p.waiting += bytes
			s.memory.Resize(p, p.bytes+p.waiting)
			s.busy = append(s.busy, p)
		}
	}
	held := s.memory.ByOwner()
	if len(held) < 2 {
		return nil
	}
	modest = map[*stream.Conn]bool{}
	for socket, p := range s.bySocket {
		if held[p.account.Owner] < s.memory.Total()/int64(len(held)) {
			modest[socket] = true
		}
	}
	return modest
}
