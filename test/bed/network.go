package bed

import (
	"context"
	"fmt"
	"os"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The bed's addresses, as test/cluster/lib.sh sets them. The IPv6 ones exist on a dual-stack cluster only.
const (
	NodeIP       = "192.168.100.1"
	NodeIP6      = "fd00:100::1"
	PodCIDR      = "10.244.0.0/24"
	ServiceCIDR  = "10.96.0.0/16"
	ServiceCIDR6 = "fd00:10:96::/112"
	// PeerLinkIP is the default peer's address on its link to the node, which carries only Tailscale's own traffic.
	PeerLinkIP = "192.168.101.2"
	// OutsideIP stands for a host on the internet. It is an address of Node, which Pods reach and a peer does not.
	OutsideIP  = "203.0.113.1"
	OutsideIP6 = "2001:db8:113::1"

	clusterDNS = "10.96.0.10:53"
	magicDNS   = "100.100.100.100:53"
)

// DualStack reports whether the cluster was started with DUAL_STACK=1.
func (b *Bed) DualStack(ctx context.Context) (bool, error) {
	var ranges networkingv1.ServiceCIDR
	err := b.Client.Get(ctx, client.ObjectKey{Name: "kubernetes"}, &ranges)
	return len(ranges.Spec.CIDRs) == 2, err
}

// AddDNSStub has cluster DNS forward a domain to a nameserver. That, and its removal, take a few seconds to apply.
func (b *Bed) AddDNSStub(domain, nameserver string) (remove func() error, err error) {
	path := b.state("config", "coredns", domain+".conf")
	stub := fmt.Sprintf("%s:53 {\n    bind %s\n    errors\n    forward . %s\n}\n", domain, NodeIP, nameserver)
	return func() error { return os.Remove(path) }, os.WriteFile(path, []byte(stub), 0o600)
}
