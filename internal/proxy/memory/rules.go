package memory

import (
	"fmt"
	"slices"

	"github.com/tailspan/tailspan/internal/fair"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// rulesDivisor gives the part of the limit above fixedBytes that compiled rules may take.
const rulesDivisor = 4

// Rules keeps a proxy from compiling more than its memory holds. The manager has a budget too, but that is for the default
// memory limit, and a table may be older than it.
type Rules struct {
	// Limit is the proxy's memory limit in bytes, or 0 for none.
	Limit int64
	known map[string]costed
}

// costed is one version of a route.
type costed struct {
	since, cost int64
	served      bool
}

// Affordable returns the table without the routes that there is no room for, and adds those to failures.
func (r *Rules) Affordable(table *routes.Table, failures routes.Failures) *routes.Table {
	budget := int64(routes.MaxTableCost)
	if r.Limit > 0 {
		budget = min(budget, max(r.Limit-fixedBytes, 0)/rulesDivisor)
	}
	known, refused := map[string]costed{}, routes.Failures{}
	var ids []string
	for _, route := range table.Routes {
		if route.Ingress == nil || route.Ingress.Web == nil {
			continue
		}
		c, ok := r.known[route.ID]
		if !ok || c.since != route.Since {
			c.since, c.cost = route.Since, route.Ingress.Costs().Total()
		}
		known[route.ID] = c
		if c.cost <= routes.MaxRouteCost {
			ids = append(ids, route.ID)
			continue
		}
		refused[route.ID] = routes.Failure{Reason: reasons.TooLarge, Message: fmt.Sprintf(
			"the rules would take more than %d MiB of a proxy's memory; use fewer or simpler regular expressions", routes.MaxRouteCost>>20)}
	}
	for _, id := range fair.Excess(ids, budget, func(id string) fair.Claim {
		return fair.Claim{Owner: routes.Owner(id), Size: known[id].cost, Held: known[id].served}
	}) {
		refused[id] = routes.Failure{Reason: reasons.TooLarge, Message: fmt.Sprintf("a proxy has %d MiB of memory for rules, and this "+
			"namespace's take more than their share; raise the memory limit in the ProxyClass, or use fewer or simpler rules", budget>>20)}
	}
	for id, c := range known {
		failure, isRefused := refused[id]
		c.served = !isRefused
		if isRefused {
			failures[id] = failure
		}
		known[id] = c
	}
	r.known = known
	if len(refused) == 0 {
		return table
	}
	affordable := *table
	affordable.Routes = slices.DeleteFunc(slices.Clone(table.Routes), func(route routes.Route) bool { return refused[route.ID].Reason != "" })
	return &affordable
}
