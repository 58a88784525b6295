package egress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"

	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

var (
	errNoExit = errors.New("the pool's exit node is not available")

	noExit = exitUnavailable("the proxies see no approved exit node with the name or tag in the pool's spec.exitNode; " +
		"check that, and that the tailnet's policy grants the proxies' tags autogroup:internet")
	silentExit = exitUnavailable("every exit node with the name or tag in the pool's spec.exitNode is offline or does not answer; " +
		"bring one back")
)

func exitUnavailable(message string) *routes.Failure {
	return &routes.Failure{Reason: reasons.ExitNodeUnavailable, Message: message}
}

// exitNode is a peer that offers the internet.
type exitNode struct {
	*peer
	id   tailcfg.StableNodeID
	name string
	// knownAs holds its full name, addresses and tags, in lower case.
	knownAs []string
	// resolvers has its own, if it has one.
	resolvers []resolver
}

func newExitNode(p *peer, device *ipnstate.PeerStatus) *exitNode {
	e := &exitNode{peer: p, id: device.ID, name: canonical(device.DNSName)}
	e.knownAs = []string{e.name}
	for _, address := range device.TailscaleIPs {
		e.knownAs = append(e.knownAs, address.String())
	}
	for i := 0; device.Tags != nil && i < device.Tags.Len(); i++ {
		e.knownAs = append(e.knownAs, strings.ToLower(device.Tags.At(i)))
	}
	for _, url := range device.PeerAPIURL {
		if address, err := netip.ParseAddrPort(strings.TrimPrefix(url, "http://")); err == nil && address.Addr() == p.address {
			e.resolvers = []resolver{{address: address, http: true}}
		}
	}
	return e
}

// exitState is what the table asks for, and what has come of it.
type exitState struct {
	asked, name string
	key         key.NodePublic
	failure     *routes.Failure
}

// settle records the outcome of steering for what was asked, and reports whether that is news. As with a target, the last
// verdict stands while another is on its way.
func (s *exitState) settle(asked string, d *directory) bool {
	next := exitState{asked: asked, failure: d.exitFailure}
	if d.exit != nil {
		next.name, next.key = d.exit.name, d.exit.key
	}
	if asked != s.asked || next == *s || next.failure == connecting {
		return false
	}
	*s = next
	return true
}

// steer has the device use an exit node that works, if one is asked for. It returns the directory with that in it.
func (m *monitor) steer(known *directory, used map[key.NodePublic]*link) (_ *directory, asked string) {
	d := *known
	m.mu.Lock()
	asked = m.exit.asked
	if asked != "" {
		d.exit, d.exitFailure = m.choose(known.exitsNamed(asked), used)
	}
	m.mu.Unlock()
	if err := m.tailnet.useExit(m.ctx, cmp.Or(d.exit, &exitNode{}).id); err != nil {
		m.log.Error(err, "Could not change the exit node")
		d.exit, d.exitFailure = nil, connecting
	}
	return &d, asked
}

// exitsNamed completes a label with the tailnet's own domain, since a device that is shared in can have the same one.
func (d *directory) exitsNamed(asked string) []*exitNode {
	return slices.DeleteFunc(slices.Clone(d.exits), func(e *exitNode) bool {
		return !slices.Contains(e.knownAs, asked) && e.name != asked+"."+d.domain
	})
}

// choose keeps the exit node in use for as long as it answers, since a change ends connections. Otherwise it takes the first
// by name that does, so that replicas agree.
func (m *monitor) choose(fitting []*exitNode, used map[key.NodePublic]*link) (*exitNode, *routes.Failure) {
	if i := slices.IndexFunc(fitting, func(e *exitNode) bool { return e.id == m.tailnet.exit }); i >= 0 {
		// No client need be the one to find it gone.
		if l := m.links[fitting[i].key]; l != nil {
			l.doubtful = true
		}
		if m.link(fitting[i].peer, used).works {
			return fitting[i], nil
		}
	}
	slices.SortFunc(fitting, func(a, b *exitNode) int { return strings.Compare(a.name, b.name) })
	for _, e := range fitting {
		m.link(e.peer, used)
	}
	for _, e := range fitting {
		if l := used[e.key]; l.works {
			return e, nil
		} else if !l.ping.done && e.online {
			return nil, connecting
		}
	}
	if len(fitting) == 0 {
		return nil, noExit
	}
	return nil, silentExit
}

// useExit takes "" for none.
func (t *tailnet) useExit(ctx context.Context, id tailcfg.StableNodeID) error {
	if id == t.exit {
		return nil
	}
	_, err := t.local.EditPrefs(ctx, &ipn.MaskedPrefs{Prefs: ipn.Prefs{ExitNodeID: id}, ExitNodeIDSet: true})
	if err == nil {
		t.exit = id
	}
	return err
}

// needsExit reports whether some of a set is on the internet.
func (d *directory) needsExit(set *routes.Set) bool {
	return slices.ContainsFunc(set.Domains, func(domain routes.Domain) bool { return d.isPublic(string(domain)) }) ||
		slices.ContainsFunc(set.CIDRs, func(r netip.Prefix) bool { return routes.Internet.OverlapsPrefix(r) && d.router(r.Addr()) == nil })
}

// followExit takes the monitor's word on the exit node. It resets the connections through any other, which would hang.
func (p *Plane) followExit() {
	before := p.exit
	p.monitor.mu.Lock()
	p.exit = p.monitor.exit
	p.monitor.mu.Unlock()
	if p.exit == before || p.exit.failure == connecting {
		return
	}
	for _, held := range p.permits {
		held.end(func(c *call) bool { return !c.exit.IsZero() && c.exit != p.exit.key })
	}
}

// Report implements plane.Reporter.
func (p *Plane) Report(ack *routes.Ack) {
	ack.ExitNode, ack.Coverage, ack.Names = nil, p.everyPort.coverage(), true
	if p.exit.asked != "" {
		ack.ExitNode = &routes.ExitNode{Asked: p.exit.asked, Name: p.exit.name, Failure: p.exit.failure}
	}
}

// post asks an exit node's resolver, which speaks RFC 8484 inside WireGuard. It returns nil if there is no reply.
func (t *tailnet) post(ctx context.Context, query *dns.Msg, to netip.AddrPort) *dns.Msg {
	packed, err := query.Pack()
	if err != nil {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+to.String()+"/dns-query", bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	request.Header.Set("Content-Type", "application/dns-message")
	// A transport's own context for a dial would outlast the query.
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return t.connect(ctx, routes.TCP, to)
	}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, dns.MaxMsgSize))
	if reply := new(dns.Msg); err == nil && response.StatusCode == http.StatusOK && reply.Unpack(body) == nil {
		return reply
	}
	return nil
}
