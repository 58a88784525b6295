package egress

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// addressRetry is short because the API server frees a deleted Service's address only after it has told its watchers.
const addressRetry = 5 * time.Second

// corefile sends some domains to the nameserver. Its second block is the way out for the names that Tailspan does not serve.
const corefile = `%[1]s:53 {
    errors
    cache 5
    forward . %[2]s
}
%[3]s:53 {
    errors
    rewrite stop name suffix .%[3]s. .
    forward . /etc/resolv.conf
}
`

// stub puts the pool's own domain first.
func stub(own string, all []string, address string) string {
	others := slices.DeleteFunc(slices.Clone(all), func(domain string) bool { return domain == own })
	return fmt.Sprintf(corefile, strings.Join(append([]string{own}, others...), ":53 "), address, routes.UpstreamDomain)
}

// answer puts the book into the table of a pool that is a nameserver. The names of its own targets go with their routes, where
// every proxy image looks for them. With no book, the stored answers stay.
func (p *pass) answer(ctx context.Context) {
	settings := &p.next.settings
	settings.EgressDNS = p.dns
	if !p.dns {
		return
	}
	own := map[string]bool{}
	for _, route := range p.next.content {
		if route.Egress == nil || !p.Serves(route) || !isName(route.Egress.Target) || len(route.Egress.Ports) == 0 {
			continue
		}
		var stored []netip.Addr
		if old, _ := p.Table.Route(route.ID); old.Egress != nil && old.Egress.Target == route.Egress.Target {
			stored = old.Egress.ClusterIPs
		}
		if p.book == nil {
			route.Egress.ClusterIPs = stored
		} else if a := p.book.answers[route.Egress.Target]; a.listed {
			route.Egress.ClusterIPs, own[route.Egress.Target] = a.addresses, true
			if left := time.Until(a.young); left > 0 && p.isFront(ctx, route, stored) {
				route.Egress.ClusterIPs = stored
				p.answers.Within(left)
			}
		}
	}
	settings.Names, settings.Domains = p.Table.Names, p.Table.Domains
	if p.book != nil {
		settings.Names, settings.Domains = p.book.namesBeside(own), p.book.domains
	}
}

// isFront reports whether a stored answer is the addresses of a route's front, as it was before there were aliases.
func (p *pass) isFront(ctx context.Context, route routes.Route, stored []netip.Addr) bool {
	if len(stored) == 0 {
		return false
	}
	front, _, _ := p.find(ctx, kube.RefOfRoute(route.ID))
	return front != nil && slices.Equal(addressesOf(front), stored)
}

// syncNameserver keeps the Service at which the pool answers DNS, and describes it in the pool's status.
func (p *pass) syncNameserver(ctx context.Context, status *fleet.Status) error {
	if p.object.Spec.DNS == nil {
		p.object.Status.Nameserver, p.object.Status.CoreDNSStub = "", ""
		return p.store.Delete(ctx, p.nameserver(""))
	}
	address, err := p.applyNameserver(ctx, p.object.Spec.DNS.ClusterIP, p.object.Status.Nameserver)
	if kube.IsRefusal(err) {
		return condition.Failure(reasons.NameserverRejected,
			"spec.dns.clusterIP: the API server refuses the nameserver's Service; choose a free address in the Service range: %w", err).
			Retry(addressRetry)
	}
	if err != nil {
		return err
	}
	if p.book != nil && p.book.leftOut > 0 {
		p.reporter.Warn(p.object, reasons.NameNotServed, fmt.Sprintf("%d names have no answer, as the nameserver's table is full or "+
			"Services are refused in Tailspan's namespace", p.book.leftOut))
	}
	if len(p.Table.Names) > 0 && knowsNoNames(status) {
		p.reporter.Warn(p.object, reasons.NameNotServed, "a proxy of the pool answers only for the pool's own targets; update its image")
	}
	p.object.Status.Nameserver, p.object.Status.CoreDNSStub = address, ""
	if _, domain, ok := strings.Cut(status.Device().FQDN, "."); ok {
		p.object.Status.CoreDNSStub = stub(domain, p.Table.Domains, address)
	}
	return nil
}

// applyNameserver returns the Service's address. That is in a Corefile, so a Service that has been deleted comes
// back at its last address or not at all.
func (p *pass) applyNameserver(ctx context.Context, asked, last string) (string, error) {
	if address, err := netip.ParseAddr(asked); err == nil {
		asked = address.String()
	}
	have, err := kube.Find[corev1.Service](ctx, p.client, p.namespace, p.nameserver("").Name)
	if err != nil {
		return "", err
	}
	if have != nil {
		last = have.Spec.ClusterIP
		if asked != "" && asked != last {
			if err := p.makeWay(ctx, have, asked); err != nil {
				return "", err
			}
		}
	}
	svc := p.nameserver(cmp.Or(asked, last))
	err = p.store.Apply(ctx, svc)
	return svc.Spec.ClusterIP, err
}

// makeWay deletes the nameserver's Service, whose address cannot be edited, unless the new address cannot be had.
func (p *pass) makeWay(ctx context.Context, old *corev1.Service, address string) error {
	var services corev1.ServiceList
	if err := p.client.List(ctx, &services, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	// A dry run checks an address's range, but not that it is free.
	for i := range services.Items {
		if svc := &services.Items[i]; slices.Contains(svc.Spec.ClusterIPs, address) {
			return condition.Failure(reasons.NameserverRejected, "spec.dns.clusterIP: %s belongs to Service %s/%s; choose a free address",
				address, svc.Namespace, svc.Name).Retry(addressRetry)
		}
	}
	trial := p.nameserver(address)
	trial.Name += "-check"
	if err := p.client.Create(ctx, trial, client.DryRunAll); err != nil {
		return err
	}
	return kube.IgnoreStale(p.client.Delete(ctx, old, client.Preconditions{UID: &old.UID}))
}

func (p *pass) nameserver(address string) *corev1.Service {
	svc := &corev1.Service{
		ObjectMeta: p.ID.Meta(p.namespace, p.ID.Name()+"-dns"),
		Spec:       corev1.ServiceSpec{ClusterIP: address, Selector: p.ID.Selector()},
	}
	for _, protocol := range []routes.Protocol{routes.UDP, routes.TCP} {
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{
			Name: "dns-" + protocol.Network(), Protocol: corev1.Protocol(protocol), Port: 53, TargetPort: intstr.FromInt32(routes.EgressDNSPort),
		})
	}
	return svc
}
