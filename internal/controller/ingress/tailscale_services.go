package ingress

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/tailspan/tailspan/internal/fair"
	"github.com/tailspan/tailspan/internal/model/annotation"
	ingressmodel "github.com/tailspan/tailspan/internal/model/ingress"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
	"github.com/tailspan/tailspan/internal/tailnet"
)

// callBudget is how long one pass may spend on calls, so that a thousand new Services hold up no other change.
const callBudget = 500 * time.Millisecond

// maxRecordBytes is the part of a pool's ledger that the record of its Services may take.
const maxRecordBytes = 768 << 10

func outOfTime() *condition.Problem {
	return condition.Waiting(reasons.Updating, "waiting for a turn at the Tailscale API").Retry(time.Millisecond)
}

// wantedService is an object that has a name and a port for a Tailscale Service.
type wantedService struct {
	entry
	carried []routes.Port
	serviceSpec
}

// allotServices gives each object a Tailscale Service.
func (p *pass) allotServices(ctx context.Context) {
	var listed map[string]tailnet.Service
	api, err := p.Tailnets.Client(ctx, p.Ledger.Tailnet)
	if err == nil {
		listed, err = api.Services(ctx, p.Resync)
	}
	if tailnet.Is(err, tailnet.NotFound) {
		listed, err = nil, condition.Failure(reasons.ServicesUnsupported,
			"the control server has no Tailscale Services; give %s a spec.zone, which works with any control server", p.ID)
	}
	// An old list will do while a new one cannot be had.
	if listed == nil {
		p.unusable = condition.From(err)
	}
	if t, err := p.Tailnets.Tailnet(ctx, p.Ledger.Tailnet); err == nil {
		p.listed, p.poolTags = listed, tailnet.Tags(t, p.Settings.Tags)
	}
	var wanted []wantedService
	for _, e := range p.Admitted {
		if e.Want == nil {
			continue
		}
		if w, problem := p.wantService(ctx, e); problem != nil {
			p.refuseService(w, problem)
		} else {
			wanted = append(wanted, w)
		}
	}
	// Namespaces take turns, so that one's only new Service does not wait for another's hundreds.
	wanted = fair.Order(wanted, func(w wantedService) fair.Claim {
		claim := fair.Claim{Owner: w.Ref.Namespace}
		if !w.settled(new(listed[w.name])) {
			claim.Size = 1
		}
		return claim
	})
	wanted, recordErr := p.recordServices(ctx, wanted)
	deadline := time.Now().Add(callBudget)
	for _, w := range wanted {
		service, problem := listed[w.name], condition.From(recordErr)
		if !w.settled(&service) && problem == nil {
			service, problem = p.putService(ctx, api, w.serviceSpec, deadline)
		}
		if problem != nil {
			p.refuseService(w, problem)
			continue
		}
		if !w.shared && len(ownersOf(&service)) > 1 {
			p.unsupported[w.Ref] = condition.Failure(reasons.NameInUse,
				"other clusters still host Tailscale Service %s; remove it from them, or set %s: \"true\" again", w.name, annotation.ShareService)
		}
		service = p.readdress(ctx, api, w, service, deadline)
		p.places[w.Ref] = &routes.Ingress{Service: w.name, Addresses: service.Addresses(), Ports: w.carried}
	}
}

// refuseService leaves an object the Service that it has, unless that has become another's or would have no port.
func (p *pass) refuseService(w wantedService, why *condition.Problem) {
	route, _ := p.Table.Route(w.Ref.RouteID())
	old := ptr.Deref(route.Ingress, routes.Ingress{})
	samePort := func(a, b routes.Port) bool { return a.Port == b.Port && a.Protocol == b.Protocol }
	switch same := old.Service == w.name; {
	case len(w.carried) == 0, same && why.Reason == reasons.NameInUse:
		p.places[w.Ref] = nil
	case same && tailnet.IsOutOfReach(why) && slices.EqualFunc(old.Ports, w.carried, samePort):
		// It needs nothing from the API, and so is served as it asks.
		return
	}
	p.Refused[w.Ref] = why
}

