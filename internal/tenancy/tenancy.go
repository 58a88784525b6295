// Package tenancy is the one place that decides whether a namespace may have what it asks for. The pool pass asks it
// about every route each time, and admission asks it early.
package tenancy

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"tailscale.com/syncs"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/tenancy/claims"
	"github.com/tailspan/tailspan/internal/tenancy/reach"
)

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups=config.tailspan.dev,resources=tenantpolicies,verbs=get;list;watch

// Tenancy holds what the rules go by.
type Tenancy struct {
	Cache client.Reader
	Reach *reach.Finder
	// Namespace is the manager's, and DefaultClass the ProxyClass of a device that names none, if that is not the usual one.
	Namespace, DefaultClass string
	// KernelMode allows privileged Pods.
	KernelMode bool

	listeners []Listener
	// seats holds, for each namespace with a limit, the dedicated devices that have been admitted, in that order.
	seats   syncs.Map[string, []fleetid.ID]
	seating sync.Mutex
}

// Take is Gate.Admit for an object's own reconciler. A dedicated device that it admits counts against the limit at once.
func (t *Tenancy) Take(ctx context.Context, ref kube.Ref, r *model.Request) (*condition.Problem, error) {
	g := t.Gate(nil)
	setting, _ := g.tenant(ctx, ref.Namespace).deviceLimit()
	counts := setting != nil && !r.OnPool()
	if counts {
		t.seating.Lock()
		defer t.seating.Unlock()
	}
	refusal, err := g.Admit(ctx, ref, r)
	if counts && refusal == nil && err == nil {
		t.seat(fleetid.Serving(ref, r.Pool))
	}
	return refusal, err
}

// HasPolicies reports whether there is, or may be, any TenantPolicy.
func (t *Tenancy) HasPolicies(ctx context.Context) bool {
	g := t.Gate(nil)
	return len(g.allPolicies(ctx)) > 0 || g.err != nil
}

// RequiresAccessPolicy names the TenantPolicy under which a namespace is served only where an AccessPolicy covers it, or
// returns "". The error may be a *condition.Problem that says to wait.
func (t *Tenancy) RequiresAccessPolicy(ctx context.Context, namespace string) (policyName string, err error) {
	g := t.Gate(nil)
	own := g.tenant(ctx, namespace)
	if wait := own.unsettled(); wait != nil && g.err == nil {
		return "", wait
	}
	if p := first(own.own, func(s *policySpec) bool { return s.RequireAccessPolicy }); p != nil {
		policyName = p.Name
	}
	return policyName, g.err
}

// Names returns the name on the tailnet that a request competes for, or none if it would not be admitted.
func (t *Tenancy) Names(ctx context.Context, ref kube.Ref, r *model.Request) ([]claims.Name, error) {
	if r.Hostname == "" {
		return nil, nil
	}
	g := t.Gate(nil)
	at := g.siteOf(ctx, r)
	if r.OnPool() && at.pool == nil {
		return nil, g.err
	}
	if refusal, err := t.Gate(at.pool).Admit(ctx, ref, r); (refusal != nil && !refusal.Waiting) || err != nil {
		return nil, err
	}
	return claims.On(at.tailnet, []string{at.nameOf(r).text}), nil
}
