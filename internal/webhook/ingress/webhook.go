// Package ingress admits IngressPools, AccessPolicies, Ingresses, Gateways and exposed Services.
package ingress

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/model"
	"github.com/tailspan/tailspan/internal/model/annotation"
	ingressmodel "github.com/tailspan/tailspan/internal/model/ingress"
	"github.com/tailspan/tailspan/internal/model/ingress/access"
	translation "github.com/tailspan/tailspan/internal/model/ingress/ingresses"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/model/validate"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/routes/store"
	"github.com/tailspan/tailspan/internal/webhook/admit"
)

// +kubebuilder:webhook:path=/validate-ingress-tailspan-dev-v1alpha1-ingresspool,mutating=false,failurePolicy=fail,sideEffects=None,groups=ingress.tailspan.dev,resources=ingresspools,verbs=create;update,versions=v1alpha1,name=ingresspools.ingress.tailspan.dev,admissionReviewVersions=v1,patch=`{"matchConditions":[{"name":"not-being-deleted","expression":"!has(object.metadata.deletionTimestamp)"}]}`
// +kubebuilder:webhook:path=/validate-exposed-service,mutating=false,failurePolicy=ignore,timeoutSeconds=3,sideEffects=None,groups="",resources=services,verbs=create;update,versions=v1,name=services.ingress.tailspan.dev,admissionReviewVersions=v1,patch=`{"matchConditions":[{"name":"asks-for-ingress-or-has-a-key","expression":"(has(object.metadata.annotations) && ('tailscale.com/expose' in object.metadata.annotations || (object.spec.type == 'LoadBalancer' && object.metadata.annotations.exists(k, k.startsWith('tailscale.com/') || k.startsWith('tailspan.dev/'))))) || (has(object.spec.loadBalancerClass) && object.spec.loadBalancerClass == 'tailscale') || ((!has(object.metadata.annotations) || !['tailscale.com/tailnet-fqdn', 'tailscale.com/tailnet-ip', 'tailscale.com/ts-tailnet-target-ip'].exists(k, k in object.metadata.annotations)) && (!has(object.metadata.labels) || !('app.kubernetes.io/managed-by' in object.metadata.labels) || object.metadata.labels['app.kubernetes.io/managed-by'] != 'tailspan') && ((has(object.metadata.annotations) && object.metadata.annotations.exists(k, k.matches('^(?i)(tailscale[.]com|tailspan[.]dev)/'))) || (has(object.metadata.labels) && object.metadata.labels.exists(k, k.matches('^(tailscale[.]com|tailspan[.]dev)/')))))"}]}`

type checker struct {
	admit.Requests
	tables              *store.Tables
	defaultLoadBalancer bool
}

// Setup adds the group's webhooks to the manager.
func Setup(mgr ctrl.Manager, requests admit.Requests, tables *store.Tables, defaultLoadBalancer bool) error {
	k := checker{Requests: requests, tables: tables, defaultLoadBalancer: defaultLoadBalancer}
	return errors.Join(
		admit.Register(mgr, &ingressv1alpha1.IngressPool{}, admit.Checks[*ingressv1alpha1.IngressPool]{Change: k.poolChange}),
		admit.Register(mgr, &ingressv1alpha1.AccessPolicy{}, admit.Checks[*ingressv1alpha1.AccessPolicy]{Change: policyChange}),
		admit.Register(mgr, &networkingv1.Ingress{}, admit.Checks[*networkingv1.Ingress]{Object: k.ingress, Change: k.ingressChange}),
		admit.Register(mgr, &gwv1.Gateway{}, admit.Checks[*gwv1.Gateway]{Path: "/validate-gateway", Change: k.gatewayChange}),
		admit.Register(mgr, &corev1.Service{}, admit.Checks[*corev1.Service]{
			Path: "/validate-exposed-service", Object: k.service, Change: k.serviceChange, Warn: k.IdleKeys,
		}),
	)
}

func (k checker) poolChange(ctx context.Context, p, old *ingressv1alpha1.IngressPool) (admission.Warnings, field.ErrorList) {
	errs := admit.FleetNames(ctx, k.Claims, "hostnamePrefix", p, old)
	if old != nil && reflect.DeepEqual(old.Spec.Zone, p.Spec.Zone) {
		return nil, errs
	}
	zone, _ := validate.IngressPool(p)
	errs = append(errs, admit.ZoneApart(ctx, k.Cache, p, zone)...)
	// The reconciler checks again, so as much of the table as can be read will do.
	table, _ := k.tables.Cached(ctx, fleetid.For(kinds.IngressPool, p.Name))
	var warnings admission.Warnings
	if len(table.Routes) > 0 && (table.Zone == nil) != (zone == nil) {
		warnings = append(warnings, fmt.Sprintf("spec.zone: the %d objects on this pool get new names and addresses", len(table.Routes)))
	}
	return append(warnings, rangeWarnings(table, zone)...), append(errs, validate.ZoneHolds(zone, table)...)
}

