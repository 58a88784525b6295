// Package ingress is the ingress direction of the pool pass: it gives exposed objects their names and addresses, in a zone,
// as Tailscale Services or on dedicated devices. The reconcilers of those objects are in the folders below. An APIServerProxy
// gets its name and address from the same steps.
package ingress

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"tailscale.com/syncs"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/fleet/records"
	"github.com/tailspan/tailspan/internal/fleet/workload"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model"
	ingressmodel "github.com/tailspan/tailspan/internal/model/ingress"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/model/validate"
	"github.com/tailspan/tailspan/internal/pool"
	"github.com/tailspan/tailspan/internal/pool/board"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/routes/store"
	"github.com/tailspan/tailspan/internal/routes/zone"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
	"github.com/tailspan/tailspan/internal/tailnet"
	"github.com/tailspan/tailspan/internal/tenancy/claims"
)

// +kubebuilder:rbac:groups=ingress.tailspan.dev,resources=ingresspools,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=ingress.tailspan.dev,resources=ingresspools/status,verbs=patch

type (
	// Runner runs the ingress pools and dedicated devices.
	Runner = pool.Runner[ingressmodel.Exposure, ingressmodel.Location]
	entry  = board.Entry[ingressmodel.Exposure]
)

// Direction implements pool.Direction.
type Direction struct {
	Cache    client.Reader
	Fleets   *fleet.Manager
	Tables   *store.Tables
	Tailnets *tailnet.Registry
	Accounts tailnet.Accounts
	Claims   *claims.Registry
	Reporter condition.Reporter
	// Resync and LateWrite are as in fleet.Options.
	Resync, LateWrite time.Duration

	memories syncs.Map[fleetid.ID, *poolMemory]
}

// poolMemory keeps a burst of reconciles from turning into a burst of API calls.
type poolMemory struct {
	splitDNS tailnet.Memo[struct{}]
	// services holds the failed writes, by the Service's name.
	services map[string]*tailnet.Memo[tailnet.Service]
	// withdrawals holds the recorded Services that the table has stopped serving.
	withdrawals map[ingressmodel.OwnedService]withdrawal
	// unrecorded is set while the record of the Services to be made has failed to be stored.
	unrecorded bool
	// accounted is set once the table has been seen to have every zone address that an object shows, and lossSeen is
	// when it was first seen not to.
	accounted bool
	lossSeen  time.Time
}

// Setup adds the controllers of the pools and dedicated devices to the manager.
func (d *Direction) Setup(ctx context.Context, mgr ctrl.Manager, shared pool.Shared) (*Runner, error) {
	r := pool.NewRunner(shared, kinds.IngressPool, d)
	r.Board.Covers, r.Board.StatusOnly = (*ingressmodel.Exposure).Covers, true
	d.Fleets.OnStart(func(stored records.Snapshot) {
		for id, l := range stored.Ledgers {
			d.holdNames(id, l.Tailnet, store.In(stored.ConfigMaps, id), ingressmodel.DecodePublished(l.Published))
		}
	})
	return r, pool.Setup[ingressv1alpha1.IngressPool](ctx, mgr, r, "ingress", reasons.IngressPoolReady,
		pool.WatchZones(d.Cache, kinds.IngressPool))
}

// Request implements pool.Direction.
func (*Direction) Request(e *ingressmodel.Exposure) *model.Request { return &e.Request }

// Halted implements pool.Direction. The objects keep the addresses that they show.
func (*Direction) Halted(*fleet.Status) *ingressmodel.Location { return nil }

