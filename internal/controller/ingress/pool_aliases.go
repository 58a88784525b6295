package ingress

import (
	"cmp"
	"context"
	"strings"

	"github.com/tailspan/tailspan/internal/claims"
	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/expose"
)

// aliases claims those of an object's hosts that lie in the zone, where the object is called own.
// A host that another object has is reported, and the rest are served.
func (p *pass) aliases(ctx context.Context, own claims.Name, place string, entry expose.Entry) []string {
	_, domain, _ := strings.Cut(own.Name, ".")
	var granted []string
	for _, host := range entry.Want.Hosts {
		if host == own.Name || (host != domain && !strings.HasSuffix(host, "."+domain)) {
			continue
		}
		if err := p.acquire(ctx, claims.Name{Tailnet: own.Tailnet, Name: host}, place, entry); err != nil {
			p.unsupported[entry.Ref] = cmp.Or(p.unsupported[entry.Ref], condition.From(err).Timeless())
		} else {
			granted = append(granted, host)
		}
	}
	return granted
}
