package proxy

import (
	"fmt"
	"net/netip"
	"syscall"
)

// refuseLocal keeps an ExternalName Service from offering the tailnet the proxy's own ports, or the node's
// link-local ones, such as a cloud's metadata service.
func refuseLocal(_, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	if ip := to.Addr().Unmap(); ip.IsLoopback() || ip.IsLinkLocalUnicast() || ip.IsUnspecified() {
		return fmt.Errorf("%s is local to the proxy or its node, and cannot be a backend", ip)
	}
	return nil
}