func (p *pass) wantService(ctx context.Context, e entry) (wantedService, *condition.Problem) {
	w := wantedService{entry: e, serviceSpec: serviceSpec{
		name: ingressmodel.ServicePrefix + e.Want.Hostname, installation: p.Ledger.Installation, shared: e.Want.Shared,
		predecessor: annotation.Get(p.Pool, annotation.AdoptServices), moving: p.moving, inheritsTags: len(e.Want.Device.Tags) == 0,
	}}
	w.carried, p.unsupported[e.Ref] = carriedPorts(e.Want.Ports)
	if len(w.carried) == 0 {
		return w, cmp.Or(p.unsupported[e.Ref], condition.Failure(reasons.InvalidSpec, "there is no port to serve; add one"))
	}
	t, err := p.Tailnets.Tailnet(ctx, p.Ledger.Tailnet)
	if problem := cmp.Or(p.unusable, condition.From(err), p.keptForAdoption(w)); problem != nil {
		return w, problem
	}
	tags := e.Want.Device.Tags
	if len(tags) == 0 {
		tags = p.Settings.Tags
	}
	w.tags = tailnet.Tags(t, tags)
	for _, port := range w.carried {
		w.ports = append(w.ports, portName(port))
	}
	return w, p.acquire(ctx, e.Want.Hostname, servicesPlace(p.ID), e.Ref)
}

// recordServices notes the Services that are about to be made, all in one write. It refuses those that the ledger has no
// room for, and returns the rest.
func (p *pass) recordServices(ctx context.Context, wanted []wantedService) ([]wantedService, error) {
	recorded := make(map[ingressmodel.OwnedService]bool, len(p.published.Services))
	held, free := map[string]int64{}, int64(maxRecordBytes)
	note := func(s ingressmodel.OwnedService) {
		const syntaxBytes = 64
		size := int64(syntaxBytes + len(s.Label) + len(s.Owner.Kind) + len(s.Owner.Namespace) + len(s.Owner.Name))
		recorded[s], held[s.Owner.Namespace], free = true, held[s.Owner.Namespace]+size, free-size
	}
	for _, service := range p.published.Services {
		note(service)
	}
	count := len(p.published.Services)
	wanted = slices.DeleteFunc(wanted, func(w wantedService) bool {
		switch service := (ingressmodel.OwnedService{Label: w.Want.Hostname, Owner: w.Ref}); {
		case recorded[service]:
		case fair.MayTake(held[w.Ref.Namespace], free, maxRecordBytes/16):
			note(service)
			p.published.Services = append(p.published.Services, service)
		default:
			p.refuseService(w, condition.Failure(reasons.RouteTableFull,
				"%s can record no more Tailscale Services for namespace %s; move some objects to another pool", p.ID, w.Ref.Namespace))
			return true
		}
		return false
	})
	if len(p.published.Services) == count && !p.memory.unrecorded {
		return wanted, nil
	}
	err := p.record(ctx)
	p.memory.unrecorded = err != nil
	return wanted, err
}

func (p *pass) putService(ctx context.Context, api *tailnet.Client, spec serviceSpec, by time.Time) (tailnet.Service, *condition.Problem) {
	memo := cmp.Or(p.memory.services[spec.name], &tailnet.Memo[tailnet.Service]{})
	service, err := memo.Try(fmt.Sprintf("%p %v", api, spec), p.Resync, func() (tailnet.Service, error) {
		if time.Now().After(by) {
			return tailnet.Service{}, outOfTime()
		}
		return spec.put(ctx, api)
	})
	p.memory.services[spec.name] = memo
	if err == nil {
		delete(p.memory.services, spec.name)
	}
	return service, condition.From(err)
}
