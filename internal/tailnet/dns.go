package tailnet

import (
	"context"

	tsapi "tailscale.com/client/tailscale/v2"
)

// SplitDNS returns the nameservers that the tailnet uses for a domain, if any.
func (c *Client) SplitDNS(ctx context.Context, domain string) ([]string, error) {
	all, err := get(ctx, c, "read split DNS", ScopeDNS, c.api.DNS().SplitDNS)
	return all[domain], err
}

// SetSplitDNS sets one domain's nameservers. nil removes the domain.
func (c *Client) SetSplitDNS(ctx context.Context, domain string, nameservers []string) error {
	return c.do(ctx, "set split DNS", ScopeDNS, func(ctx context.Context) error {
		_, err := c.api.DNS().UpdateSplitDNS(ctx, tsapi.SplitDNSRequest{domain: nameservers})
		return err
	})
}
