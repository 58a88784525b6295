package ingress

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/tailnet"
)

// The reasons of the SplitDNSConfigured condition.
const (
	reasonSplitDNSSet      = "SplitDNSConfigured"
	reasonSplitDNSManual   = "ManualSetupNeeded"
	reasonSplitDNSConflict = "DomainInUse"
)

// attempt is the result of a step that calls the API. It stands until its time is up or the goal changes.
type attempt struct {
	goal    string
	until   time.Time
	problem *condition.Problem
}

func (a attempt) stands(goal string) bool { return a.goal == goal && time.Now().Before(a.until) }

func (p *pass) attempted(goal string, problem *condition.Problem) attempt {
	life := p.fleets.Resync
	if problem != nil && problem.RetryAfter > 0 {
		life = min(life, problem.RetryAfter)
	}
	return attempt{goal: goal, until: time.Now().Add(life), problem: problem}
}

// syncSplitDNS has the tailnet send a zone's queries to its nameservers, and removes any entry for an old domain.
func (p *pass) syncSplitDNS(ctx context.Context, z *routes.Zone, replicas int) *condition.Problem {
	want := fleet.SplitDNS{Nameservers: nameservers(z, replicas)}
	if len(want.Nameservers) > 0 {
		want.Domain = z.Domain
	}
	if want.Domain != "" || p.outside.SplitDNS != nil {
		api, err := p.fleets.Tailnets.Client(ctx, p.tailnet)
		if err != nil {
			return condition.From(err)
		}
		// New credentials come with a new client.
		if goal := fmt.Sprintf("%p %v", api, want); !p.memory.splitDNS.stands(goal) {
			p.memory.splitDNS = p.attempted(goal, p.changeSplitDNS(ctx, api, want))
		}
		if problem := p.memory.splitDNS.problem; problem != nil {
			return problem
		}
	}
	if z != nil && want.Domain == "" {
		return condition.Waiting(fleet.ReasonScaledToZero, "the zone has no nameserver while the pool has no replicas")
	}
	return nil
}

func (p *pass) changeSplitDNS(ctx context.Context, api *tailnet.Client, want fleet.SplitDNS) *condition.Problem {
	if old := p.outside.SplitDNS; old != nil && old.Domain != want.Domain {
		if err := p.removeSplitDNS(ctx, api, *old); err != nil {
			return tailnet.Problem(err)
		}
	}
	if want.Domain == "" {
		return nil
	}
	byHand := fmt.Sprintf("in the tailnet's DNS settings, send the domain %s to the nameservers %s", want.Domain,
		strings.Join(want.Nameservers, ", "))
	switch err := p.setSplitDNS(ctx, api, want, byHand); {
	case tailnet.Is(err, tailnet.NotFound):
		return condition.Failure(reasonSplitDNSManual, "the control server has no API for split DNS; %s", byHand)
	case tailnet.Is(err, tailnet.Forbidden):
		return condition.Failure(reasonSplitDNSManual, "%v, or, %s", err, byHand)
	default:
		return tailnet.Problem(err)
	}
}

func (p *pass) setSplitDNS(ctx context.Context, api *tailnet.Client, want fleet.SplitDNS, byHand string) error {
	current, err := api.SplitDNS(ctx, want.Domain)
	if err != nil || sameSet(current, want.Nameservers) {
		return err
	}
	old := p.outside.SplitDNS
	if len(current) > 0 && (old == nil || !subset(current, old.Nameservers)) {
		return condition.Failure(reasonSplitDNSConflict,
			"the tailnet already sends %s to %s, which Tailspan did not set; choose another domain, or, %s",
			want.Domain, strings.Join(current, ", "), byHand)
	}
	// Until the write is known to have worked, the entry may hold either list.
	intent := fleet.SplitDNS{Domain: want.Domain, Nameservers: want.Nameservers, Unsure: time.Now().Add(p.fleets.LateWrite).UTC()}
	if old != nil {
		intent.Nameservers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.Nameservers, want.Nameservers))))
	}
	p.outside.SplitDNS = &intent
	if err := p.record(ctx); err != nil {
		return err
	}
	err = api.SetSplitDNS(ctx, want.Domain, want.Nameservers)
	switch {
	case err == nil && (old == nil || time.Now().After(old.Unsure)):
		p.outside.SplitDNS = &want
	// After any other failure, one of the call's attempts may have worked.
	case tailnet.Is(err, tailnet.Forbidden), tailnet.Is(err, tailnet.NotFound), tailnet.Is(err, tailnet.Rejected):
		p.outside.SplitDNS = old
	}
	return cmp.Or(p.record(ctx), err)
}

// removeSplitDNS leaves an entry that someone has since pointed elsewhere.
func (p *pass) removeSplitDNS(ctx context.Context, api *tailnet.Client, ours fleet.SplitDNS) error {
	current, err := api.SplitDNS(ctx, ours.Domain)
	if err == nil && len(current) > 0 && subset(current, ours.Nameservers) {
		err = api.SetSplitDNS(ctx, ours.Domain, nil)
	}
	if err != nil && !tailnet.Is(err, tailnet.NotFound) {
		return err
	}
	// An entry carries no mark, so the sweep could not find one that appeared after its record had gone.
	if left := time.Until(ours.Unsure); left > 0 {
		return condition.Waiting(fleet.ReasonDeleting, "waiting to see if an unanswered write of split DNS for %s takes effect",
			ours.Domain).Retry(left)
	}
	p.outside.SplitDNS = nil
	return p.record(ctx)
}

func subset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
}
