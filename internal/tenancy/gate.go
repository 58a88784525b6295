package tenancy

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model"
	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// cacheLag is how soon to look again for something that is on its way to the cache.
const cacheLag = 200 * time.Millisecond

// Gate admits requests as things stand at one moment.
type Gate struct {
	*Tenancy
	// pool is nil unless the gate is that of a pool's pass, and allowed unless that pool selects its namespaces.
	pool    *kinds.Fleet
	allowed labels.Selector
	// policies is nil until they are read.
	policies []*policy
	tenants  map[string]*tenant
	// err is the first read that failed.
	err error
}

// Gate returns the gate of a pool's pass. With nil it applies every rule but a pool's own.
func (t *Tenancy) Gate(pool *kinds.Fleet) *Gate {
	g := &Gate{Tenancy: t, pool: pool, tenants: map[string]*tenant{}}
	if pool != nil && pool.Allowed != nil {
		// A selector that does not parse makes its pool invalid, and that takes no new objects.
		g.allowed, _ = metav1.LabelSelectorAsSelector(pool.Allowed)
	}
	return g
}

// Admit returns why an object may not have what it asks for, or nil if it may. Every rule is a case here. One that an
// edit of the object can satisfy has a *Lack as its cause, and admission then refuses the object too. A Waiting problem
// means that it is too soon to say. A request with no hostname is held only to the rules on pools and destinations.
func (g *Gate) Admit(ctx context.Context, ref kube.Ref, r *model.Request) (*condition.Problem, error) {
	// No tenant can write one.
	if ref.Kind == kinds.APIServerProxy {
		return nil, nil
	}
	t, poolField := g.tenant(ctx, ref.Namespace), cmp.Or(r.PooledBy, annotationField(annotation.ProxyGroup))
	if ref.Kind == kinds.EgressTarget {
		poolField = "spec.pool"
	}
	switch {
	case g.err != nil:
		return nil, g.err
	case g.allowed != nil && !g.allowed.Matches(t.labels):
		return condition.Failure(reasons.NamespaceNotAllowed,
			"%s does not allow namespace %s; label the namespace to match the pool's spec.allowedNamespaces", r.Pool, t.name), nil
	case t.unknown:
		return t.unsettled(), nil
	}
	var lack *Lack
	if r.OnPool() {
		lack = pools.check(t, poolField, r.Pool.Name, "")
	}
	lack = cmp.Or(lack, t.targeting(r.Places))
	if lack != nil || r.Hostname == "" {
		return lack.problem(), nil
	}
	at := g.siteOf(ctx, r)
	lack = cmp.Or(g.device(ctx, t, r), g.tagged(ctx, t, r, at), t.allNamed(r, at), t.addressed(r, at), g.reaching(ctx, t, r.Foreign))
	if lack == nil && r.Funnel {
		lack = t.funnel(annotationField(annotation.Funnel))
	}
	if lack == nil {
		lack = g.counted(ctx, t, fleetid.Serving(ref, r.Pool), poolField)
	}
	refusal := cmp.Or(lack.problem(), g.awaitTags(ctx, r, at))
	return refusal, g.err
}

// AdmitHosts is Admit for the hosts that a namespace brings to a Gateway on the named pool, or on none. "" is any host.
func (g *Gate) AdmitHosts(ctx context.Context, namespace, pool string, hosts ...model.Host) (*condition.Problem, error) {
	t := g.tenant(ctx, namespace)
	at := g.siteOf(ctx, &model.Request{Pool: kube.Ref{Kind: kinds.IngressPool, Name: pool}})
	return cmp.Or(t.unsettled(), t.hosting(hosts, at).problem()), g.err
}

// AdmitBackend is Admit for a Service behind an Ingress or a route.
func (g *Gate) AdmitBackend(ctx context.Context, svc *corev1.Service) (*condition.Problem, error) {
	lead, err := g.Reach.Follow(ctx, svc)
	if err != nil || len(lead.Foreign) == 0 {
		return nil, err
	}
	t := g.tenant(ctx, svc.Namespace)
	lack := g.reaching(ctx, t, lead.Foreign)
	return cmp.Or(t.unsettled(), lack.problem()), g.err
}

// KeptFrom reports whether a policy gives other namespaces a name that the gate's pool has for this one.
func (g *Gate) KeptFrom(ctx context.Context, namespace, held string) bool {
	other, _ := g.tenant(ctx, namespace).keeper(name{text: held, zone: g.pool.Zone})
	return other != nil && g.err == nil
}

// NamesIn returns the names that a request asks of the gate's pool.
func (g *Gate) NamesIn(r *model.Request) []string {
	names := append(make([]string, 0, 1+len(r.OwnHosts)), site{zone: g.pool.Zone}.nameOf(r).text)
	for _, host := range r.OwnHosts {
		names = append(names, host.Name)
	}
	return names
}

