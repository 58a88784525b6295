// Package egress lets cluster workloads reach the tailnet. An EgressTarget or an annotated Service gets a front: a Service
// for clients to dial. Its pool or dedicated device answers with the Pods that carry its route, which become the endpoints.
package egress

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/fleet/workload"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model"
	egressmodel "github.com/tailspan/tailspan/internal/model/egress"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/model/validate"
	"github.com/tailspan/tailspan/internal/pool"
	"github.com/tailspan/tailspan/internal/pool/board"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// +kubebuilder:rbac:groups=egress.tailspan.dev,resources=egresspools,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=egress.tailspan.dev,resources=egresspools/status,verbs=patch

type entry = board.Entry[want]

// want is what an object asks of its pool or dedicated device.
type want struct {
	egressmodel.Destination
	// sources is the key of From.
	sources string
	// limited is set if the namespace has a limit on destinations, and limit is that if the destination has a name.
	limited bool
	limit   *routes.Limit
}

// direction implements pool.Direction.
type direction struct {
	*fronts
	keeper *portKeeper
	guards *guards
	names  *registrar
	// kernelMode allows privileged Pods.
	kernelMode bool
}

// Setup adds the controllers to the manager. namespace is the manager's own.
func Setup(ctx context.Context, mgr ctrl.Manager, shared pool.Shared, namespace string, o Options) error {
	f := &fronts{
		client: mgr.GetClient(), store: shared.Store, reporter: shared.Reporter, tenancy: shared.Tenancy, namespace: namespace,
		clusterDomain: cmp.Or(o.ClusterDomain, defaultClusterDomain),
	}
	keeper := &portKeeper{fronts: f, ports: cmp.Or(o.Ports, DefaultPorts), rest: cmp.Or(o.PortRest, defaultPortRest)}
	d := direction{f, keeper, &guards{}, &registrar{fronts: f, tables: shared.Tables, wake: shared.Fleets.Wake}, shared.Tenancy.KernelMode}
	r := pool.NewRunner(shared, kinds.EgressPool, d)
	canaries := manager.RunnableFunc(func(ctx context.Context) error {
		if o.Dial != nil {
			d.guards.tryCanaries(ctx, o.Dial, shared.Fleets.Wake)
		}
		return nil
	})
	return errors.Join(indexSlices(ctx, mgr.GetFieldIndexer()), mgr.Add(canaries), d.names.setup(ctx, mgr),
		d.guards.setup(ctx, mgr.GetCache(), shared.Fleets.Wake), setupTargets(ctx, mgr, r, f), setupServices(ctx, mgr, r, f),
		pool.Setup[egressv1alpha1.EgressPool](ctx, mgr, r, "egress", reasons.EgressPoolReady))
}

func (direction) Request(w *want) *model.Request { return &w.Request }

// Halted leaves in the endpoints those of their Pods that still serve.
func (direction) Halted(status *fleet.Status) *delivery {
	halted := &delivery{changing: true}
	for i := range status.Replicas {
		if status.Replicas[i].Serving {
			halted.pods = append(halted.pods, podOf(&status.Replicas[i]))
		}
	}
	return halted
}

func (d direction) Remove(_ context.Context, id fleetid.ID) *condition.Problem {
	d.keeper.fleets.Delete(id)
	d.guards.fleets.Delete(id)
	return nil
}

// pass is egress's part of one pass.
type pass struct {
	direction
	*pool.Pass[want]
	// object is nil for a dedicated device.
	object *egressv1alpha1.EgressPool
	// dns is set if the pool is a nameserver, and named if any is.
	dns, named bool
	ports      supply
	guard      *guard
	next       rendering
	// book is nil if it is not known, and answers says when the ones in the table change with no event.
	book    *book
	answers condition.Tally
	// unenforced is the problem of every restricted route, or nil.
	unenforced *condition.Problem
}

func (d direction) Begin(ctx context.Context, base *pool.Pass[want]) (_ pool.Steps[want, delivery], err error) {
	p := &pass{direction: d, Pass: base, dns: base.Table.EgressDNS}
	p.object, _ = base.Pool.(*egressv1alpha1.EgressPool)
	if p.object != nil {
		p.Invalid = condition.Invalid(validate.EgressPool(p.object))
	}
	if p.object != nil && p.Invalid == nil {
		p.dns = p.object.Spec.DNS != nil
	}
	var (
		pods  corev1.PodList
		pools egressv1alpha1.EgressPoolList
	)
	err = errors.Join(d.client.List(ctx, &pools, client.UnsafeDisableDeepCopy),
		d.client.List(ctx, &pods, client.InNamespace(d.namespace), client.MatchingLabels(p.ID.Selector()), client.UnsafeDisableDeepCopy))
	p.named = p.dns || pools.ServesNames()
	if p.named {
		p.book = d.names.await(ctx)
	}
	if err == nil {
		p.guard, err = d.guards.begin(ctx, d.fronts, p.ID, pods.Items)
	}
	if err == nil {
		p.Table, p.ports, err = d.keeper.review(ctx, p.ID, p.Table, p.Loaded)
		p.ports.wireGuard = wireGuardPorts(pods.Items)
	}
	return p, err
}

