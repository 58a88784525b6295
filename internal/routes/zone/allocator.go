// Package zone gives out the addresses of an ingress pool's ranges.
package zone

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/tailspan/tailspan/internal/fair"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	// Quarantine is the least time before a released address is given out again. It is well above the zone's TTL.
	Quarantine = 30 * time.Second
	// memory is how long a released address is passed over while others are free.
	memory = 10 * time.Minute
	// maxReleased keeps the list inside the table's head.
	maxReleased = 10_000
	// A range's first address names it, the second is the nameserver and, in IPv4, the last is for broadcast.
	firstHost = 2
	// maxHostBits bounds the part of a huge IPv6 range that is used.
	maxHostBits = 32
	// reserveDivisor gives the part of a range that is kept for the owners that have few addresses.
	reserveDivisor = 16
)

// Capacity returns how many addresses a range has for routes.
func Capacity(r netip.Prefix) int64 {
	size := int64(1)<<min(r.Addr().BitLen()-r.Bits(), maxHostBits) - firstHost
	if r.Addr().Is4() {
		size--
	}
	return max(size, 0)
}

// host returns the nth address that a range has for routes.
func host(r netip.Prefix, n int64) netip.Addr {
	bytes := r.Addr().AsSlice()
	low := bytes[len(bytes)-4:]
	binary.BigEndian.PutUint32(low, binary.BigEndian.Uint32(low)+uint32(n+firstHost))
	address, _ := netip.AddrFromSlice(bytes)
	return address
}

// Usable reports whether a route can have the address in the range.
func Usable(r netip.Prefix, a netip.Addr) bool {
	return r.Contains(a) && a.Compare(routes.Nameserver(r)) > 0 && (a.Is6() || r.Contains(a.Next()))
}

// Allocator turns one table's allocations into the next one's. Keep or Take must be called for every route
// that is to stay.
type Allocator struct {
	ranges []netip.Prefix
	now    time.Time
	// had and has hold each route's addresses before and after, and recalled those that the table has lost.
	had, has, recalled map[string][]netip.Addr
	// taken holds every address that a route had or has, and count says how many of them each range has.
	taken    map[netip.Addr]bool
	count    []int64
	released []routes.Released
	resting  map[netip.Addr]bool
	avoided  []netip.Prefix
	changed  bool
	// held counts the routes with addresses, by owner. quarantined counts the addresses in quarantine by range, and left by owner too.
	held        map[string]int64
	quarantined []int64
	left        map[ownerInRange]int64
}

type ownerInRange struct {
	owner string
	index int
}

// NewAllocator starts from the allocations in a table.
func NewAllocator(ranges []netip.Prefix, t *routes.Table, now time.Time) *Allocator {
	a := &Allocator{
		ranges: ranges, now: now, count: make([]int64, len(ranges)), resting: map[netip.Addr]bool{},
		had: make(map[string][]netip.Addr, len(t.Routes)), has: make(map[string][]netip.Addr, len(t.Routes)),
		taken: make(map[netip.Addr]bool, len(t.Routes)), held: map[string]int64{}, quarantined: make([]int64, len(ranges)),
		left: map[ownerInRange]int64{},
	}
	if t.Zone == nil {
		return a
	}
	a.released = slices.Clone(t.Zone.Released)
	for _, r := range a.released {
		a.resting[r.Address] = true
		i := slices.IndexFunc(ranges, func(in netip.Prefix) bool { return Usable(in, r.Address) })
		if i >= 0 && now.Sub(time.Unix(r.At, 0)) <= Quarantine {
			a.quarantined[i]++
			a.left[ownerInRange{r.Owner, i}]++
		}
	}
	for _, route := range t.Routes {
		if route.Ingress == nil {
			continue
		}
		a.found(route.ID, route.Ingress.Addresses)
		for _, m := range route.Ingress.Members {
			a.found(routes.MemberID(route.ID, m.Label), m.Addresses)
		}
	}
	return a
}

// found notes what the table gives to a route or a member.
func (a *Allocator) found(id string, addresses []netip.Addr) {
	a.had[id] = addresses
	a.held[routes.Owner(id)]++
	for _, address := range addresses {
		a.take(address)
	}
}

func (a *Allocator) take(address netip.Addr) {
	a.taken[address] = true
	for i, r := range a.ranges {
		if Usable(r, address) {
			a.count[i]++
		}
	}
}

// Recall sets aside, for routes that the table has lost, the addresses that they are known to have had. An address
// that the table gives to another route stays with that one.
func (a *Allocator) Recall(lost map[string][]netip.Addr) {
	a.recalled = map[string][]netip.Addr{}
	for _, id := range slices.Sorted(maps.Keys(lost)) {
		for _, address := range lost[id] {
			if !a.taken[address] {
				a.take(address)
				a.recalled[id] = append(a.recalled[id], address)
			}
		}
	}
}

// Knows reports whether a route has, or is known to have had, an address.
func (a *Allocator) Knows(id string) bool { return len(a.had[id])+len(a.recalled[id]) > 0 }

// Keep leaves a route exactly the addresses that it had.
func (a *Allocator) Keep(id string) { a.has[id] = a.had[id] }

