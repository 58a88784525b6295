package egress

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/tailspan/tailspan/internal/board"
	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/destination"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
)

// ackPatience is how long after a route has changed a replica that has not said so keeps its place in the endpoints.
const ackPatience = 10 * time.Second

type (
	exchange = board.Board[fleet.ID, want, outcome]
	entry    = board.Entry[want]
)

// want is what an object asks of its pool or dedicated device.
type want struct {
	destination.Destination
	// clusterIPs and created are those of the Service that clients dial.
	clusterIPs []netip.Addr
	created    int64
}

// outcome is what came of a want.
type outcome struct {
	problem *condition.Problem
	// pods carry the route, on ports.
	pods  []pod
	ports []routes.EgressPort
	// changing is set while replicas are still to acknowledge a new or changed route. pods then includes them,
	// and says only who may stay in the endpoints. Emptying those for each edit would drop connections.
	changing bool
	// nameHolder is set if the pool's DNS answers for the target's name with another object's Service.
	nameHolder *kube.Ref
}

// pod is one endpoint.
type pod struct {
	name, uid, node string
	addresses       []netip.Addr
}

func podOf(r *fleet.ReplicaStatus) pod {
	return pod{name: r.PodName, uid: r.PodUID, node: r.NodeName, addresses: r.PodIPs}
}

// PoolID returns the fleet of the named pool.
func PoolID(name string) fleet.ID {
	return fleet.ID{Role: fleet.RoleEgressPool, Parent: kube.Ref{Kind: destination.PoolKind, Name: name}}
}

func siteOf(ref kube.Ref, d *destination.Destination) fleet.ID {
	if d.Pool != "" {
		return PoolID(d.Pool)
	}
	return fleet.ID{Role: fleet.RoleEgressDevice, Parent: ref}
}

// outcomeOf reads the replicas' word on a route. down is the problem to give if none of them serves at all.
// A changing outcome has status looked at again when the patience runs out.
func outcomeOf(route routes.Route, status *fleet.Status, down *condition.Problem, now time.Time) outcome {
	o := outcome{ports: route.Egress.Ports}
	patience := time.UnixMilli(route.Since).Add(ackPatience).Sub(now)
	var failure *routes.Failure
	for i := range status.Replicas {
		r := &status.Replicas[i]
		if !r.Serving || r.Ack == nil {
			continue
		}
		down = nil
		serves, why := r.Serves(route)
		awaited := !serves && why == nil && patience > 0
		if serves || awaited {
			o.pods = append(o.pods, podOf(r))
		}
		failure, o.changing = cmp.Or(failure, why), o.changing || awaited
	}
	pending := condition.Waiting(fleet.ReasonRoutePending, "waiting for the proxies to acknowledge the route")
	switch {
	case o.changing:
		o.problem = pending
		status.Result(pending.Timeless().Retry(patience))
	case len(o.pods) > 0:
	case failure != nil:
		o.problem = problemOf(route.Egress.Target, failure)
	default:
		o.problem = cmp.Or(down.Timeless(), pending)
	}
	return o
}

func problemOf(target string, f *routes.Failure) *condition.Problem {
	if f.Reason == routes.ReasonUnreachable {
		target += " is unreachable"
	}
	return &condition.Problem{Reason: f.Reason, Message: fmt.Sprintf("%s: %s", target, f.Message), Waiting: f.Pending}
}
