// Package routes is the contract between the manager and the proxy: the route table, the form in which it is
// stored, each device's settings, and the proxy's acknowledgement.
package routes

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"slices"
	"sort"
	"strings"
	"time"
)

// Table is everything that one fleet of proxies serves. It is also the record of the fleet's allocations.
type Table struct {
	// Revision grows with every change.
	Revision int64 `json:"revision"`
	Settings
	// Routes are sorted by ID.
	Routes []Route `json:"routes,omitempty"`
}

// Settings are the parts of a table that belong to no one route.
type Settings struct {
	// Zone is set for an ingress pool with addresses of its own.
	Zone *Zone `json:"zone,omitempty"`
	// Replicated is set for an ingress pool in which another replica can take over from one that stops.
	Replicated bool `json:"replicated,omitempty"`
	// EgressDNS has the proxies answer cluster clients, on EgressDNSPort, for the egress routes' names and for Names.
	EgressDNS bool `json:"egressDNS,omitempty"`
	// Names are the nameserver's other answers, and Domains those that the cluster's DNS is to send to it.
	Names   []Names  `json:"names,omitempty"`
	Domains []string `json:"domains,omitempty"`
	// ClusterPorts are where ingress proxies take the connections of the cluster's Pods.
	ClusterPorts []ClusterPort `json:"clusterPorts,omitempty"`
	// ExitNode carries egress to the internet. It is a tag, a tailnet address, or a device's full name or first label in lower case.
	ExitNode string `json:"exitNode,omitempty"`
	// Cluster is where no Set may lead. It has a range of one address for each node.
	Cluster *Fence `json:"cluster,omitempty"`
	// LastListen is the egress port that was given out last. The search goes on from there, so a freed port rests.
	LastListen uint16 `json:"lastListen,omitempty"`
	// Resting lists, as first and last, the runs of egress ports that no route has and that nodes may still send traffic to.
	Resting [][2]uint16 `json:"resting,omitempty"`
}

// Zone is a domain that the proxies answer for, and the ranges that its names resolve into.
type Zone struct {
	Domain string         `json:"domain"`
	Ranges []netip.Prefix `json:"ranges"`
	// PerReplica gives replica N range N alone.
	PerReplica bool `json:"perReplica,omitempty"`
	// Released lists addresses that were given up lately, oldest first. They are the last to be reused.
	Released []Released `json:"released,omitempty"`
}

// Released is an address that clients may still have cached.
type Released struct {
	Address netip.Addr `json:"address"`
	// At is in Unix seconds.
	At int64 `json:"at"`
	// Owner is who gave it up. It is not stored, since it matters only for a few minutes.
	Owner string `json:"-"`
}

// ZoneTTL is how long clients may cache a zone's answers.
const ZoneTTL = 5 * time.Second

// RangesOf returns the ranges that a replica advertises.
func (z *Zone) RangesOf(replica int) []netip.Prefix {
	switch {
	case !z.PerReplica:
		return z.Ranges
	case replica < len(z.Ranges):
		return z.Ranges[replica : replica+1]
	}
	return nil
}

// Nameserver returns the address in a range that is reserved for DNS.
func Nameserver(r netip.Prefix) netip.Addr { return r.Addr().Next() }

// Route is what the proxies do for one object. Exactly one of Ingress, Egress and Reserved is set.
type Route struct {
	// ID is unique in the table. The proxy reads only its Owner.
	ID string `json:"id"`
	// Since is the revision at which the route last changed.
	Since    int64     `json:"since"`
	Ingress  *Ingress  `json:"ingress,omitempty"`
	Egress   *Egress   `json:"egress,omitempty"`
	Reserved *Reserved `json:"reserved,omitempty"`
	// Requires lists the features without which a proxy must not serve the route.
	Requires []Feature `json:"requires,omitempty"`
	// Wrapped is set only in the stored form of a route that has requirements.
	Wrapped *Route `json:"wrapped,omitempty"`
	// Source is the version of the object that the route was made from, in a form of the manager's own.
	Source json.RawMessage `json:"source,omitempty"`
}