// wireGuardPorts returns the fixed ones that are among the targets' ports.
func wireGuardPorts(pods []corev1.Pod) map[uint16]bool {
	ports := map[uint16]bool{}
	for i := range pods {
		// The device's container is the first.
		for _, env := range pods[i].Spec.Containers[0].Env {
			port, _ := strconv.ParseUint(env.Value, 10, 16)
			if env.Name == routes.EnvWireGuardPort && DefaultPorts.contains(uint16(port)) {
				ports[uint16(port)] = true
			}
		}
	}
	return ports
}

func (*pass) Holders() []kube.Ref { return nil }

// Allot is all of the rendering. The NetworkPolicies go by the ports, and must be there before the table is.
func (p *pass) Allot(ctx context.Context) error {
	p.next = render(p.Table, p.Admitted, p.ports, p.named)
	p.keeper.memoryOf(p.ID).waiting = p.next.waiting
	for ref, problem := range p.next.refused {
		p.Refused[ref] = cmp.Or(p.Refused[ref], problem)
	}
	if err := p.confine(ctx); err != nil {
		return err
	}
	// A dedicated device whose object has no valid wish stays as it is, or stops.
	if p.object != nil || (len(p.Admitted) > 0 && p.Admitted[0].Want != nil) {
		p.restrict(ctx)
	}
	p.answer(ctx)
	return nil
}

// restrict has the guard give each route its sources, and closes those for which it cannot.
func (p *pass) restrict(ctx context.Context) {
	wants := make(map[string]*want, len(p.Admitted))
	for _, e := range p.Admitted {
		wants[e.Ref.RouteID()] = e.Want
	}
	all, wireGuard := make([]access, 0, len(p.next.content)), maps.Clone(p.ports.wireGuard)
	for _, route := range p.next.content {
		old, placed := p.Table.Route(route.ID)
		a := access{ref: kube.RefOfRoute(route.ID), listens: placed && old.Reserved == nil}
		if w := wants[route.ID]; w != nil {
			a.key, a.from = w.sources, w.From
			p.guard.forwards = p.guard.forwards || (w.EveryPort && p.kernelMode)
			p.guard.everyTCP = p.guard.everyTCP || w.EveryPort
		}
		if route.Egress != nil {
			a.key, a.ports = route.Egress.Sources, route.Egress.Ports
		}
		for _, port := range a.ports {
			if port.Protocol == routes.UDP {
				delete(wireGuard, port.Listen)
			}
		}
		if p.Serves(route) {
			all = append(all, a)
		}
	}
	fixed := make([]routes.EgressPort, 0, len(wireGuard))
	for port := range wireGuard {
		fixed = append(fixed, routes.EgressPort{Protocol: routes.UDP, Listen: port})
	}
	excess := overListed(all)
	closed, cut := p.guard.enforce(ctx, slices.DeleteFunc(all, func(a access) bool { return excess[a.ref] != nil }), fixed)
	maps.Copy(closed, excess)
	maps.Copy(p.Refused, cut)
	p.Withhold(closed)
}

func (p *pass) Render() pool.Rendering {
	return pool.Rendering{Settings: p.next.settings, Routes: p.next.content}
}

func (p *pass) Workload() workload.Workload {
	if p.object == nil && p.Admitted[0].Want.EveryPort {
		return p.everyPortWorkload(p.Admitted[0].Want.Target)
	}
	return workload.Proxy{AcceptRoutes: true}
}

func (p *pass) Finish(ctx context.Context, status *fleet.Status) {
	p.watchNetwork(status)
	p.unenforced = p.guard.unenforced(p.Table, status)
	if p.Written {
		p.guard.standDown(ctx, p.Table.Revision, status)
	}
	if p.object == nil {
		return
	}
	p.describeExit(status)
	status.Within(p.answers.Next)
	if p.Invalid == nil {
		status.Report(condition.From(p.syncNameserver(ctx, status)))
	}
	p.object.Status.Targets, p.object.Status.FreePorts = int32(p.Table.Served()), new(int32(newAllocator(p.Table.Unreserved(),
		p.ports).free()))
}

func (p *pass) Outcome(e entry, route routes.Route, status *fleet.Status, blocked *condition.Problem) pool.Outcome[delivery] {
	d, problem := &delivery{}, blocked
	switch {
	case route.Egress != nil && route.Egress.EveryPort && p.kernelMode:
		d.pods, problem = forwarded(forwardedTo(route.Egress.Target), status, blocked)
	case route.Egress == nil && p.object == nil && route.Reserved == nil:
		// A release has stored the route of a device in kernel mode, and its object has had no valid version since.
		d.pods, problem = forwarded("", status, blocked)
	case route.Egress != nil:
		d, problem = deliveryOf(route, status, time.Now())
		problem = cmp.Or(blocked, problem)
		if route.Egress.Sources != "" {
			problem = cmp.Or(problem, p.unenforced)
		}
	}
	if problem == nil {
		d.trouble = status.RouteTrouble(route)
	}
	d.note = p.book.noteOn(p.ID, e.Ref)
	return pool.Outcome[delivery]{Problem: problem, Detail: d}
}
