package egress

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model"
	egressmodel "github.com/tailspan/tailspan/internal/model/egress"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// networkResync is how soon a table with a set learns of a new node or Service range.
const networkResync = time.Minute

// proxyOf returns an EgressTarget's spec.proxy, or nil.
func proxyOf(obj client.Object) *egressv1alpha1.Proxy {
	if t, ok := obj.(*egressv1alpha1.EgressTarget); ok {
		return t.Spec.Proxy
	}
	return nil
}

// confinedWant is wantOf with the namespace's limit. An earlier version of a set gets the current one's destinations, so that
// narrowing it holds whatever else is wrong.
func (f *fronts) confinedWant(ctx context.Context, version, current client.Object) (*want, error) {
	w, err := wantOf(version)
	if err != nil {
		return nil, err
	}
	if now := proxyOf(current); now != nil && w.Set != nil && version != current {
		set, places, errs := egressmodel.SetOf(now)
		if len(errs) > 0 {
			return nil, condition.Invalid(errs)
		}
		w.Set, w.Places = set, places
	}
	limit, err := f.tenancy.Limit(ctx, version.GetNamespace())
	if err != nil {
		return nil, err
	}
	w.limited = limit != nil
	if slices.ContainsFunc(w.Places, func(p model.Place) bool { return p.Domain != "" }) {
		w.limit = limit
	}
	return w, nil
}

// outdates reports whether a stored route must not stay while the want waits for ports. Tenancy judges only what is wanted, so
// the route would escape a limit. And a set that is no longer asked for has been narrowed to nothing.
func (w *want) outdates(stored *routes.Egress) bool {
	return w != nil && stored != nil && stored.Target != w.Target && (w.limited || stored.Set != nil)
}

func (w *want) egress(ports []routes.EgressPort) *routes.Egress {
	return &routes.Egress{Target: w.Target, Ports: ports, Set: w.Set, Limit: w.limit, Sources: w.sources, EveryPort: w.EveryPort}
}

// confine completes the rendering with what keeps each route to its destinations.
func (p *pass) confine(ctx context.Context) (err error) {
	p.next.settings.ExitNode = p.exitNode()
	var hasSet bool
	for i := range p.next.content {
		if route := &p.next.content[i]; route.Egress != nil {
			route.Requires, hasSet = route.Egress.Features(), hasSet || route.Egress.Set != nil
		}
	}
	if p.object == nil && len(p.Admitted) == 1 && p.kernelMode {
		if e := p.Admitted[0]; e.Want != nil && e.Want.EveryPort && e.Want.limit != nil && len(e.Want.limit.CIDRs) > 0 {
			p.Withhold(map[kube.Ref]*condition.Problem{e.Ref: condition.Failure(reasons.NotPermitted,
				"kernel mode cannot hold a name to the ranges in spec.destinations of the namespace's TenantPolicies; "+
					"give the target's address, or list the ports")})
		}
	}
	if hasSet {
		p.next.settings.Cluster, err = p.tenancy.Reach.Network(ctx)
	}
	return err
}

func (p *pass) watchNetwork(status *fleet.Status) {
	if p.Table.Cluster != nil {
		status.Within(networkResync)
	}
}