// WithSource returns the route with its source, or with none if the two would not fit in one shard.
func (r Route) WithSource(source json.RawMessage) Route {
	const small, margin = 32 << 10, 1 << 10
	r.Source = source
	if len(source) > small && len(mustJSON(r)) > MaxObjectBytes-margin {
		r.Source = nil
	}
	return r
}

// Protocol is a transport protocol.
type Protocol string

// The protocols that the proxy carries.
const (
	TCP Protocol = "TCP"
	UDP Protocol = "UDP"
)

// Network returns the protocol's name in package net.
func (p Protocol) Network() string { return strings.ToLower(string(p)) }

// Ingress carries tailnet traffic into the cluster. It listens on Addresses in a zone, on a Tailscale Service
// if Service is set, and otherwise on the device's own addresses.
type Ingress struct {
	// Name is the route's full name in the zone.
	Name      string       `json:"name,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// Chosen are those of Addresses that the object once chose. Only the manager reads it.
	Chosen []netip.Addr `json:"chosen,omitempty"`
	// Service is a Tailscale Service's name, with its "svc:".
	Service string `json:"service,omitempty"`
	Ports   []Port `json:"ports"`
	// MorePorts is set only in the stored form. See hideUDP.
	MorePorts []Port `json:"morePorts,omitempty"`
	// Web is set if a port has listeners.
	Web *Web `json:"web,omitempty"`
	// Aliases are further names in the zone. One that starts with "*." stands for every name below it.
	Aliases []string `json:"aliases,omitempty"`
	// Members are in the order of their labels.
	Members []Member `json:"members,omitempty"`
	Early   *Early   `json:"early,omitempty"`
	// Behind names the Service whose cluster IP the ports lead to. It only serves to tell why a dial has failed.
	Behind *Service `json:"behind,omitempty"`
	// Access says who may call. Without it, all may whom the tailnet lets through.
	Access *Access `json:"access,omitempty"`
}

// Early holds backends that are tried first for a short time, while a new cluster IP may lead nowhere yet.
type Early struct {
	// Until is in Unix seconds.
	Until int64  `json:"until"`
	Ports []Port `json:"ports,omitempty"`
}

const (
	// EarlyFor is how long after its creation a Service has early backends. kube-proxy writes its rules at most once a second.
	EarlyFor = 10 * time.Second
	// freshFor allows for a creation time that is rounded down to the second.
	freshFor = 2 * time.Second
)

// FreshUntil returns until when the Service is so new that its Addresses cannot be much older than kube-proxy's would be.
func (e *Early) FreshUntil() time.Time { return time.Unix(e.Until, 0).Add(freshFor - EarlyFor) }

// AnyPort, as a TCP Port's number, takes every port and dials the same one on the backend.
const AnyPort = 0

// Port is one listener of an ingress route.
type Port struct {
	Protocol Protocol `json:"protocol"`
	Port     uint16   `json:"port"`
	// Backend receives the port's bytes as they are.
	Backend *Backend `json:"backend,omitempty"`
	// ProxyProtocol starts each TCP connection to Backend with a PROXY protocol v2 header.
	ProxyProtocol bool `json:"proxyProtocol,omitempty"`
	// Shares, in place of Backend, split connections by weight.
	Shares []Share `json:"shares,omitempty"`
	// Listeners, in place of Backend, serve HTTP or route by TLS server name.
	Listeners []Listener `json:"listeners,omitempty"`
	// Policies are keys of Access.Policies.
	Policies []string `json:"policies,omitempty"`
}

// Backend is where in the cluster traffic goes. With no field set, connections are refused.
type Backend struct {
	// Service, if set, is followed in place of Addresses. Those are then for a proxy image that does not know it, and for an
	// early backend's first moments.
	Service *Service `json:"service,omitempty"`
	// Addresses take connections in turn.
	Addresses []netip.AddrPort `json:"addresses,omitempty"`
	// Host and Port are used instead for a name that is resolved on each connection.
	Host string `json:"host,omitempty"`
	Port uint16 `json:"port,omitempty"`
	// Fence is set if Host must lead out of the cluster.
	Fence *Fence `json:"fence,omitempty"`
}

// Egress carries cluster traffic to one tailnet destination, or to a set of them.
type Egress struct {
	// Target is an IP address, or a lower-case name with no final dot. It is blank for a Set.
	Target string       `json:"target"`
	Ports  []EgressPort `json:"ports"`
	Set    *Set         `json:"set,omitempty"`
	Limit  *Limit       `json:"limit,omitempty"`
	// EveryPort, in place of Ports, forwards each TCP port to the same one on the target.
	EveryPort bool `json:"everyPort,omitempty"`
	// ClusterIPs are the answer when a cluster client asks the pool for Target's name.
	ClusterIPs []netip.Addr `json:"clusterIPs,omitempty"`
	// Sources, if set, stands for the only clients that may use the ports. The manager has a NetworkPolicy enforce it.
	Sources string `json:"sources,omitempty"`
}

// EgressPort maps a port on the proxy's Pod to a port on the target.
type EgressPort struct {
	Protocol Protocol `json:"protocol"`
	// Port is the one that clients dial on the Service. It keeps its Listen for as long as the route has it.
	Port   uint16 `json:"port"`
	Listen uint16 `json:"listen"`
	Target uint16 `json:"target"`
}

// The ports on which an egress proxy listens. Linux takes ephemeral ones from 32768 up.
const (
	EgressDNSPort = 1053
	FirstListen   = 10000
	LastListen    = 32767
)

// Route finds a route by its ID.
func (t *Table) Route(id string) (Route, bool) {
	i, ok := t.index(id)
	if !ok {
		return Route{}, false
	}
	return t.Routes[i], true
}

func (t *Table) index(id string) (int, bool) {
	return sort.Find(len(t.Routes), func(i int) int { return strings.Compare(id, t.Routes[i].ID) })
}

// Next returns the table that follows t and has the given content, or t itself if nothing differs.
// Revisions follow the clock so that a table rebuilt from nothing is not covered by an old acknowledgement.
func (t *Table) Next(settings Settings, content []Route, now time.Time) *Table {
	next := &Table{Revision: max(t.Revision+1, now.UnixMilli()), Settings: settings, Routes: slices.Clone(content)}
	slices.SortFunc(next.Routes, byID)
	changed := t.Revision == 0 || len(content) != len(t.Routes) || !sameJSON(settings, t.Settings)
	for i := range next.Routes {
		r := &next.Routes[i]
		old, ok := t.Route(r.ID)
		// Early backends lapse by themselves, so that dropping them costs no write and no new acknowledgement.
		if ok && r.Ingress != nil && r.Ingress.Early == nil && old.Ingress != nil && old.Ingress.Early != nil {
			lapsed := *old.Ingress
			lapsed.Early = nil
			if sameJSON(&lapsed, r.Ingress) {
				r.Ingress = old.Ingress
			}
		}
		r.Since = old.Since
		// Sharing the old one's parts makes the route quick to compare again, as Encode does.
		if ok && reflect.DeepEqual(r, &old) {
			*r = old
			continue
		}
		if ok && Same(*r, old) {
			continue
		}
		changed = true
		// The answer for a route's name is nothing that its object must wait for the proxies to acknowledge.
		if !ok || !Same(r.unnamed(), old.unnamed()) {
			r.Since = next.Revision
		}
	}
	if !changed {
		return t
	}
	return next
}

func (r Route) unnamed() Route {
	if r.Egress != nil {
		r.Egress = new(*r.Egress)
		r.Egress.ClusterIPs = nil
	}
	return r
}

// Same reports whether two routes differ in nothing but Since.
func Same(a, b Route) bool {
	a.Since = b.Since
	return sameJSON(a, b)
}

func byID(a, b Route) int { return strings.Compare(a.ID, b.ID) }

// sameJSON compares as stored, where an empty list and a missing one are the same.
func sameJSON[T any](a, b T) bool {
	return reflect.DeepEqual(a, b) || slices.Equal(mustJSON(a), mustJSON(b))
}