// pass is ingress's part of one pass.
type pass struct {
	*Direction
	*pool.Pass[ingressmodel.Exposure]
	// onDevice is set if the one route is on the device's own addresses.
	onDevice bool
	// zone is nil for any but a fleet that has one.
	zone      *routes.Zone
	memory    *poolMemory
	published ingressmodel.Published

	// account is the key of the Tailnet's ACME account, and moving is set while the official operator still runs some replicas.
	account []byte
	moving  bool
	// unadopted has the names of the objects that the official operator still holds.
	unadopted map[string]bool

	places places
	// listed are the tailnet's Services, and poolTags those that one gets if its object names none.
	listed   map[string]tailnet.Service
	poolTags []string
	// unsupported says what part of an object cannot be carried, and unusable why the pool can host no Tailscale Service.
	unsupported map[kube.Ref]*condition.Problem
	unusable    *condition.Problem
	// unnamed says why some of a headless Service's Pods have no name.
	unnamed map[kube.Ref]*condition.Problem
	// toCluster is set if Pods are to reach the listeners too, and shortOfPorts if they cannot reach all.
	toCluster, shortOfPorts bool
}

func (d *Direction) newPass(base *pool.Pass[ingressmodel.Exposure]) *pass {
	memory, _ := d.memories.LoadOrStore(base.ID, &poolMemory{services: map[string]*tailnet.Memo[tailnet.Service]{}})
	return &pass{
		Direction: d, Pass: base, onDevice: base.Pool == nil || kinds.ServesOnDevice(base.Pool),
		published: ingressmodel.DecodePublished(base.Ledger.Published),
		memory:    memory, places: places{}, unsupported: map[kube.Ref]*condition.Problem{}, unnamed: map[kube.Ref]*condition.Problem{},
	}
}

// Begin implements pool.Direction.
func (d *Direction) Begin(
	ctx context.Context, base *pool.Pass[ingressmodel.Exposure],
) (_ pool.Steps[ingressmodel.Exposure, ingressmodel.Location], err error) {
	p := d.newPass(base)
	if p.toCluster, err = p.servesCluster(ctx); err == nil && p.Pool != nil && p.Invalid == nil {
		p.zone, err = p.check(ctx)
	}
	if p.Invalid != nil {
		// The stored places stay, whichever kind the spec now asks for.
		p.zone, p.onDevice = nil, false
		if p.Table.Zone != nil {
			p.zone = new(*p.Table.Zone)
		}
	}
	return p, err
}

// check repeats admission's checks, and returns the zone that is asked for. Of two objects in conflict, the one that
// already serves its zone keeps it, or else the older.
func (p *pass) check(ctx context.Context) (*routes.Zone, error) {
	z, errs := kinds.ZoneOf(p.Pool)
	if len(errs) > 0 || z == nil || serves(p.Table, z) {
		p.Invalid = condition.Invalid(errs)
		return z, nil
	}
	others, err := pool.WithZones(ctx, p.Cache)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		errs = append(errs, p.conflicts(ctx, z, other)...)
	}
	// An APIServerProxy's one address is the admin's own to move.
	if p.ID.Role == fleetid.RoleIngressPool {
		errs = append(errs, validate.ZoneHolds(z, p.Table)...)
	}
	p.Invalid = condition.Invalid(errs)
	return z, nil
}

func (p *pass) conflicts(ctx context.Context, z *routes.Zone, other client.Object) field.ErrorList {
	errs, ref := kinds.ZoneApart(p.Pool, z, other), kinds.RefTo(other)
	if len(errs) == 0 ||
		cmp.Or(other.GetCreationTimestamp().Compare(p.Pool.GetCreationTimestamp().Time), ref.Compare(p.ID.Parent)) < 0 {
		return errs
	}
	theirs, _ := kinds.ZoneOf(other)
	if table, _ := p.Tables.Cached(ctx, fleetid.For(ref.Kind, ref.Name)); serves(table, theirs) {
		return errs
	}
	return nil
}

func serves(t *routes.Table, z *routes.Zone) bool {
	return t.Zone != nil && t.Zone.Domain == z.Domain && slices.Equal(t.Zone.Ranges, z.Ranges)
}

func (p *pass) Holders() []kube.Ref {
	holders := make([]kube.Ref, len(p.published.Services))
	for i, service := range p.published.Services {
		holders[i] = service.Owner
	}
	return holders
}

