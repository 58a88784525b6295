package egress

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
)

// offer is one port of one route, as a way to that port of the route's tailnet name.
type offer struct {
	routes.EgressPort
	by *carrier
}

// newcomer is the Since of a route that has been open until now.
const newcomer = math.MaxInt64

// portName ties a port of an alias to the endpoints of one offer. Endpoints that are out of date then match no port.
func portName(c *carrier, p routes.EgressPort) string {
	return fmt.Sprintf("%s-%d-%d-%d-%s", p.Protocol.Network(), p.Port, p.Target, p.Listen, digest(c.fleet.Parent.RouteID()))
}

func isName(target string) bool {
	_, err := netip.ParseAddr(target)
	return err != nil && target != ""
}

// shareName returns the ports of a name's alias, given the routes to that name and the ports that it has. It also says, for each
// object whose clients do not get by the name what they get by its Service, what the first difference is.
func shareName(carriers []carrier, have []corev1.ServicePort) ([]corev1.ServicePort, map[kube.Ref]string) {
	type socket struct {
		protocol routes.Protocol
		port     uint16
	}
	offers, counts, notes := map[socket][]offer{}, map[string]int{}, map[kube.Ref]string{}
	var order []socket
	for i := range carriers {
		ref := carriers[i].ref
		for _, p := range carriers[i].Ports {
			// One namespace must not make the alias too large to store.
			counts[ref.Namespace]++
			if counts[ref.Namespace] > egressv1alpha1.MaxPorts {
				notes[ref] = cmp.Or(notes[ref], fmt.Sprintf("port %d/%s is left out, as a namespace has at most %d ports of one name; list fewer",
					p.Port, p.Protocol, egressv1alpha1.MaxPorts))
				continue
			}
			s := socket{p.Protocol, p.Port}
			if offers[s] == nil {
				order = append(order, s)
			}
			offers[s] = append(offers[s], offer{p, &carriers[i]})
		}
	}
	slices.SortFunc(order, func(a, b socket) int { return cmp.Or(cmp.Compare(a.port, b.port), cmp.Compare(a.protocol, b.protocol)) })
	held := make(map[string]bool, len(have))
	for _, p := range have {
		held[p.Name] = true
	}
	ports := make([]corev1.ServicePort, len(order))
	for i, s := range order {
		// A port that nobody gets has no endpoints, so connections to it are refused.
		chosen, found := choose(offers[s], held)
		if !found {
			chosen = offer{routes.EgressPort{Protocol: s.protocol, Port: s.port}, &carrier{}}
		}
		ports[i] = corev1.ServicePort{
			Name: portName(chosen.by, chosen.EgressPort), Protocol: corev1.Protocol(s.protocol), Port: int32(s.port),
			TargetPort: intstr.FromInt32(int32(s.port)),
		}
		for _, o := range offers[s] {
			if note := difference(o, chosen); note != "" && notes[o.by.ref] == "" {
				notes[o.by.ref] = fmt.Sprintf("port %d/%s %s", s.port, s.protocol, note)
			}
		}
	}
	return ports, notes
}

// choose picks the offer that carries one port of a name. On the tailnet the name's port leads to that very port, so an offer
// that does the same goes first, and no namespace's clients are sent to a port that only another has asked for.
func choose(offers []offer, held map[string]bool) (chosen offer, found bool) {
	rank := func(o offer) int {
		holds := held[portName(o.by, o.EgressPort)]
		// A pool goes before a device, which has one replica and the tags that its tenant chose.
		return demerits(o.Target != o.Port, len(o.by.pods) == 0 || (o.by.changing && !holds), o.by.Sources != "",
			o.by.fleet.Role != fleetid.RoleEgressPool, !holds || o.by.since == newcomer)
	}
	chosen = slices.MinFunc(offers, func(a, b offer) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.by.since, b.by.since))
	})
	if chosen.Target != chosen.Port && slices.ContainsFunc(offers, func(o offer) bool {
		return o.by.ref.Namespace != chosen.by.ref.Namespace && o.Target != chosen.Target
	}) {
		return offer{}, false
	}
	return chosen, true
}

// demerits ranks by some faults, of which each outweighs all that follow it.
func demerits(faults ...bool) (worse int) {
	for _, fault := range faults {
		worse *= 2
		if fault {
			worse++
		}
	}
	return worse
}

// difference names no other object, which may be another tenant's.
func difference(own, chosen offer) string {
	switch {
	case chosen.Target == 0:
		return "is closed, as targets disagree on its targetPort; make port and targetPort the same, or use the Service's name"
	case chosen.Target != own.Target:
		return fmt.Sprintf("leads to port %d, as another target asks; make port and targetPort the same, or use the Service's name",
			chosen.Target)
	case chosen.by.Sources != "" && chosen.by.Sources != own.by.Sources:
		return "admits only the clients in another target's from; give both the same from, or use the Service's name"
	case chosen.by.Sources != own.by.Sources:
		return "admits every client, as another target has it with no from; have an admin limit who may target it"
	}
	return ""
}