// awaitTags holds back the tags that an object names until a new Tailnet says which are its OAuth client's.
func (g *Gate) awaitTags(ctx context.Context, r *model.Request, at site) *condition.Problem {
	if len(r.Device.Tags) == 0 || !at.takesTags(r) {
		return nil
	}
	on := find[configv1alpha1.Tailnet](ctx, g, at.tailnet)
	if on == nil || on.Status.ClientTags != nil || meta.IsStatusConditionFalse(on.Status.Conditions, common.ConditionReady) {
		return nil
	}
	return condition.Waiting(reasons.RoutePending, "waiting for Tailnet %q to be checked", on.Name).Retry(cacheLag)
}

func (g *Gate) fail(err error) { g.err = cmp.Or(g.err, err) }

// find returns a cluster-scoped object, which must not be changed, or nil.
func find[T any, P kube.Pointer[T]](ctx context.Context, g *Gate, name string) P {
	obj := P(new(T))
	if err := g.Cache.Get(ctx, client.ObjectKey{Name: name}, obj, client.UnsafeDisableDeepCopy); err != nil {
		g.fail(client.IgnoreNotFound(err))
		return nil
	}
	return obj
}

func (g *Gate) allPolicies(ctx context.Context) []*policy {
	if g.policies == nil {
		var all configv1alpha1.TenantPolicyList
		g.fail(g.Cache.List(ctx, &all, client.UnsafeDisableDeepCopy))
		g.policies = make([]*policy, len(all.Items))
		for i := range all.Items {
			g.policies[i] = &all.Items[i]
		}
		slices.SortFunc(g.policies, func(a, b *policy) int { return strings.Compare(a.Name, b.Name) })
	}
	return g.policies
}

func (g *Gate) tenant(ctx context.Context, namespace string) *tenant {
	if known := g.tenants[namespace]; known != nil {
		return known
	}
	t, all := &tenant{name: namespace}, g.allPolicies(ctx)
	// Only policies and a pool's selector go by labels.
	if len(all) > 0 || g.allowed != nil {
		if found := find[corev1.Namespace](ctx, g, namespace); found != nil {
			t.labels = found.Labels
		} else {
			t.unknown = len(all) > 0
		}
	}
	for _, p := range all {
		if Selects(p, t.labels) {
			t.own = append(t.own, p)
		} else {
			t.others = append(t.others, p)
		}
	}
	g.tenants[namespace] = t
	return t
}

// unsettled keeps a new namespace from escaping the policies that select it.
func (t *tenant) unsettled() *condition.Problem {
	if !t.unknown {
		return nil
	}
	return condition.Waiting(reasons.RoutePending, "waiting for the labels of namespace %s", t.name).Retry(cacheLag)
}

// site is where a request is to be served.
type site struct {
	// pool is nil for a dedicated device, and for any pool but an IngressPool that exists.
	pool          *kinds.Fleet
	tailnet, zone string
}

func (g *Gate) siteOf(ctx context.Context, r *model.Request) site {
	pool := g.pool
	if pool == nil && r.OnPool() && r.Pool.Kind == kinds.IngressPool {
		if found := find[ingressv1alpha1.IngressPool](ctx, g, r.Pool.Name); found != nil && found.DeletionTimestamp == nil {
			pool = kinds.FleetOf(found)
		}
	}
	if pool == nil {
		return site{tailnet: common.TailnetName(r.Device.Tailnet)}
	}
	return site{pool, common.TailnetName(pool.Settings.Tailnet), pool.Zone}
}

func (s site) takesTags(r *model.Request) bool {
	return !r.OnPool() || (s.pool != nil && s.zone == "" && len(r.Device.Tags) > 0)
}

func (s site) nameOf(r *model.Request) name {
	if s.zone != "" {
		return name{text: r.ZoneLabel + "." + s.zone, zone: s.zone}
	}
	return name{text: r.Hostname}
}

// allNamed leaves the names on a pool that does not exist to that pool's pass.
func (t *tenant) allNamed(r *model.Request, at site) *Lack {
	if r.OnPool() && at.pool == nil {
		return nil
	}
	var lack *Lack
	if len(t.own)+len(t.others) > 0 {
		key := annotation.Hostname
		if at.zone != "" && r.ZoneLabel != r.Hostname {
			key = annotation.ServiceName
		}
		lack = t.named(cmp.Or(r.NamedBy, annotationField(key)), at.nameOf(r))
	}
	return cmp.Or(lack, t.hosting(r.OwnHosts, at))
}

func (t *tenant) hosting(hosts []model.Host, at site) *Lack {
	for _, host := range hosts {
		lack := t.named(host.Field, name{cmp.Or(host.Name, "*"), at.zone, host.Listens})
		if lack != nil && (host.Name != "" || lack.policy != nil) {
			return lack
		}
	}
	return nil
}

func annotationField(key string) string { return "metadata.annotations[" + key + "]" }
