package egress

import (
	"net/netip"
	"slices"
	"strings"

	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"
	"tailscale.com/types/key"

	"github.com/tailspan/tailspan/internal/routes"
)

// directory is what the control server has told the device about the tailnet. It is replaced whole.
type directory struct {
	// domain is the tailnet's own.
	domain string
	// names holds devices and Tailscale Services, in lower case with no final dot.
	names map[string][]netip.Addr
	// domains maps a split DNS domain to its nameservers. The blank domain has the tailnet's global ones.
	domains  map[string][]netip.AddrPort
	carriers map[netip.Prefix]*peer
	// has4 and has6 are the families in which the device itself has an address.
	has4, has6 bool
}

// peer is a device that takes traffic for its own addresses, and perhaps for subnets and Tailscale Services.
type peer struct {
	key     key.NodePublic
	address netip.Addr
	online  bool
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func newDirectory(status *ipnstate.Status, config *tailcfg.DNSConfig) *directory {
	d := &directory{
		names: map[string][]netip.Addr{}, domains: map[string][]netip.AddrPort{}, carriers: map[netip.Prefix]*peer{},
		has4: slices.ContainsFunc(status.TailscaleIPs, netip.Addr.Is4), has6: slices.ContainsFunc(status.TailscaleIPs, netip.Addr.Is6),
	}
	for _, device := range status.Peer {
		d.add(device)
	}
	for _, record := range config.ExtraRecords {
		if address, err := netip.ParseAddr(record.Value); err == nil {
			d.names[canonical(record.Name)] = append(d.names[canonical(record.Name)], address)
		}
	}
	d.domains[""] = plainDNS(config.Resolvers)
	// No nameserver is asked about a name that MagicDNS would have.
	if status.CurrentTailnet != nil && status.CurrentTailnet.MagicDNSSuffix != "" {
		d.domain = canonical(status.CurrentTailnet.MagicDNSSuffix)
		d.domains[d.domain] = nil
	}
	for domain, resolvers := range config.Routes {
		d.domains[canonical(domain)] = plainDNS(resolvers)
	}
	return d
}

func (d *directory) add(device *ipnstate.PeerStatus) {
	own := slices.IndexFunc(device.TailscaleIPs, d.speaks)
	if own < 0 || device.Expired || device.AllowedIPs == nil {
		return
	}
	d.names[canonical(device.DNSName)] = slices.Clone(device.TailscaleIPs)
	p := &peer{key: device.PublicKey, address: device.TailscaleIPs[own], online: device.Online}
	for _, prefix := range device.AllowedIPs.All() {
		// An exit node offers the default routes, which do not make the internet part of the tailnet.
		if rival := d.carriers[prefix.Masked()]; prefix.Bits() > 0 && (rival == nil || p.outranks(rival)) {
			d.carriers[prefix.Masked()] = p
		}
	}
}

func (p *peer) outranks(rival *peer) bool {
	if p.online != rival.online {
		return p.online
	}
	return p.address.Less(rival.address)
}

func plainDNS(resolvers []*dnstype.Resolver) []netip.AddrPort {
	var addresses []netip.AddrPort
	for _, resolver := range resolvers {
		if address, ok := resolver.IPPort(); ok {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (d *directory) speaks(a netip.Addr) bool { return (a.Is4() && d.has4) || (a.Is6() && d.has6) }

// carrier returns the peer with the narrowest route to an address, or nil.
func (d *directory) carrier(a netip.Addr) *peer {
	for bits := a.BitLen(); bits > 0 && d.speaks(a); bits-- {
		if p := d.carriers[netip.PrefixFrom(a, bits).Masked()]; p != nil {
			return p
		}
	}
	return nil
}

// carried returns those of the addresses that are on the tailnet, IPv4 first.
func (d *directory) carried(addresses []netip.Addr) []netip.Addr {
	kept := slices.DeleteFunc(slices.Clone(addresses), func(a netip.Addr) bool { return d.carrier(a) == nil })
	slices.SortStableFunc(kept, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return kept
}

// lookup returns a target's addresses if they are known, and otherwise the nameservers on the tailnet to ask.
func (d *directory) lookup(target string) ([]netip.Addr, []netip.AddrPort) {
	if address, err := netip.ParseAddr(target); err == nil {
		return []netip.Addr{address}, nil
	}
	if addresses := d.names[target]; len(addresses) > 0 {
		return addresses, nil
	}
	if address, ok := routes.ViaAddress(target, d.domain); ok {
		return []netip.Addr{address}, nil
	}
	for domain := target; ; _, domain, _ = strings.Cut(domain, ".") {
		if nameservers, found := d.domains[domain]; found || domain == "" {
			return nil, slices.DeleteFunc(slices.Clone(nameservers), func(a netip.AddrPort) bool { return d.carrier(a.Addr()) == nil })
		}
	}
}