// rangeWarnings says what replacing a range that is in use can break.
func rangeWarnings(table *routes.Table, next *routes.Zone) (warnings admission.Warnings) {
	if len(table.Routes) == 0 || table.Zone == nil || next == nil {
		return nil
	}
	for _, old := range table.Zone.Ranges {
		i := slices.IndexFunc(next.Ranges, old.Overlaps)
		if i < 0 || next.Ranges[i] == old {
			continue
		}
		warnings = append(warnings,
			fmt.Sprintf("spec.zone: %s replaces %s, and carries nothing until the tailnet approves it", next.Ranges[i], old))
		if nameserver := routes.Nameserver(next.Ranges[i]); nameserver != routes.Nameserver(old) {
			warnings = append(warnings, fmt.Sprintf("spec.zone: the nameserver moves to %s; update split DNS if you set it by hand", nameserver))
		}
	}
	return warnings
}

// +kubebuilder:webhook:path=/validate-ingress-tailspan-dev-v1alpha1-accesspolicy,mutating=false,failurePolicy=fail,sideEffects=None,groups=ingress.tailspan.dev,resources=accesspolicies,verbs=create;update,versions=v1alpha1,name=accesspolicies.ingress.tailspan.dev,admissionReviewVersions=v1,patch=`{"matchConditions":[{"name":"not-being-deleted","expression":"!has(object.metadata.deletionTimestamp)"}]}`

// policyChange says nothing of targets that do not exist: a policy is best applied before them.
func policyChange(_ context.Context, p, _ *ingressv1alpha1.AccessPolicy) (admission.Warnings, field.ErrorList) {
	if len(p.Spec.Allow) == 0 {
		return admission.Warnings{"spec.allow is empty, so the policy refuses every caller"}, nil
	}
	return nil, nil
}

func (k checker) service(svc *corev1.Service) field.ErrorList {
	if !annotation.WantsIngress(svc, k.defaultLoadBalancer) {
		return nil
	}
	_, errs := ingressmodel.ParseService(svc)
	return errs
}

func (k checker) serviceChange(ctx context.Context, svc, old *corev1.Service) (admission.Warnings, field.ErrorList) {
	var warnings admission.Warnings
	if _, errs := annotation.Bool(svc, annotation.Expose); len(errs) > 0 {
		warnings = append(warnings, errs[0].Error()+"; it counts as false")
	}
	request, errs := ingressmodel.ParseService(svc)
	if !annotation.WantsIngress(svc, k.defaultLoadBalancer) || len(errs) > 0 {
		return warnings, nil
	}
	if ranges, errs := access.SourceRanges(svc); len(errs) > 0 {
		warnings = append(warnings, errs[0].Error()+"; until then every caller is refused")
	} else if access.ShutsOutTailnet(ranges) {
		warnings = append(warnings,
			"spec.loadBalancerSourceRanges holds no tailnet address; add 100.64.0.0/10 and fd7a:115c:a1e0::/48 to admit all")
	}
	var before *model.Request
	if old != nil && annotation.WantsIngress(old, k.defaultLoadBalancer) {
		was, _ := ingressmodel.PlacementOf(old)
		before = k.withLead(ctx, old, &was.Request)
	}
	more, errs := k.Check(ctx, svc, k.withLead(ctx, svc, &request.Request), before)
	return append(warnings, more...), errs
}

// withLead leaves to the reconciler what cannot be read.
func (k checker) withLead(ctx context.Context, svc *corev1.Service, r *model.Request) *model.Request {
	lead, _ := k.Tenancy.Reach.Peek(ctx, svc)
	r.Foreign = lead.Foreign
	return r
}

// +kubebuilder:webhook:path=/validate-networking-k8s-io-v1-ingress,mutating=false,failurePolicy=ignore,timeoutSeconds=3,sideEffects=None,groups=networking.k8s.io,resources=ingresses,verbs=create;update,versions=v1,name=ingresses.ingress.tailspan.dev,admissionReviewVersions=v1,patch=`{"matchConditions":[{"name":"asks-for-tailspan","expression":"has(object.spec.ingressClassName) && object.spec.ingressClassName == 'tailscale'"}]}`

func (checker) ingress(ingress *networkingv1.Ingress) field.ErrorList {
	if !translation.IsOurs(ingress) {
		return nil
	}
	_, errs := translation.Parse(ingress)
	return errs
}

func (k checker) ingressChange(ctx context.Context, ingress, old *networkingv1.Ingress) (admission.Warnings, field.ErrorList) {
	placement, errs := translation.Parse(ingress)
	if !translation.IsOurs(ingress) || len(errs) > 0 {
		return nil, nil
	}
	var before *model.Request
	if old != nil && translation.IsOurs(old) {
		was, _ := translation.Parse(old)
		before = &was.Request
	}
	return k.Check(ctx, ingress, &placement.Request, before)
}
