package adopt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	peerrelayv1alpha1 "github.com/tailspan/tailspan/api/peerrelay/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/records"
	"github.com/tailspan/tailspan/internal/kube"
	ingressmodel "github.com/tailspan/tailspan/internal/model/ingress"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/plugin/cluster"
	"github.com/tailspan/tailspan/internal/proxy/certs"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/tailnet"
)

// report is what clients see of a step that has moved. It is read from the new proxies' own state and from the tailnet.
// The plan gives only what it is compared with.
type report struct {
	lines []string
	// changes are what is not as it was, and problems what does not work.
	changes, problems []string
}

func (r *report) add(format string, args ...any) {
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

// compare takes a was that is empty for unknown.
func (r *report) compare(what string, was, is []string) {
	was, is = sorted(was), sorted(is)
	if len(was) > 0 && !slices.Equal(was, is) {
		r.changes = append(r.changes, fmt.Sprintf("%s changed from %s to %s", what, list(was), cmp.Or(list(is), "none")))
	}
}

// readBack gives a difference a moment to go, since the control server hears of a device's routes after its login.
func (p *Plan) readBack(ctx context.Context, step *Step) (seen *report, _ error) {
	const patience = 10 * time.Second
	if step.target.Direction == "" {
		return &report{}, nil
	}
	accept := time.Now().Add(min(patience, p.options.Timeout/2))
	err := cluster.Await(ctx, p.options.Timeout, func() (_ string, err error) {
		seen, err = p.read(ctx, step)
		switch {
		case tailnet.Is(err, tailnet.Unavailable), tailnet.Is(err, tailnet.Throttled):
			return fmt.Sprintf("the tailnet's API (%v)", err), nil
		case err == nil && len(seen.changes)+len(seen.problems) > 0 && time.Now().Before(accept):
			return "it to settle", nil
		}
		return "", err
	})
	return seen, err
}

func (p *Plan) read(ctx context.Context, step *Step) (*report, error) {
	s, err := p.cluster.Snapshot(ctx, "")
	stored, storedErr := p.certificatesOf(ctx, step)
	if err = cmp.Or(err, storedErr); err != nil {
		return nil, err
	}
	r := &reader{Plan: p, report: &report{}, step: step, snapshot: s, certificates: stored}
	r.fleet = cmp.Or(s.Fleets[step.target.Fleet], &cluster.Fleet{Table: &routes.Table{}})
	if step.site != nil {
		r.api = step.site.api
	}
	if r.api != nil && step.hostsServices() {
		if r.services, err = r.api.Services(ctx, 0); err != nil {
			return nil, err
		}
	}
	for _, d := range step.Devices {
		if err := r.device(ctx, d); err != nil {
			return nil, err
		}
	}
	r.own()
	for _, m := range step.members {
		r.member(m)
	}
	return r.report, nil
}

// reader is one look at one step.
type reader struct {
	*Plan
	*report
	step         *Step
	snapshot     *cluster.Snapshot
	fleet        *cluster.Fleet
	certificates *corev1.Secret
	// api and services are nil if the tailnet is not asked.
	api      *tailnet.Client
	services map[string]tailnet.Service
}

func (r *reader) device(ctx context.Context, was Device) error {
	if was.Replica >= len(r.fleet.Replicas) {
		r.compare("the device of a replica", []string{was.Name}, nil)
		return nil
	}
	is, id := r.fleet.Replicas[was.Replica], r.fleet.Details[was.Replica].DeviceID
	name, details := is.FQDN, "at "+list(kube.Strings(is.Addresses))
	r.compare("the ID of "+was.Name, []string{was.ID}, []string{id})
	r.compare("the addresses of "+was.Name, was.Addresses, kube.Strings(is.Addresses))
	if r.api != nil {
		live, err := r.api.Device(ctx, id)
		if err != nil {
			return err
		}
		if strings.Contains(live.Name, ".") {
			name = live.Name
		}
		r.compare("the tags of "+was.Name, was.tags, live.Tags)
		details += ", with " + list(live.Tags)
	}
	if len(was.routes) > 0 && r.api != nil {
		now, err := r.api.Routes(ctx, id)
		if err != nil {
			return err
		}
		// An app connector learns more as it goes.
		r.compare("the approved routes of "+was.Name, was.routes,
			slices.DeleteFunc(inUse(now), func(route string) bool { return !slices.Contains(was.routes, route) }))
		details += ", and routes " + list(inUse(now))
	}
	// Without the tailnet's word, the name of the operator's own device was not known.
	if was.Name != was.ID {
		r.compare("the name of a device", []string{was.Name}, []string{name})
	}
	r.add("%s now runs under Tailspan, %s", name, details)
	return nil
}

// own reports what is particular to a relay or a nameserver.
func (r *reader) own() {
	now := r.snapshot.Find(r.step.target.Ref)
	if now == nil {
		return
	}
	switch v := now.Live.(type) {
	case *peerrelayv1alpha1.PeerRelay:
		for _, e := range v.Status.Endpoints {
			r.add("replica %d relays at %s, port %d", e.Replica, e.Address, e.Port)
		}
		if problem := r.snapshot.Problem(now); problem != nil && r.step.replicas > 0 {
			r.problems = append(r.problems, fmt.Sprintf("%s: %s: %s", now, problem.Reason, problem.Message))
		}
	case *egressv1alpha1.EgressPool:
		if v.Status.Nameserver != "" {
			r.add("the nameserver answers at %s", v.Status.Nameserver)
		}
		r.compare("the nameserver's address", strings.Fields(r.step.nameserver), strings.Fields(v.Status.Nameserver))
	}
}

func (r *reader) member(m *member) {
	now := r.snapshot.Find(m.Ref)
	if now == nil {
		r.add("%s is gone", m)
		return
	}
	if why := r.unserved(r.snapshot, m); why != "" {
		r.add("%s is not served", m)
		r.problems = append(r.problems, fmt.Sprintf("%s is not served: %s", m, why))
		return
	}
	if problem := r.snapshot.Problem(now); problem != nil {
		r.problems = append(r.problems, fmt.Sprintf("%s: %s: %s", m, problem.Reason, problem.Message))
	}
	f := cmp.Or(r.snapshot.Fleets[now.Fleet], r.fleet)
	route, _ := f.Table.Route(m.RouteID())
	if svc, ok := now.Live.(*corev1.Service); ok && route.Ingress == nil {
		target := f.Replicas[0].Forward
		if route.Egress != nil {
			target = route.Egress.Target
		}
		r.add("%s leads to %s, through %s", m, target, svc.Spec.ExternalName)
	} else if route.Ingress != nil {
		r.exposed(m, route.Ingress, f.Device().FQDN)
	}
}

func (r *reader) exposed(m *member, in *routes.Ingress, device string) {
	name, details := cmp.Or(ingressmodel.HostnameOf(in, device), device), ""
	if in.Service != "" {
		addresses := kube.Strings(in.Addresses)
		if live, known := r.services[in.Service]; known {
			addresses, details = kube.Strings(live.Addresses()), ", with "+list(live.Tags)
			if m.service != nil {
				r.compare("the tags of "+m.String(), m.service.Tags, live.Tags)
				r.compare("the addresses of "+m.String(), kube.Strings(m.service.Addresses()), addresses)
			}
		}
		r.compare("the name of "+m.String(), []string{m.name}, []string{records.FirstLabel(name)})
		details = ", at " + list(addresses) + details
	}
	ports := make([]string, len(in.Ports))
	for i, port := range in.Ports {
		ports[i] = fmt.Sprintf("%d/%s", port.Port, port.Protocol)
		if port.Port == routes.AnyPort {
			ports[i] = "all of " + string(port.Protocol)
		}
	}
	// The official operator serves every Ingress and API server proxy over HTTPS, under its ts.net name.
	if in.Automatic() {
		name, details = "https://"+name, details+r.certificate(name)
	} else if m.Kind != kinds.Service && m.awaited {
		r.changes = append(r.changes, fmt.Sprintf("%s no longer answers at https://%s", m, name))
	}
	r.add("%s is served as %s on %s%s", m, name, list(ports), details)
}

func (r *reader) certificate(name string) string {
	leaf := certs.Stored(r.certificates, name)
	if leaf == nil {
		return ""
	}
	origin := "new"
	if slices.ContainsFunc(r.step.certificates, func(c *certs.Carried) bool { return c.Leaf.Equal(leaf) }) {
		origin = "old"
	}
	return fmt.Sprintf("; its %s certificate lasts until %s", origin, leaf.NotAfter.UTC().Format(time.DateOnly))
}
