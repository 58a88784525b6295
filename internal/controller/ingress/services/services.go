// Package services serves the Services that ask to be exposed. It puts no finalizer on one: what was made for it is cleaned
// up from its fleet's own record.
package services

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailspan/tailspan/api/common"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/controller/ingress"
	"github.com/tailspan/tailspan/internal/controller/ingress/policies"
	"github.com/tailspan/tailspan/internal/controller/ingress/refs"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model"
	"github.com/tailspan/tailspan/internal/model/annotation"
	ingressmodel "github.com/tailspan/tailspan/internal/model/ingress"
	"github.com/tailspan/tailspan/internal/model/ingress/access"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/pool"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
	"github.com/tailspan/tailspan/internal/tenancy"
)

// +kubebuilder:rbac:groups="",resources=services/status,verbs=patch;update
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=get;list;watch

const (
	workers = 8
	// firstSlicePatience is how long Kubernetes has to make a new Service's first EndpointSlice. It allows for a creation
	// time that is rounded down to the second.
	firstSlicePatience = 3 * time.Second
)

// job is one reconcile of one Service.
type job struct {
	cache               client.Reader
	reporter            condition.Reporter
	rules               *tenancy.Tenancy
	defaultLoadBalancer bool

	// unsupported names the ports that cannot be carried, and idle is set if the Service has no ready endpoints.
	unsupported *condition.Problem
	idle        bool
	// guards are the restrictions that the route has.
	guards access.Guards
	report policies.Report
}

// Setup adds the controller to the manager. defaultLoadBalancer exposes LoadBalancer Services that name no class.
func Setup(
	ctx context.Context, mgr ctrl.Manager, runner *ingress.Runner, reporter condition.Reporter,
	reports *policies.Reports, defaultLoadBalancer bool,
) error {
	// Only a Service's annotations can be invalid for long, so its ports and backends are always the current ones.
	objects := pool.NewObjects[corev1.Service](runner, nil)
	// Most of a cluster's endpoints belong to Services that are not exposed.
	serviceOf := func(_ context.Context, slice client.Object) []reconcile.Request {
		if key, ok := kube.ServiceOf(slice); ok && objects.Asking(key) {
			return []reconcile.Request{{NamespacedName: key}}
		}
		return nil
	}
	return errors.Join(
		objects.ClaimNames(ctx, mgr.GetCache(), func(svc *corev1.Service) *model.Request {
			if annotation.WantsIngress(svc, defaultLoadBalancer) {
				if asked, errs := ingressmodel.ParseService(svc); len(errs) == 0 {
					return &asked.Request
				}
			}
			return nil
		}),
		ctrl.NewControllerManagedBy(mgr).Named("ingress-service").For(&corev1.Service{}, builder.WithPredicates(objects.SkipEchoes())).
			Watches(&discoveryv1.EndpointSlice{}, handler.EnqueueRequestsFromMapFunc(serviceOf)).
			Watches(&ingressv1alpha1.AccessPolicy{}, handler.EnqueueRequestsFromMapFunc(targetsOf), refs.PolicyChanged).
			WatchesRawSource(runner.Board.Waker(kinds.Service)).
			WithOptions(kube.Workers[ctrl.Request](workers)).
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				j := &job{cache: mgr.GetClient(), reporter: reporter, rules: runner.Tenancy(), defaultLoadBalancer: defaultLoadBalancer}
				result, err := objects.Reconcile(ctx, req, j)
				reports.Post(kube.Ref{Kind: kinds.Service, Namespace: req.Namespace, Name: req.Name}, j.report, err)
				return result, err
			})),
	)
}

func targetsOf(_ context.Context, policy client.Object) (requests []reconcile.Request) {
	for _, target := range refs.TargetsOf(policy) {
		if target.Kind == kinds.Service {
			requests = append(requests, reconcile.Request{NamespacedName: target.Key()})
		}
	}
	return requests
}

