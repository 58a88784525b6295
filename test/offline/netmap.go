package offline

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"
)

// FunnelTag marks devices that may hand Funnel connections to their peers, as Tailscale's own relays do.
const FunnelTag = "tag:funnel-relay"

// snapshot is what all clients' maps share. It is built once per change and never edited.
type snapshot struct {
	// peers keeps the pointer of a device that did not change, so streams compare pointers.
	peers    map[tailcfg.NodeID]*tailcfg.Node
	carried  map[*node][]netip.Prefix
	records  []tailcfg.DNSRecord
	splitDNS map[string][]*dnstype.Resolver
	filter   []tailcfg.FilterRule
}

func (s *Server) snapshot() *snapshot {
	if !s.stale {
		return s.snap
	}
	next := &snapshot{
		peers:    make(map[tailcfg.NodeID]*tailcfg.Node, len(s.nodes)),
		carried:  s.elect(),
		splitDNS: map[string][]*dnstype.Resolver{},
		filter:   s.packetFilter(),
	}
	for _, n := range s.nodes {
		if n.disco.IsZero() {
			continue // no peer could talk to it yet
		}
		peer := s.peerNode(n, next.carried[n])
		if old := s.snap.peers[n.id]; reflect.DeepEqual(old, peer) {
			peer = old
		}
		next.peers[n.id] = peer
	}
	for _, name := range slices.Sorted(maps.Keys(s.services)) {
		for _, addr := range s.services[name].Addrs {
			next.records = append(next.records, tailcfg.DNSRecord{Name: s.fqdn(name.WithoutPrefix()), Value: addr.String()})
		}
	}
	for domain, servers := range s.splitDNS {
		for _, server := range servers {
			next.splitDNS[domain] = append(next.splitDNS[domain], &dnstype.Resolver{Addr: server})
		}
	}
	s.snap, s.stale = next, false
	return next
}

// elect picks one device for each subnet route and Service address, and returns what each device carries.
// The present primary stays unless it is offline and another is online; otherwise the oldest wins.
func (s *Server) elect() map[*node][]netip.Prefix {
	rank := func(n *node, route netip.Prefix) (score int) {
		if n.online() {
			score += 2
		}
		if s.primaries[route] == n {
			score++
		}
		return score
	}
	winners := map[netip.Prefix]*node{}
	for _, n := range s.nodes {
		for _, route := range slices.Concat(n.activeRoutes(), s.servedAddrs(n)) {
			if best := winners[route]; !tsaddr.IsExitRoute(route) && (best == nil || rank(n, route) > rank(best, route)) {
				winners[route] = n
			}
		}
	}
	s.primaries = winners
	carried := map[*node][]netip.Prefix{}
	for _, route := range slices.SortedFunc(maps.Keys(winners), netip.Prefix.Compare) {
		carried[winners[route]] = append(carried[winners[route]], route)
	}
	return carried
}

// activeRoutes returns the routes that are both advertised and approved.
func (n *node) activeRoutes() []netip.Prefix {
	if n.loggedOut {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.hostinfo.RoutableIPs), func(route netip.Prefix) bool {
		_, approved := slices.BinarySearchFunc(n.approved, route, netip.Prefix.Compare)
		return !approved
	})
}

