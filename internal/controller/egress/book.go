package egress

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tailspan/tailspan/internal/fair"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

const (
	// maxBookBytes leaves room in a table's head for the rest. A name takes its length and up to answerBytes more.
	maxBookBytes = 640 << 10
	answerBytes  = 96
	// sharedAnswerBytes is for an Ingress's or a Gateway's name, whose addresses are stored once for all on its pool.
	sharedAnswerBytes = 3
)

// book is what the nameservers are to say. It is never changed.
type book struct {
	answers map[string]answer
	// domains are the tailnets' and the zones', which are an admin's to choose, in order.
	domains []string
	// notes say what an object's clients do not get by the name.
	notes map[fleetid.ID]map[kube.Ref]note
	// leftOut counts the names that have no answer, for want of room or of an alias.
	leftOut int
}

// answer is where one name leads.
type answer struct {
	addresses []netip.Addr
	// listed is set for the alias of targets that list their ports, and young is until when that may have no endpoints yet.
	listed bool
	young  time.Time
}

type note struct{ reason, message string }

// entitled is one name, and all that would have it.
type entitled struct {
	name string
	// listed and everyPort are the egress routes to it, and site is where it is an app's.
	listed, everyPort []carrier
	app               kube.Ref
	site              fleetid.ID
	// below is set if the name is the app's only by a wildcard, and hole if its zone has it for something else, which the
	// wildcard must not answer for.
	below, hole bool
}

func (b *book) note(c *carrier, reason, format string, args ...any) {
	if b.notes[c.fleet] == nil {
		b.notes[c.fleet] = map[kube.Ref]note{}
	}
	b.notes[c.fleet][c.ref] = note{reason, fmt.Sprintf(format, args...)}
}

// noteOn takes a book that may be nil.
func (b *book) noteOn(id fleetid.ID, ref kube.Ref) *condition.Problem {
	if b == nil || b.notes[id][ref] == (note{}) {
		return nil
	}
	return condition.Failure(b.notes[id][ref].reason, "%s", b.notes[id][ref].message)
}

// gather returns every name, in order, and the domains.
func (r *registrar) gather() (all []*entitled, domains []string) {
	byName := map[string]*entitled{}
	of := func(name string) *entitled {
		if byName[name] == nil {
			byName[name] = &entitled{name: name}
		}
		return byName[name]
	}
	for _, id := range slices.SortedFunc(maps.Keys(r.sites), func(a, b fleetid.ID) int { return a.Parent.Compare(b.Parent) }) {
		s := r.sites[id]
		if isIngress(id) && !r.ingresses {
			continue
		}
		domains = append(domains, s.domain)
		if s.table.Zone != nil {
			domains = append(domains, s.table.Zone.Domain)
		}
		for _, a := range s.apps {
			of(a.name).app, of(a.name).site = a.ref, id
		}
		for _, c := range s.targets {
			if c.EveryPort {
				of(c.Target).everyPort = append(of(c.Target).everyPort, c)
			} else if len(c.Ports) > 0 {
				of(c.Target).listed = append(of(c.Target).listed, c)
			}
		}
	}
	r.applyWildcards(byName)
	slices.Sort(domains)
	return slices.SortedFunc(maps.Values(byName), func(a, b *entitled) int { return cmp.Compare(a.name, b.name) }),
		slices.DeleteFunc(slices.Compact(domains), func(domain string) bool { return domain == "" || domain == r.clusterDomain })
}

// applyWildcards gives an app the names below its wildcards, as its zone does on the tailnet.
func (r *registrar) applyWildcards(byName map[string]*entitled) {
	apps, others := map[string]*entitled{}, map[string]bool{}
	for name, e := range byName {
		if e.app != (kube.Ref{}) {
			apps[name] = e
		}
	}
	for _, s := range r.sites {
		for _, name := range s.others {
			others[name] = true
			if above, covered := routes.LookUp(apps, name); covered && byName[name] == nil {
				byName[name] = &entitled{name: name, app: above.app, hole: true}
			}
		}
	}
	for name, e := range byName {
		if above, covered := routes.LookUp(apps, name); covered && above != e && !others[name] {
			e.app, e.site, e.below = above.app, above.site, true
		}
	}
}