func (j *job) Stance(svc *corev1.Service) pool.Stance {
	switch _, mistyped := annotation.Bool(svc, annotation.Expose); {
	case annotation.WantsIngress(svc, j.defaultLoadBalancer):
		return pool.Asks
	case len(mistyped) > 0:
		// It may mean either, so nothing is served and nothing is removed.
		return pool.Suspended
	case annotation.WantsIngress(svc, true):
		return pool.Overlooked
	}
	return pool.Declines
}

func (j *job) Read(ctx context.Context, svc *corev1.Service) (*ingressmodel.Exposure, error) {
	asked, errs := ingressmodel.ParseService(svc)
	endpoints, err := kube.EndpointsOf(ctx, j.cache, client.ObjectKeyFromObject(svc))
	if err != nil {
		return nil, err
	}
	ports, unsupported := ingressmodel.PortsOf(svc, endpoints, asked.ProxyProtocol)
	source := refs.NewRestrictions(ctx, j.rules)
	set := access.NewSet(source)
	restrictions := set.GuardService(svc, ports)
	j.guards, j.report.Uses = set.Added(), set.Uses()
	switch {
	case source.Err() != nil:
		return nil, source.Err()
	case len(errs) > 0 && restrictions != nil:
		// The route as it is stored may lack them.
		return nil, pool.Closing(condition.Invalid(errs))
	case len(errs) > 0:
		return nil, j.invalid(ctx, svc, errs)
	}
	left := time.Until(svc.CreationTimestamp.Add(firstSlicePatience))
	if left > 0 && len(endpoints) == 0 && len(svc.Spec.Selector) > 0 && asked.OnPool() && len(svc.Status.Conditions) == 0 {
		return nil, condition.Waiting(reasons.RoutePending, "the first EndpointSlice would change the route").Retry(left)
	}
	lead, err := j.rules.Reach.Follow(ctx, svc)
	if err != nil {
		return nil, err
	}
	if len(ports) == 0 {
		return nil, pool.Closing(unsupported)
	}
	for _, port := range ports {
		port.Backend.Host, port.Backend.Fence = lead.Host, lead.Fence
	}
	asked.Foreign, j.unsupported = lead.Foreign, unsupported
	j.idle = svc.Spec.Type != corev1.ServiceTypeExternalName && len(new(routes.Service).Endpoints(endpoints)) == 0
	exposure := &ingressmodel.Exposure{
		Placement: asked.Placement, Ports: ports, Early: ingressmodel.EarlyOf(svc, endpoints, time.Now()), Behind: ingressmodel.Behind(svc),
		Access: restrictions, Members: ingressmodel.MembersOf(svc, endpoints),
	}
	if restrictions != nil {
		if problem := ingressmodel.CheckSize(exposure); problem != nil {
			return nil, pool.Closing(problem)
		}
	}
	return exposure, nil
}

// invalid does not let a route stay as it is stored if the Service leads where it may not.
func (j *job) invalid(ctx context.Context, svc *corev1.Service, errs field.ErrorList) error {
	refusal, err := j.rules.Gate(nil).AdmitBackend(ctx, svc)
	switch {
	case err != nil:
		return err
	case refusal != nil:
		return pool.Closing(condition.Invalid(errs))
	}
	return condition.Invalid(errs)
}

