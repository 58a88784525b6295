package bed

import (
	"context"
	"fmt"
	"strings"
)

// indirectTable runs before the node's own firewall. A packet that kube-proxy has translated came through a Service.
const indirectTable = `table inet indirect {
	counter translated {}
	chain forward {
		type filter hook forward priority filter - 20
		oifname "peer-*" ct status dnat counter name translated accept
		iifname "peer-*" ct status dnat accept
		iifname "peer-*" drop
		oifname "peer-*" drop
	}
}`

// BlockDirectPaths puts the Pods behind a hard NAT: a peer's WireGuard packets reach one only through a NodePort or
// a load balancer. DERP stays open.
func (b *Bed) BlockDirectPaths(ctx context.Context) error {
	// A run that was killed may have left the table.
	_, err := b.Node.Run(ctx, "nft", "add table inet indirect\ndelete table inet indirect\n"+indirectTable)
	return err
}

// OpenDirectPaths undoes BlockDirectPaths.
func (b *Bed) OpenDirectPaths(ctx context.Context) error {
	_, err := b.Node.Run(ctx, "nft", "delete table inet indirect")
	return err
}

// TranslatedBytes returns how much the peers have received through NodePorts and load balancers since BlockDirectPaths.
func (b *Bed) TranslatedBytes(ctx context.Context) (int64, error) {
	out, err := b.Node.Run(ctx, "nft", "list counter inet indirect translated")
	if err != nil {
		return 0, err
	}
	var bytes int64
	_, count, _ := strings.Cut(out, "bytes ")
	_, err = fmt.Sscan(count, &bytes)
	return bytes, err
}