// homes returns, for the domain of each tailnet and zone, the tailnets that have it. The blank domain has the nameservers'.
func (r *registrar) homes() map[string][]string {
	homes := map[string][]string{}
	for _, s := range r.sites {
		if s.domain == "" {
			continue
		}
		homes[s.domain] = []string{s.domain}
		if s.table.Zone != nil {
			homes[s.table.Zone.Domain] = append(homes[s.table.Zone.Domain], s.domain)
		}
		if s.table.EgressDNS {
			homes[""] = append(homes[""], s.domain)
		}
	}
	return homes
}

// keepHome leaves a name to the targets on its own tailnet. On another, whoever runs that one says where it leads.
func (b *book) keepHome(e *entitled, homes map[string][]string) {
	domain := e.name
	for domain != "" && homes[domain] == nil {
		_, domain, _ = strings.Cut(domain, ".")
	}
	home := func(c carrier) bool { return slices.Contains(homes[domain], c.tailnet) }
	if domain != "" || slices.ContainsFunc(slices.Concat(e.listed, e.everyPort), home) {
		// A device that has not joined yet carries nothing.
		b.keepOnly(e, func(c carrier) bool { return home(c) || c.tailnet == "" }, "to another tailnet")
	}
}

// keepOnly takes a name from some of its targets, and tells them where it leads.
func (b *book) keepOnly(e *entitled, keep func(carrier) bool, where string) {
	for _, carriers := range []*[]carrier{&e.listed, &e.everyPort} {
		for _, c := range *carriers {
			if !keep(c) {
				b.note(&c, reasons.NameShared, "the name %s leads %s; use the Service's name", e.name, where)
			}
		}
		*carriers = slices.DeleteFunc(*carriers, func(c carrier) bool { return !keep(c) })
	}
}

// compile writes the aliases, and returns the book that leads to them.
func (r *registrar) compile(ctx context.Context, steps *condition.Tally) (*book, map[string]*alias) {
	all, domains := r.gather()
	b := &book{answers: map[string]answer{}, domains: domains, notes: map[fleetid.ID]map[kube.Ref]note{}}
	given := map[string][]netip.Addr{}
	for _, s := range r.sites {
		s.answers(func(name string, addresses []netip.Addr) { given[name] = addresses })
	}
	homes := r.homes()
	for _, e := range all {
		b.keepHome(e, homes)
		b.settle(e, r.hasAlias(ctx, e))
	}
	all = b.fit(slices.DeleteFunc(all, func(e *entitled) bool {
		return len(e.listed)+len(e.everyPort) == 0 && (e.below || e.app == kube.Ref{})
	}), given)

	wanted, byName := map[string]*alias{}, make([]*alias, len(all))
	for i, e := range all {
		if a := r.aliasFor(e); a != nil {
			wanted[a.name] = cmp.Or(wanted[a.name], a)
			byName[i] = wanted[a.name]
		}
	}
	list := slices.Collect(maps.Values(wanted))
	inParallel(len(list), func(i int) { r.saveAlias(ctx, list[i], r.aliases[list[i].name]) })
	for i, e := range all {
		b.enter(e, byName[i])
	}
	for _, a := range list {
		if a.err != nil {
			steps.Within(addressRetry)
		}
		if a.err != nil && !kube.IsRefusal(a.err) {
			steps.Report(condition.From(a.err))
		}
	}
	return b, wanted
}

