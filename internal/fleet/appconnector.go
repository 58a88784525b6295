package fleet

import (
	"net/netip"
	"slices"
	"time"
)

// withdrawalTime is how long a route that has left an app connector's spec is kept out of its replicas' routes. It
// is longer than the kubelet takes to deliver a config. Whatever they advertise after that, they have learnt.
const withdrawalTime = 2 * time.Minute

// appRoutes tells the routes that an app connector was given from those that it has learnt by itself.
type appRoutes struct {
	Given []netip.Prefix `json:"given,omitempty"`
	// Withdrawn were given once, and the last of them was taken back at Since.
	Withdrawn []netip.Prefix `json:"withdrawn,omitempty"`
	Since     time.Time      `json:"since,omitzero"`
}

// trackAppRoutes records what the plan gives and takes back.
func (f *fleet) trackAppRoutes(p *plan) {
	record := &f.ledger.AppRoutes
	if !p.AppConnector || len(p.Replicas) == 0 {
		*record = appRoutes{}
		return
	}
	wanted := p.Replicas[0].Routes
	if gone := missing(record.Given, wanted); len(gone) > 0 {
		record.Withdrawn, record.Since = append(record.Withdrawn, gone...), time.Now().Truncate(time.Second)
	}
	record.Given, record.Withdrawn = wanted, missing(record.Withdrawn, wanted)
	p.withdrawn = record.Withdrawn
}

// settleAppRoutes forgets withdrawn routes once every replica has had time to drop them.
func (f *fleet) settleAppRoutes(replicas []*replica) {
	record := &f.ledger.AppRoutes
	for _, r := range replicas {
		if since, _ := r.readySince(); !r.serving() || time.Since(since) < withdrawalTime {
			return
		}
	}
	if time.Since(record.Since) > withdrawalTime {
		record.Withdrawn, record.Since = nil, time.Time{}
	}
}

// routesApplied reports whether a replica advertises the planned routes and, unless it has learnt them, no others.
func (p *plan) routesApplied(r *replica) bool {
	have, wanted := r.state.prefs, p.Replicas[r.index].Routes
	switch {
	case have == nil || have.AppConnector.Advertise != p.AppConnector || len(missing(wanted, have.AdvertiseRoutes)) > 0:
		return false
	case p.AppConnector:
		return len(missing(p.withdrawn, have.AdvertiseRoutes)) == len(p.withdrawn)
	}
	return len(missing(have.AdvertiseRoutes, wanted)) == 0
}

// configRoutes returns the routes for a replica's config file. A list there replaces all routes at each reload and
// each start, so an app connector gets one only while its routes must change, and then with what it has learnt.
func (p *plan) configRoutes(r *replica) []netip.Prefix {
	wanted := append([]netip.Prefix{}, p.Replicas[r.index].Routes...)
	switch have := r.state.prefs; {
	case !p.AppConnector || have == nil || !have.AppConnector.Advertise:
		return wanted
	case p.routesApplied(r):
		return nil
	default:
		return append(wanted, missing(have.AdvertiseRoutes, slices.Concat(wanted, p.withdrawn))...)
	}
}