// peerNode describes n to other devices.
func (s *Server) peerNode(n *node, carried []netip.Prefix) *tailcfg.Node {
	hi := n.hostinfo
	exit := slices.DeleteFunc(n.activeRoutes(), func(route netip.Prefix) bool { return !tsaddr.IsExitRoute(route) })
	peer := &tailcfg.Node{
		ID: n.id, StableID: tailcfg.StableNodeID(n.stableID), Name: s.fqdn(n.label) + ".", User: n.user().ID, Tags: n.tags,
		Key: n.key, Machine: n.machine, DiscoKey: n.disco, Cap: n.version, Created: n.created,
		Addresses:  hostPrefixes(n.addrs),
		AllowedIPs: slices.Concat(hostPrefixes(n.addrs), exit, carried),
		Endpoints:  n.endpoints, HomeDERP: n.homeDERP,
		Online: new(n.online()), Expired: n.loggedOut, MachineAuthorized: true,
		Hostinfo: (&tailcfg.Hostinfo{
			Hostname: hi.Hostname, OS: hi.OS, Services: hi.Services, AppConnector: hi.AppConnector, PeerRelay: hi.PeerRelay,
		}).View(),
	}
	for _, route := range carried {
		if slices.Contains(hi.RoutableIPs, route) {
			peer.PrimaryRoutes = append(peer.PrimaryRoutes, route)
		}
	}
	if n.loggedOut || !n.noExpiry {
		peer.KeyExpiry = n.expiry
	}
	if !n.online() {
		peer.LastSeen = new(n.lastSeen)
	}
	return peer
}

// selfNode describes n to itself.
func (s *Server) selfNode(n *node, snap *snapshot) *tailcfg.Node {
	self := s.peerNode(n, snap.carried[n])
	self.CapMap = tailcfg.NodeCapMap{
		tailcfg.CapabilityHTTPS:                                 nil,
		tailcfg.NodeAttrFunnel:                                  nil,
		tailcfg.CapabilityFunnelPorts + "?ports=443,8443,10000": nil,
		// Detection would try Tailscale's own servers.
		tailcfg.NodeAttrDisableCaptivePortalDetection: nil,
	}
	hosted := tailcfg.ServiceIPMappings{}
	var addrs []netip.Addr
	for offer, svc := range s.hostedServices(n) {
		hosted[offer.Name] = svc.Addrs
		addrs = append(addrs, svc.Addrs...)
	}
	if len(hosted) > 0 {
		mappings, _ := tailcfg.MarshalCapJSON(hosted) // names and addresses always marshal
		self.CapMap[tailcfg.NodeAttrServiceHost] = []tailcfg.RawMessage{mappings}
	}
	// A standby or draining host answers on the Service's addresses too.
	self.AllowedIPs = sortedPrefixes(self.AllowedIPs, hostPrefixes(addrs))
	return self
}

func (s *Server) dnsConfig(n *node, snap *snapshot) *tailcfg.DNSConfig {
	return &tailcfg.DNSConfig{
		Proxied:      true,
		Domains:      []string{s.opts.Domain},
		Routes:       snap.splitDNS,
		ExtraRecords: snap.records,
		CertDomains:  s.certDomains(n),
	}
}

func (s *Server) certDomains(n *node) []string {
	domains := []string{s.fqdn(n.label)}
	for offer := range s.hostedServices(n) {
		domains = append(domains, s.fqdn(offer.Name.WithoutPrefix()))
	}
	return domains
}

// packetFilter allows everything, and lets every device use every peer relay.
func (s *Server) packetFilter() []tailcfg.FilterRule {
	grant := func(caps tailcfg.PeerCapMap) []tailcfg.CapGrant {
		return []tailcfg.CapGrant{{Dsts: tsaddr.ExitRoutes(), CapMap: caps}}
	}
	rules := []tailcfg.FilterRule{
		{SrcIPs: []string{"*"}, DstPorts: []tailcfg.NetPortRange{{IP: "*", Ports: tailcfg.PortRangeAny}}},
		{SrcIPs: []string{"*"}, CapGrant: grant(tailcfg.PeerCapMap{tailcfg.PeerCapabilityRelay: nil, tailcfg.PeerCapabilityRelayTarget: nil})},
	}
	for _, n := range s.nodes {
		if slices.Contains(n.tags, FunnelTag) {
			ingress := grant(tailcfg.PeerCapMap{tailcfg.PeerCapabilityIngress: nil})
			rules = append(rules, tailcfg.FilterRule{SrcIPs: texts(n.addrs), CapGrant: ingress})
		}
	}
	return rules
}
