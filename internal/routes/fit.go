package routes

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailspan/tailspan/internal/fair"
)

// Fitted is the content of a table, less what there is no room for.
type Fitted struct {
	Routes []Route
	// Refused are the IDs of the routes that are not served. One that the table has stays as a reservation, and never in its
	// old form, whose rules may be looser.
	Refused []string
	// Omitted lists, by the ID of a route that is served, the rule sets of other owners that it has lost.
	Omitted map[string][]string
}

// standIn returns the reservation for a refused route, unless that is new.
func (t *Table) standIn(r Route, now time.Time) (Route, bool) {
	old, placed := t.Route(r.ID)
	switch {
	case r.Reserved != nil:
		return r, placed
	case old.Reserved != nil:
		return r.Reserve(old.Reserved.Since), true
	}
	return r.Reserve(now.Unix()), placed
}

// FitBytes returns as much of the content as can be stored after t, and a layout in which it can.
func (t *Table) FitBytes(content []Route, now time.Time) (Fitted, Layout) {
	content = t.Next(t.Settings, content, now).Routes
	sizes := make(map[string]int, len(content))
	for i := range content {
		sizes[content[i].ID] = storedSize(content[i])
	}
	order := fair.Order(content, func(r Route) fair.Claim {
		old, placed := t.Route(r.ID)
		return fair.Claim{Owner: Owner(r.ID), Size: int64(sizes[r.ID]), Held: placed && (old.Reserved == nil || r.Reserved != nil)}
	})
	// The last shard keeps a margin for the reservations, but only if they need it.
	const firstMargin = 1 << 10
	for margin := 0; ; margin = max(4*margin, firstMargin) {
		fitted, room, whole := Fitted{}, shelves{homes: make(map[string]int, len(order))}, true
		var refused []Route
		for _, r := range order {
			if room.put(r.ID, sizes[r.ID], margin) {
				fitted.Routes = append(fitted.Routes, r)
			} else {
				refused, fitted.Refused = append(refused, r), append(fitted.Refused, r.ID)
			}
		}
		for _, r := range refused {
			reservation, placed := t.standIn(r, now)
			reservation.Since = now.UnixMilli()
			if placed && room.put(r.ID, storedSize(reservation), 0) {
				fitted.Routes = append(fitted.Routes, reservation)
			} else if placed {
				whole = false
			}
		}
		if whole || margin >= MaxObjectBytes {
			return fitted, Layout{homes: room.homes}
		}
	}
}

// storedSize includes the comma or bracket that follows a route.
func storedSize(r Route) int { return len(mustJSON(r.wrap())) + 1 }

// shelves are shards that are being filled.
type shelves struct {
	sizes [MaxShards]int
	homes map[string]int
}

// put gives a route the first shard with room for it, and leaves a margin free in the last.
func (s *shelves) put(id string, size, margin int) bool {
	i := slices.IndexFunc(s.sizes[:], func(used int) bool { return used+size < MaxObjectBytes })
	if i < 0 || (i == MaxShards-1 && s.sizes[i]+size+margin >= MaxObjectBytes) {
		return false
	}
	s.sizes[i], s.homes[id] = s.sizes[i]+size, i
	return true
}

// part is a rule set that has another owner than its route or, with no set, the rest of the route.
type part struct {
	id, set string
	fair.Claim
}

// FitCost returns as much of the content as stays within MaxTableCost. costs is Ingress.Costs, which the caller may remember.
func (t *Table) FitCost(content []Route, costs func(*Ingress) Costs, now time.Time) Fitted {
	var parts []part
	for _, r := range content {
		if r.Ingress != nil && r.Ingress.Web != nil {
			parts = append(parts, t.partsOf(r.ID, costs(r.Ingress))...)
		}
	}
	excess := fair.Excess(parts, MaxTableCost, func(p part) fair.Claim { return p.Claim })
	if len(excess) == 0 {
		return Fitted{Routes: content}
	}
	fitted := Fitted{Omitted: map[string][]string{}}
	for _, p := range excess {
		fitted.Omitted[p.id] = append(fitted.Omitted[p.id], p.set)
	}
	for _, r := range content {
		switch sets := fitted.Omitted[r.ID]; {
		case slices.Contains(sets, ""):
			delete(fitted.Omitted, r.ID)
			fitted.Refused = append(fitted.Refused, r.ID)
			var kept bool
			r, kept = t.standIn(r, now)
			if !kept {
				continue
			}
		case len(sets) > 0:
			slices.Sort(sets)
			r.Ingress = r.Ingress.without(sets)
		}
		fitted.Routes = append(fitted.Routes, r)
	}
	return fitted
}

func (t *Table) partsOf(id string, costs Costs) (parts []part) {
	var served map[string][]Rule
	old, _ := t.Route(id)
	if old.Ingress != nil && old.Ingress.Web != nil {
		served = old.Ingress.Web.RuleSets
	}
	own := part{id: id, Claim: fair.Claim{Owner: Owner(id), Held: old.Ingress != nil}}
	for _, set := range slices.Sorted(maps.Keys(costs)) {
		if owner := Owner(set); owner == "" || owner == own.Owner {
			own.Size += costs[set]
		} else {
			parts = append(parts, part{id, set, fair.Claim{Owner: owner, Size: costs[set], Held: served[set] != nil}})
		}
	}
	return append(parts, own)
}

// without returns a copy that lacks some rule sets, but for a barrier where they were guarded.
func (in *Ingress) without(sets []string) *Ingress {
	out := *in
	out.Web, out.Ports = new(*in.Web), slices.Clone(in.Ports)
	out.Web.RuleSets = maps.Clone(in.Web.RuleSets)
	for _, set := range sets {
		var guarded []Match
		for _, rule := range in.Web.RuleSets[set] {
			if len(rule.Policies) > 0 {
				guarded = append(guarded, rule.Matches...)
			}
		}
		delete(out.Web.RuleSets, set)
		if len(guarded) > 0 {
			out.Web.RuleSets[set] = []Rule{Barrier(guarded)}
		}
	}
	lacked := func(m Mount) bool { return slices.Contains(sets, m.RuleSet) && out.Web.RuleSets[m.RuleSet] == nil }
	for i := range out.Ports {
		listeners := slices.Clone(out.Ports[i].Listeners)
		for j := range listeners {
			listeners[j].Mounts = slices.DeleteFunc(slices.Clone(listeners[j].Mounts), lacked)
		}
		out.Ports[i].Listeners = listeners
	}
	return &out
}

// OmittedSets names the rule sets that a served route has lost, as the cause of a problem.
type OmittedSets []string

func (s OmittedSets) Error() string {
	const named = 5
	return strings.Join(s[:min(named, len(s))], ", ")
}
