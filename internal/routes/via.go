package routes

import (
	"net/netip"
	"strconv"
	"strings"

	"tailscale.com/net/tsaddr"
)

// ViaAddress reads MagicDNS's name for a 4via6 address, such as 10-1-0-5-via-7.example.ts.net. ownDomain, which may be
// blank, is a tailnet's domain outside ts.net.
func ViaAddress(name, ownDomain string) (netip.Addr, bool) {
	label, domain, _ := strings.Cut(name, ".")
	host, siteText, _ := strings.Cut(label, "-via-")
	address, addressErr := netip.ParseAddr(strings.ReplaceAll(host, "-", "."))
	site, siteErr := strconv.ParseUint(siteText, 10, 16)
	if addressErr != nil || siteErr != nil || (domain != ownDomain && !strings.HasSuffix(name, ".ts.net")) {
		return netip.Addr{}, false
	}
	prefix, err := tsaddr.MapVia(uint32(site), netip.PrefixFrom(address, address.BitLen()))
	return prefix.Addr(), err == nil
}