// Offer returns the address that a route would have in each range, in the order of the ranges, or else a range
// that has none left. It changes nothing. Any addresses that the route chooses must have passed Check.
func (a *Allocator) Offer(id string, chosen ...netip.Addr) (addresses []netip.Addr, full netip.Prefix) {
	own := a.had[id]
	if len(own) == 0 {
		own = a.recalled[id]
	}
	own = append(slices.Clip(chosen), own...)
	for i, r := range a.ranges {
		if j := slices.IndexFunc(own, func(had netip.Addr) bool { return Usable(r, had) }); j >= 0 {
			addresses = append(addresses, own[j])
			continue
		}
		address := a.find(i, id)
		if !address.IsValid() {
			return nil, r
		}
		addresses = append(addresses, address)
	}
	return addresses, netip.Prefix{}
}

// WithinShare reports whether a route may take what it is offered. An address is never taken back, since clients and
// policies hold on to it. So the last of each range go only to the owners that have fewer than are free.
func (a *Allocator) WithinShare(id string) bool {
	for i := range a.ranges {
		if !a.Knows(id) && !a.hasShare(id, i) {
			return false
		}
	}
	return true
}

// holding returns how many addresses of a range count for a route's owner.
func (a *Allocator) holding(id string, index int) int64 {
	owner := routes.Owner(id)
	return a.held[owner] + a.left[ownerInRange{owner, index}]
}

func (a *Allocator) hasShare(id string, index int) bool {
	capacity := Capacity(a.ranges[index])
	return fair.MayTake(a.holding(id, index), capacity-a.count[index]-a.quarantined[index], capacity/reserveDivisor)
}

// Spares reports whether a member may take new addresses. Pods come and go by the hundred, so they leave the last quarter of
// each range to routes, and share the rest as routes do the whole.
func (a *Allocator) Spares(id string) bool {
	for i, r := range a.ranges {
		capacity := Capacity(r)
		free := capacity - a.count[i] - a.quarantined[i] - capacity/4
		if !a.Knows(id) && !fair.MayTake(a.holding(id, i), free, capacity/reserveDivisor) {
			return false
		}
	}
	return true
}

// Take gives a route the addresses that it was last offered.
func (a *Allocator) Take(id string, addresses []netip.Addr) {
	if len(a.had[id]) == 0 {
		a.held[routes.Owner(id)]++
	}
	for _, address := range addresses {
		if !a.taken[address] {
			a.take(address)
			a.changed = true
		}
	}
	a.has[id], a.changed = addresses, a.changed || len(a.recalled[id]) > 0
}

// find starts from a hash of the ID, so that a table that is lost comes back mostly the same.
func (a *Allocator) find(index int, id string) netip.Addr {
	r, capacity := a.ranges[index], Capacity(a.ranges[index])
	if a.count[index] >= capacity {
		return netip.Addr{}
	}
	sum := sha256.Sum256([]byte(id))
	start := int64(binary.BigEndian.Uint64(sum[:]) % uint64(capacity))
	for n := int64(0); len(a.avoided) > 0 && n < min(capacity, maxAvoided); n++ {
		if address := host(r, (start+n)%capacity); !a.taken[address] && !a.resting[address] && !a.avoids(address) {
			return address
		}
	}
	for n := range capacity {
		if address := host(r, (start+n)%capacity); !a.taken[address] && !a.resting[address] {
			return address
		}
	}
	for _, old := range a.released {
		if Usable(r, old.Address) && !a.taken[old.Address] && a.now.Sub(time.Unix(old.At, 0)) > Quarantine {
			return old.Address
		}
	}
	return netip.Addr{}
}

// Released returns the list for the next table. It changes only when an allocation has, so that the passing of
// time alone writes nothing.
func (a *Allocator) Released() []routes.Released {
	var fresh []routes.Released
	for id, addresses := range a.had {
		for _, address := range addresses {
			if !slices.Contains(a.has[id], address) {
				fresh = append(fresh, routes.Released{Address: address, At: a.now.Unix(), Owner: routes.Owner(id)})
			}
		}
	}
	if !a.changed && len(fresh) == 0 {
		return a.released
	}
	slices.SortFunc(fresh, func(x, y routes.Released) int { return x.Address.Compare(y.Address) })
	all := append(slices.DeleteFunc(slices.Clone(a.released), func(r routes.Released) bool {
		return a.taken[r.Address] || a.now.Sub(time.Unix(r.At, 0)) > memory
	}), fresh...)
	return all[max(len(all)-maxReleased, 0):]
}

// Free returns for how many more routes a table's zone has addresses, those in quarantine included.
func Free(t *routes.Table) int64 {
	a, free := NewAllocator(t.Zone.Ranges, t, time.Time{}), int64(math.MaxInt64)
	for i, r := range a.ranges {
		free = min(free, max(Capacity(r)-a.count[i], 0))
	}
	return free
}

// Stranded returns an address in use that new ranges would take away from its route, if there is one.
// Dropping a whole range is no loss to a route that has an address in another.
func Stranded(t *routes.Table, ranges []netip.Prefix) (id string, address netip.Addr) {
	if t.Zone == nil {
		return "", netip.Addr{}
	}
	for _, route := range t.Routes {
		if route.Ingress == nil {
			continue
		}
		var lost []netip.Addr
		for _, a := range route.Ingress.Addresses {
			if slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return Usable(r, a) }) {
				continue
			}
			lost = append(lost, a)
			if slices.ContainsFunc(t.Zone.Ranges, func(old netip.Prefix) bool {
				return old.Contains(a) && slices.ContainsFunc(ranges, old.Overlaps)
			}) {
				return route.ID, a
			}
		}
		if len(lost) > 0 && len(lost) == len(route.Ingress.Addresses) {
			return route.ID, lost[0]
		}
	}
	return "", netip.Addr{}
}
