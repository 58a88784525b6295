package ingress

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/fleet/records"
	ingressmodel "github.com/tailspan/tailspan/internal/model/ingress"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
	"github.com/tailspan/tailspan/internal/tailnet"
)

// lateWritePoll is how soon a removal notices that the write which it waits for has been answered.
const lateWritePoll = 2 * time.Second

func (p *pass) reportSplitDNS(ctx context.Context, status *fleet.Status) {
	problem, conditions := p.syncSplitDNS(ctx, p.Table.Zone, len(p.Hostnames)), &kinds.FleetOf(p.Pool).Status.Conditions
	status.RetryFor(problem)
	if p.Table.Zone == nil && problem == nil {
		meta.RemoveStatusCondition(conditions, ingressv1alpha1.ConditionSplitDNSConfigured)
		return
	}
	p.Reporter.Set(p.Pool, conditions, ingressv1alpha1.ConditionSplitDNSConfigured, problem, reasons.SplitDNSConfigured,
		"the tailnet sends the zone's queries to the pool")
}

// syncSplitDNS has the tailnet send a zone's queries to its nameservers, and removes any entry for an old domain.
func (p *pass) syncSplitDNS(ctx context.Context, z *routes.Zone, replicas int) *condition.Problem {
	want := ingressmodel.SplitDNS{Nameservers: nameservers(z, replicas)}
	if len(want.Nameservers) > 0 {
		want.Domain = z.Domain
	}
	if want.Domain != "" || p.published.SplitDNS != nil {
		api, err := p.Tailnets.Client(ctx, p.Ledger.Tailnet)
		if err != nil {
			return condition.From(err)
		}
		// New credentials come with a new client.
		err = p.memory.splitDNS.Do(fmt.Sprintf("%p %v", api, want), p.Resync, func() error { return p.changeSplitDNS(ctx, api, want) })
		if err != nil {
			return condition.From(err)
		}
	}
	if z != nil && want.Domain == "" {
		return condition.Waiting(reasons.ScaledToZero, "the zone has no nameserver while the pool has no replicas")
	}
	return nil
}

func (p *pass) changeSplitDNS(ctx context.Context, api *tailnet.Client, want ingressmodel.SplitDNS) error {
	if old := p.published.SplitDNS; old != nil && old.Domain != want.Domain {
		if err := p.removeSplitDNS(ctx, api, *old); err != nil {
			return err
		}
	}
	if want.Domain == "" {
		return nil
	}
	byHand := fmt.Sprintf("in the tailnet's DNS settings, send the domain %s to the nameservers %s", want.Domain,
		strings.Join(want.Nameservers, ", "))
	err := p.setSplitDNS(ctx, api, want, byHand)
	if err == nil {
		err = p.useWithExitNode(ctx, api, want)
	}
	switch {
	case tailnet.Is(err, tailnet.NotFound):
		return condition.Failure(reasons.ManualSetupNeeded, "the control server has no API for split DNS; %s", byHand)
	case tailnet.Is(err, tailnet.Forbidden):
		return condition.Failure(reasons.ManualSetupNeeded, `%w, or, %s, and turn on "Use with exit node" for them`, err, byHand)
	default:
		return err
	}
}

func (p *pass) setSplitDNS(ctx context.Context, api *tailnet.Client, want ingressmodel.SplitDNS, byHand string) error {
	current, err := api.SplitDNS(ctx, want.Domain)
	if err != nil || sameSet(current, want.Nameservers) {
		return err
	}
	old := p.published.SplitDNS
	if len(current) > 0 && (old == nil || !subset(current, old.Nameservers)) {
		return condition.Failure(reasons.DomainInUse,
			"the tailnet already sends %s to %s, which Tailspan did not set; choose another domain, or, %s",
			want.Domain, strings.Join(current, ", "), byHand)
	}
	// Until the write is known to have worked, the entry may hold either list.
	intent := ingressmodel.SplitDNS{Domain: want.Domain, Nameservers: want.Nameservers, Unsure: time.Now().Add(p.LateWrite).UTC()}
	if old != nil {
		intent.Nameservers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.Nameservers, want.Nameservers))))
	}
	p.published.SplitDNS = &intent
	if err := p.record(ctx); err != nil {
		return err
	}
	err = api.SetSplitDNS(ctx, want.Domain, want.Nameservers)
	switch {
	case err == nil && (old == nil || time.Now().After(p.Tailnets.DNSWrites.Until(old.Unsure))):
		p.published.SplitDNS = &want
	// After any other failure, one of the call's attempts may have worked.
	case tailnet.Is(err, tailnet.Forbidden), tailnet.Is(err, tailnet.NotFound), tailnet.Is(err, tailnet.Rejected):
		p.published.SplitDNS = old
	}
	return cmp.Or(p.record(ctx), err)
}

// useWithExitNode keeps the zone's names working for clients on an exit node. An entry made by hand is left as it is.
func (p *pass) useWithExitNode(ctx context.Context, api *tailnet.Client, want ingressmodel.SplitDNS) error {
	ours := p.published.SplitDNS
	if ours == nil {
		return nil
	}
	dropped, err := api.DroppedWithExitNode(ctx, want.Domain)
	if tailnet.Is(err, tailnet.NotFound) {
		return nil
	} else if !dropped {
		return err
	}
	intent := *ours
	intent.Unsure = time.Now().Add(p.LateWrite).UTC()
	p.published.SplitDNS = &intent
	if err := p.record(ctx); err != nil {
		return err
	}
	p.Tailnets.DNSWrites.Store(want.Domain, intent.Unsure)
	if err = api.UseWithExitNode(ctx, want.Domain); tailnet.Is(err, tailnet.Unavailable) {
		return err
	}
	p.published.SplitDNS = ours
	// An earlier write may still be open.
	if time.Now().Before(ours.Unsure) {
		p.Tailnets.DNSWrites.Store(want.Domain, ours.Unsure)
	} else {
		p.Tailnets.DNSWrites.Delete(want.Domain)
	}
	return cmp.Or(p.record(ctx), err)
}

// RecallDNSWrites notes the writes that an earlier manager left unanswered.
func (d *Direction) RecallDNSWrites(stored records.Snapshot) {
	for _, l := range stored.Ledgers {
		if entry := ingressmodel.DecodePublished(l.Published).SplitDNS; entry != nil && time.Now().Before(entry.Unsure) {
			d.Tailnets.DNSWrites.Store(entry.Domain, entry.Unsure)
		}
	}
}

// removeSplitDNS leaves an entry that someone has since pointed elsewhere.
func (p *pass) removeSplitDNS(ctx context.Context, api *tailnet.Client, ours ingressmodel.SplitDNS) error {
	current, err := api.SplitDNS(ctx, ours.Domain)
	if err == nil && len(current) > 0 && subset(current, ours.Nameservers) {
		err = api.SetSplitDNS(ctx, ours.Domain, nil)
	}
	if err != nil && !tailnet.Is(err, tailnet.NotFound) {
		return err
	}
	// An entry carries no mark, so the sweep could not find one that appeared after its record had gone.
	if left := time.Until(p.Tailnets.DNSWrites.Until(ours.Unsure)); left > 0 {
		return condition.Waiting(reasons.Deleting, "waiting to see if an unanswered write of split DNS for %s takes effect",
			ours.Domain).Retry(min(left, lateWritePoll))
	}
	p.published.SplitDNS = nil
	return p.record(ctx)
}

func subset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
}