func (j *job) Describe(
	_ context.Context, svc *corev1.Service, problem *condition.Problem, at *ingressmodel.Location,
) ([]*condition.Problem, error) {
	var (
		message  string
		trouble  *condition.Problem
		warnings []*condition.Problem
	)
	j.report.Decide(problem, at)
	if at != nil {
		trouble = at.Trouble
		j.setLoadBalancer(svc, at, problem)
		problem, message = cmp.Or(problem, j.guards.Fault(), at.Unsupported, j.unsupported), "on the tailnet as "+at.Hostname
		// Only a LoadBalancer Service has another place for its zone addresses, and a lost route table is rebuilt from them.
		if at.Mode == ingressmodel.ModeZone && len(at.Addresses) > 0 {
			message += " at " + strings.Join(kube.Strings(at.Addresses), " and ")
		}
		if at.Unnamed != nil {
			message, warnings = message+"; "+at.Unnamed.Message, append(warnings, at.Unnamed)
		}
	}
	if j.idle {
		message += ", but the Service has no ready endpoints"
		// That says more than any failures from before.
		if trouble != nil && trouble.Reason == reasons.ConnectionsFail {
			trouble = nil
		}
	}
	own, other, reason := annotation.ConditionProxyReady, annotation.ConditionIngressConfigured, reasons.ProxyCreated
	isEgress := annotation.WantsEgress(svc)
	if annotation.Get(svc, annotation.ProxyGroup) != "" || isEgress {
		own, other, reason = other, own, reasons.IngressSvcConfigured
	}
	j.reporter.Set(svc, &svc.Status.Conditions, own, problem, reason, message)
	// An egress Service's TailscaleProxyReady and TrafficFlows are the egress controller's.
	if !isEgress {
		meta.RemoveStatusCondition(&svc.Status.Conditions, other)
		j.reporter.SetTrouble(svc, &svc.Status.Conditions, trouble)
	}
	affected := j.guards.Affected()
	if affected == nil {
		meta.RemoveStatusCondition(&svc.Status.Conditions, ingressv1alpha1.ConditionAffected)
	}
	for _, c := range affected {
		j.reporter.Set(svc, &svc.Status.Conditions, c.Type, nil, c.Reason, c.Message)
	}
	return warnings, nil
}

// setLoadBalancer publishes an address once it answers, and keeps it through trouble for as long as it is the
// Service's, so that external-dns does not drop the record while a proxy restarts.
func (j *job) setLoadBalancer(svc *corev1.Service, at *ingressmodel.Location, problem *condition.Problem) {
	if !annotation.IsLoadBalancer(svc, j.defaultLoadBalancer) {
		return
	}
	var points []corev1.LoadBalancerIngress
	if at.Hostname != "" {
		points = append(points, corev1.LoadBalancerIngress{Hostname: at.Hostname})
	}
	for _, address := range at.Addresses {
		// In the default mode, kube-proxy would take the cluster's own traffic to the address away from the tailnet.
		points = append(points, corev1.LoadBalancerIngress{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeProxy)})
	}
	if problem != nil {
		points = slices.DeleteFunc(svc.Status.LoadBalancer.Ingress, func(old corev1.LoadBalancerIngress) bool {
			return !slices.ContainsFunc(points, func(p corev1.LoadBalancerIngress) bool { return equality.Semantic.DeepEqual(p, old) })
		})
	}
	svc.Status.LoadBalancer.Ingress = points
}

// Release takes Tailspan's part out of the status of a Service that is no longer exposed.
func (*job) Release(_ context.Context, svc *corev1.Service) error {
	if svc == nil {
		return nil
	}
	meta.RemoveStatusCondition(&svc.Status.Conditions, ingressv1alpha1.ConditionAffected)
	was := meta.RemoveStatusCondition(&svc.Status.Conditions, annotation.ConditionIngressConfigured)
	if !annotation.WantsEgress(svc) {
		was = meta.RemoveStatusCondition(&svc.Status.Conditions, annotation.ConditionProxyReady) || was
		meta.RemoveStatusCondition(&svc.Status.Conditions, common.ConditionTrafficFlows)
	}
	// A Service that was exposed by annotation may have a cloud's entries, which are never a bare name and then addresses.
	if points := svc.Status.LoadBalancer.Ingress; was && len(points) > 1 && points[0].IP == "" && points[1].Hostname == "" {
		svc.Status.LoadBalancer.Ingress = nil
	}
	return nil
}
