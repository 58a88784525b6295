package egress

import (
	"net/netip"
	"slices"

	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
)

const reasonPortsExhausted = "PortsExhausted"

// rendering is the next content of a table.
type rendering struct {
	settings routes.Settings
	content  []routes.Route
	// refused says why an object does not get what it asks for. It keeps any route that it has.
	refused map[kube.Ref]*condition.Problem
	// nameHolders says whose Service the pool's DNS gives for each name.
	nameHolders map[string]kube.Ref
}

// render returns the table that gives the entries what they want. The old table is the only record of who has which
// port, so ports outlive the manager.
func render(old *routes.Table, entries []entry, ports PortRange, dns bool) rendering {
	r, free := rendering{refused: map[kube.Ref]*condition.Problem{}}, newAllocator(old, ports)
	// granted has no want for an object that keeps its old route.
	granted, fresh := slices.Clone(entries), map[kube.Ref]*routes.Egress{}
	for i, e := range entries {
		route, _ := old.Route(e.Ref.RouteID())
		if e.Want != nil {
			if assigned, ok := free.assign(e.Want, route.Egress); ok {
				route = routes.Route{ID: e.Ref.RouteID(), Egress: &routes.Egress{Target: e.Want.Target, Ports: assigned}}
				fresh[e.Ref] = route.Egress
			} else {
				granted[i].Want, r.refused[e.Ref] = nil, condition.Failure(reasonPortsExhausted,
					"too few of the proxies' %d ports are free for the %d listed; use another pool, or remove other targets",
					ports.size(), len(e.Want.Ports))
			}
		}
		if route.Egress != nil {
			r.content = append(r.content, route)
		}
	}
	if r.settings = (routes.Settings{EgressDNS: dns, LastListen: free.last}); dns {
		r.nameHolders = nameHolders(old, granted)
	}
	for _, e := range granted {
		if e.Want != nil && r.nameHolders[e.Want.Target] == e.Ref {
			fresh[e.Ref].ClusterIPs = e.Want.clusterIPs
		}
	}
	return r
}

// nameHolders leaves each name with the object that has it, and gives any other to the oldest that wants it.
func nameHolders(old *routes.Table, entries []entry) map[string]kube.Ref {
	holders, oldest := map[string]kube.Ref{}, map[string]entry{}
	for _, e := range entries {
		route, _ := old.Route(e.Ref.RouteID())
		if held := route.Egress; held != nil && len(held.ClusterIPs) > 0 && (e.Want == nil || e.Want.Target == held.Target) {
			holders[held.Target] = e.Ref
		}
		if e.Want == nil {
			continue
		}
		if rival, contested := oldest[e.Want.Target]; !contested || e.Want.created < rival.Want.created {
			oldest[e.Want.Target] = e
		}
	}
	for target, e := range oldest {
		_, held := holders[target]
		if _, err := netip.ParseAddr(target); err != nil && !held {
			holders[target] = e.Ref
		}
	}
	return holders
}

// allocator gives out ports in turn, so that a freed one rests for as long as it can: kube-proxy may still send it
// the traffic of its last target. For the same reason no port passes between targets within one table.
type allocator struct {
	ports PortRange
	used  map[uint16]bool
	last  uint16
}

func newAllocator(t *routes.Table, ports PortRange) *allocator {
	a := &allocator{ports: ports, used: map[uint16]bool{}, last: t.LastListen}
	for _, route := range t.Routes {
		for i := 0; route.Egress != nil && i < len(route.Egress.Ports); i++ {
			if listen := route.Egress.Ports[i].Listen; ports.contains(listen) {
				a.used[listen] = true
			}
		}
	}
	return a
}

func (a *allocator) free() int { return a.ports.size() - len(a.used) }

// assign finds a port for each that is wanted, or for none. Those of the old route, which may be nil, are kept.
func (a *allocator) assign(w *want, old *routes.Egress) ([]routes.EgressPort, bool) {
	assigned, needed := make([]routes.EgressPort, len(w.Ports)), 0
	for i, p := range w.Ports {
		assigned[i] = routes.EgressPort{Protocol: p.Protocol, Port: p.Port, Target: p.Target}
		if old != nil {
			assigned[i].Listen = listenOf(old.Ports, p.Protocol, p.Port)
		}
		if assigned[i].Listen == 0 {
			needed++
		}
	}
	if needed > a.free() {
		return nil, false
	}
	for i := range assigned {
		if assigned[i].Listen == 0 {
			assigned[i].Listen = a.take()
		}
	}
	return assigned, true
}

func (a *allocator) take() uint16 {
	for {
		if a.last++; !a.ports.contains(a.last) {
			a.last = a.ports.First
		}
		if !a.used[a.last] {
			a.used[a.last] = true
			return a.last
		}
	}
}

// listenOf returns the proxies' port for one of a Service's, or 0.
func listenOf(ports []routes.EgressPort, protocol routes.Protocol, port uint16) uint16 {
	if i := slices.IndexFunc(ports, func(p routes.EgressPort) bool { return p.Protocol == protocol && p.Port == port }); i >= 0 {
		return ports[i].Listen
	}
	return 0
}

// answers reports whether a stored route, which may be missing, is the one that a want asks for.
func answers(route *routes.Egress, w *want) bool {
	if route == nil || route.Target != w.Target || len(route.Ports) != len(w.Ports) {
		return false
	}
	for i, p := range w.Ports {
		if have := route.Ports[i]; have.Protocol != p.Protocol || have.Port != p.Port || have.Target != p.Target {
			return false
		}
	}
	return true
}