func (p *pass) Allot(ctx context.Context) (err error) {
	if p.account, err = p.Accounts.Key(ctx, p.Ledger.Tailnet); err != nil {
		// No route waits for it, and a proxy that has none registers an account of its own.
		logf.FromContext(ctx).Error(err, "Cannot make the key of the Tailnet's ACME account")
		p.account = nil
	}
	switch {
	case p.zone != nil:
		if err := p.allotZone(ctx); err != nil {
			return err
		}
	case p.onDevice:
		p.places[p.ID.Parent] = &routes.Ingress{}
	case p.Invalid == nil:
		if err := p.readAdoption(ctx); err != nil {
			return err
		}
		p.allotServices(ctx)
		p.stayOnDevice()
	}
	return cmp.Or(p.withholdOverreach(ctx), p.withholdChosen(ctx))
}

// stayOnDevice keeps an APIServerProxy's one device from giving up its name for a Tailscale Service that cannot be had.
func (p *pass) stayOnDevice() {
	if old, _ := p.Table.Route(p.ID.Parent.RouteID()); p.unusable != nil && old.Ingress != nil && old.Ingress.Service+old.Ingress.Name == "" {
		p.Invalid, p.Admitted[0].Want = p.unusable, nil
	}
}

func (p *pass) Render() pool.Rendering {
	next := render(p.Table, p.Admitted, p.zone, p.places)
	next.Settings.Replicated, next.Account = len(p.Hostnames) > 1, p.account
	if p.Invalid != nil {
		next.Settings.Replicated = p.Table.Replicated
	}
	if p.toCluster {
		next.Settings.ClusterPorts, p.shortOfPorts = clusterPorts(p.Table.ClusterPorts, next.Routes)
	}
	return next
}

func (p *pass) Workload() workload.Workload { return workload.Proxy{Zone: p.Table.Zone} }

func (p *pass) Finish(ctx context.Context, status *fleet.Status) {
	if p.Pool == nil {
		return
	}
	if p.shortOfPorts {
		p.Reporter.Warn(p.Pool, reasons.NameNotServed, "Pods cannot reach all of the listeners by name, as those have too many different ports")
	}
	if len(p.Table.Routes) == 0 {
		status.Report(p.unusable)
	}
	if p.Written {
		wait, problem := p.releaseServices(ctx, status.Replicas, p.Table.Revision)
		status.Report(problem)
		status.Within(wait)
		p.holdNames(p.ID, p.Ledger.Tailnet, p.Table, p.published)
	}
	// A table that could not be written at all says nothing of the zone.
	if p.Invalid == nil && p.Table.Revision != 0 {
		p.reportSplitDNS(ctx, status)
	}
	if object, isPool := p.Pool.(*ingressv1alpha1.IngressPool); isPool {
		p.describe(&object.Status, status)
	}
}

func (p *pass) describe(into *ingressv1alpha1.IngressPoolStatus, status *fleet.Status) {
	into.Exposed, into.FreeAddresses = int32(p.Table.Served()), nil
	into.Nameserver, into.Nameservers = "", nameservers(p.Table.Zone, len(status.Replicas))
	if p.Table.Zone != nil {
		into.FreeAddresses = new(zone.Free(p.Table.Unreserved()))
	}
	if len(into.Nameservers) > 0 {
		into.Nameserver = into.Nameservers[0]
	}
}

