package ingress

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/tailspan/tailspan/internal/fair"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	ingressmodel "github.com/tailspan/tailspan/internal/model/ingress"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
)

// resetPatience is how long a Tailscale Service outlives its route for the sake of a proxy that does not answer.
const resetPatience = 10 * time.Second

// withdrawal is when a Service was first seen to have no route, and the table's revision then.
type withdrawal struct {
	since    time.Time
	revision int64
}

// wait returns how much longer to keep the Service: its clients hear a proxy's resets only while it exists. A Pod that
// is not ready, or is stopping, may have clients too.
func (w withdrawal) wait(replicas []fleet.ReplicaStatus) time.Duration {
	behind := func(r fleet.ReplicaStatus) bool {
		return len(r.PodIPs) > 0 && (r.Ack == nil || r.Ack.Revision < w.revision)
	}
	if !slices.ContainsFunc(replicas, behind) {
		return 0
	}
	return max(0, resetPatience-time.Since(w.since))
}

// releaseServices gives up the stale Services, each once the replicas have acknowledged a revision without it. It
// returns how long some may still have to wait for that.
func (p *pass) releaseServices(
	ctx context.Context, replicas []fleet.ReplicaStatus, revision int64,
) (wait time.Duration, problem *condition.Problem) {
	var (
		due   []ingressmodel.OwnedService
		waits condition.Tally
	)
	withdrawals := map[ingressmodel.OwnedService]withdrawal{}
	for _, s := range p.staleServices() {
		withdrawals[s] = cmp.Or(p.memory.withdrawals[s], withdrawal{time.Now(), revision})
		if left := withdrawals[s].wait(replicas); left > 0 {
			waits.Within(left)
		} else {
			due = append(due, s)
		}
	}
	p.memory.withdrawals = withdrawals
	left, problem := p.leaveServices(ctx, due)
	if len(left) == 0 {
		return waits.Next, problem
	}
	p.published.Services = slices.DeleteFunc(slices.Clone(p.published.Services), func(s ingressmodel.OwnedService) bool { return left[s] })
	return waits.Next, cmp.Or(condition.From(p.record(ctx)), problem)
}

// staleServices returns the recorded Services that are no longer served or wanted.
func (p *pass) staleServices() []ingressmodel.OwnedService {
	if len(p.published.Services) == 0 {
		return nil
	}
	served, unheard, wanted := map[string]bool{}, map[kube.Ref]bool{}, map[ingressmodel.OwnedService]bool{}
	for _, route := range p.Table.Unreserved().Routes {
		served[ptr.Deref(route.Ingress, routes.Ingress{}).Service] = true
	}
	// An object that has no route, as when the table was lost, may still have its Service and want it.
	for i := 0; p.Table.Zone == nil && !p.onDevice && i < len(p.Admitted); i++ {
		if e := p.Admitted[i]; e.Want == nil {
			unheard[e.Ref] = true
		} else if carried, _ := carriedPorts(e.Want.Ports); len(carried) > 0 {
			wanted[ingressmodel.OwnedService{Label: e.Want.Hostname, Owner: e.Ref}] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(p.published.Services), func(s ingressmodel.OwnedService) bool {
		return served[ingressmodel.ServicePrefix+s.Label] || unheard[s.Owner] || wanted[s]
	})
}

// leaveServices takes namespaces in turn, until a call fails or time is up. It returns the Services that it has left.
func (p *pass) leaveServices(
	ctx context.Context, stale []ingressmodel.OwnedService,
) (map[ingressmodel.OwnedService]bool, *condition.Problem) {
	left, deadline := map[ingressmodel.OwnedService]bool{}, time.Now().Add(callBudget)
	one := func(s ingressmodel.OwnedService) fair.Claim { return fair.Claim{Owner: s.Owner.Namespace, Size: 1} }
	for _, s := range fair.Order(stale, one) {
		if time.Now().After(deadline) {
			return left, outOfTime()
		}
		name := ingressmodel.ServicePrefix + s.Label
		api, err := p.Tailnets.Client(ctx, p.Ledger.Tailnet)
		if err == nil {
			err = leaveService(ctx, api, name, p.Ledger.Installation)
		}
		delete(p.memory.services, name)
		delete(p.memory.services, name+addressMemo)
		if err != nil {
			return left, condition.From(err)
		}
		left[s] = true
	}
	return left, nil
}