// settle leaves a name to one of the three kinds that can have it, since they cannot share an address. hasAlias says that targets
// which list their ports have it now.
func (b *book) settle(e *entitled, hasAlias bool) {
	// A target gives its clients its proxies' identity, so only an app's own namespace may put one before it.
	if e.app != (kube.Ref{}) {
		b.keepOnly(e, func(c carrier) bool { return c.ref.Namespace == e.app.Namespace }, "straight to an Ingress or a Gateway of this cluster")
	}
	if len(e.listed)+len(e.everyPort) > 0 {
		e.app = kube.Ref{}
	}
	if len(e.everyPort) == 0 {
		return
	}
	rank := func(c carrier) int { return demerits(len(c.pods) == 0, c.Sources != "") }
	byRank := func(a, b carrier) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.since, b.since)) }
	best := slices.MinFunc(e.everyPort, byRank)
	if len(e.listed) > 0 {
		if rival := rank(slices.MinFunc(e.listed, byRank)); rival < rank(best) || (rival == rank(best) && hasAlias) {
			b.keepOnly(e, func(c carrier) bool { return !c.EveryPort }, "only to the ports that other targets list")
			return
		}
	}
	b.keepOnly(e, func(c carrier) bool { return c.EveryPort }, "through another Service, which lists no ports")
	b.keepOnly(e, func(c carrier) bool { return c.Sources == best.Sources }, "through another Service, which has another from")
	e.everyPort = []carrier{best}
}

func (e *entitled) owner() string {
	if carriers := slices.Concat(e.listed, e.everyPort); len(carriers) > 0 {
		return slices.MinFunc(carriers, func(a, b carrier) int { return cmp.Compare(a.since, b.since) }).ref.Namespace
	}
	return e.app.Namespace
}

// fit returns the names for which a nameserver's table has room. The namespace that takes the most gives way.
func (b *book) fit(all []*entitled, given map[string][]netip.Addr) []*entitled {
	excess := map[*entitled]bool{}
	for _, e := range fair.Excess(all, maxBookBytes, func(e *entitled) fair.Claim {
		_, held := given[e.name]
		if e.site.Role == fleetid.RoleIngressPool && e.app != (kube.Ref{}) {
			return fair.Claim{Owner: e.owner(), Size: int64(len(e.name) + sharedAnswerBytes), Held: held}
		}
		return fair.Claim{Owner: e.owner(), Size: int64(len(e.name) + answerBytes), Held: held}
	}) {
		excess[e] = true
		b.leaveOut(e, "the nameservers have no more room, and this namespace takes more than its share; remove other targets")
	}
	return slices.DeleteFunc(all, func(e *entitled) bool { return excess[e] })
}

func (b *book) leaveOut(e *entitled, why string) {
	b.leftOut++
	for _, c := range slices.Concat(e.listed, e.everyPort) {
		b.note(&c, reasons.NameNotServed, "the cluster's DNS cannot serve %s: %s", e.name, why)
	}
}

// enter takes nil for a name that leads straight to a Pod, or nowhere.
func (b *book) enter(e *entitled, a *alias) {
	if e.hole {
		b.answers[e.name] = answer{}
		return
	}
	if a == nil {
		b.answers[e.name] = answer{addresses: e.everyPort[0].podAddresses()}
		return
	}
	for i := range e.listed {
		if text := a.notes[e.listed[i].ref]; text != "" {
			b.note(&e.listed[i], reasons.NameShared, "by the name %s, %s", e.name, text)
		}
	}
	if len(a.addresses) == 0 {
		b.leaveOut(e, fmt.Sprintf("%v; have an admin allow Services in Tailspan's namespace", a.err))
		return
	}
	b.answers[e.name] = answer{addresses: a.addresses, listed: len(e.listed) > 0, young: a.created.Add(handOver)}
}

// namesBeside returns the answers for all but some names, in the form in which a table holds them.
func (b *book) namesBeside(except map[string]bool) (groups []routes.Names) {
	index := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(b.answers)) {
		if except[name] {
			continue
		}
		addresses := b.answers[name].addresses
		key := fmt.Sprint(addresses)
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, routes.Names{Addresses: addresses})
		}
		groups[index[key]].Names = append(groups[index[key]].Names, name)
	}
	return groups
}