func (p *pass) Outcome(e entry, route routes.Route, status *fleet.Status, blocked *condition.Problem) pool.Outcome[ingressmodel.Location] {
	at := &ingressmodel.Location{Mode: ingressmodel.ModeService, Unsupported: cmp.Or(p.Omitted[e.Ref], p.unsupported[e.Ref])}
	at.Unsupported = cmp.Or(at.Unsupported, unseenUDP(route.Ingress, status.Replicas))
	switch device := status.Device(); {
	case route.Ingress == nil:
	case route.Ingress.Service == "" && route.Ingress.Name == "":
		at.Mode, at.Hostname, at.Addresses = ingressmodel.ModeDevice, device.FQDN, device.Addresses
	default:
		at.Hostname, at.Addresses = ingressmodel.HostnameOf(route.Ingress, device.FQDN), route.Ingress.Addresses
	}
	if z := p.Table.Zone; z != nil {
		at.Mode, at.Unnamed = ingressmodel.ModeZone, p.unnamed[e.Ref].WithoutRetry()
		status.RetryFor(p.unnamed[e.Ref])
		if z.PerReplica {
			at.Addresses = at.Addresses[:min(len(at.Addresses), len(status.Replicas))]
		}
	}
	if blocked == nil {
		blocked = status.RouteProblem(route)
	}
	if blocked == nil || routes.StillServed(blocked.Reason) {
		at.Acknowledged, at.Trouble = true, status.RouteTrouble(route)
		blocked = cmp.Or(unaddressed(e.Want, at), blocked)
	}
	return pool.Outcome[ingressmodel.Location]{Problem: blocked, Detail: at}
}

// Remove implements pool.Direction.
func (d *Direction) Remove(ctx context.Context, id fleetid.ID) *condition.Problem {
	ledger, err := d.Fleets.Open(ctx, id, "")
	if err != nil {
		return condition.From(err)
	}
	p := d.newPass(&pool.Pass[ingressmodel.Exposure]{Spec: fleet.Spec{ID: id}, Ledger: ledger, Table: &routes.Table{}})
	seen, err := d.Fleets.Observe(ctx, id)
	if err != nil {
		return condition.From(err)
	}
	var steps condition.Tally
	// The Pods are about to stop, so this waits for that and not for a revision.
	wait, unreleased := p.releaseServices(ctx, seen.Replicas, math.MaxInt64)
	steps.Report(unreleased)
	if wait > 0 {
		steps.Report(condition.Waiting(reasons.Deleting, "waiting for the proxies to reset their connections").Retry(wait))
	}
	steps.Report(p.syncSplitDNS(ctx, nil, 0))
	problem := d.Fleets.AbandonPublished(ctx, id, condition.From(steps.Err()), p.published.Describe(id.Parent))
	if problem == nil {
		p.published = ingressmodel.Published{}
		d.memories.Delete(id)
	}
	d.holdNames(id, ledger.Tailnet, p.Table, p.published)
	return problem
}

func (p *pass) record(ctx context.Context) error {
	return p.Fleets.RecordPublished(ctx, p.ID, p.published.Encode())
}

// The places where a pool holds names.
func zonePlace(id fleetid.ID) string     { return id.Name() + "/zone" }
func servicesPlace(id fleetid.ID) string { return id.Name() + "/services" }

// holdNames makes the names in a pool's table and ledger all that it holds.
func (d *Direction) holdNames(id fleetid.ID, tailnetName string, t *routes.Table, published ingressmodel.Published) {
	inZone, services := map[claims.Name]kube.Ref{}, map[claims.Name]kube.Ref{}
	for _, r := range t.Unreserved().Routes {
		if r.Ingress != nil && r.Ingress.Name != "" {
			for _, name := range append([]string{r.Ingress.Name}, r.Ingress.Aliases...) {
				inZone[claims.Name{Tailnet: tailnetName, Name: name}] = kube.RefOfRoute(r.ID)
			}
			for _, m := range r.Ingress.Members {
				inZone[claims.Name{Tailnet: tailnetName, Name: m.Label + "." + r.Ingress.Name}] = kube.RefOfRoute(r.ID)
			}
		}
	}
	for _, s := range published.Services {
		services[claims.Name{Tailnet: tailnetName, Name: s.Label}] = s.Owner
	}
	d.Claims.Keep(zonePlace(id), inZone)
	d.Claims.Keep(servicesPlace(id), services)
}

func (p *pass) acquire(ctx context.Context, name, place string, owner kube.Ref) *condition.Problem {
	fleets, id := p.Fleets, p.ID
	return condition.From(p.Claims.Acquire(ctx, claims.Name{Tailnet: p.Ledger.Tailnet, Name: name},
		claims.Holder{Place: place, Owner: owner}, func() { fleets.Wake(id) }))
}
