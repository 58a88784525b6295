// Package app assembles the manager. The program and the test suites both start it from here.
package app

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiservercontroller "github.com/tailspan/tailspan/internal/controller/apiserver"
	configcontroller "github.com/tailspan/tailspan/internal/controller/config"
	connectorcontroller "github.com/tailspan/tailspan/internal/controller/connector"
	egresscontroller "github.com/tailspan/tailspan/internal/controller/egress"
	ingresscontroller "github.com/tailspan/tailspan/internal/controller/ingress"
	"github.com/tailspan/tailspan/internal/controller/ingress/gateways"
	"github.com/tailspan/tailspan/internal/controller/ingress/ingresses"
	"github.com/tailspan/tailspan/internal/controller/ingress/policies"
	"github.com/tailspan/tailspan/internal/controller/ingress/services"
	peerrelaycontroller "github.com/tailspan/tailspan/internal/controller/peerrelay"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/fleet/records"
	"github.com/tailspan/tailspan/internal/fleet/sweep"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/metrics"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/pool"
	"github.com/tailspan/tailspan/internal/routes/store"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/keycheck"
	"github.com/tailspan/tailspan/internal/tailnet"
	"github.com/tailspan/tailspan/internal/tenancy"
	"github.com/tailspan/tailspan/internal/tenancy/claims"
	"github.com/tailspan/tailspan/internal/tenancy/reach"
	"github.com/tailspan/tailspan/internal/webhook/admit"
	apiserverwebhook "github.com/tailspan/tailspan/internal/webhook/apiserver"
	configwebhook "github.com/tailspan/tailspan/internal/webhook/config"
	connectorwebhook "github.com/tailspan/tailspan/internal/webhook/connector"
	egresswebhook "github.com/tailspan/tailspan/internal/webhook/egress"
	ingresswebhook "github.com/tailspan/tailspan/internal/webhook/ingress"
	keyswebhook "github.com/tailspan/tailspan/internal/webhook/keys"
	peerrelaywebhook "github.com/tailspan/tailspan/internal/webhook/peerrelay"
)

// Options are the manager's settings.
type Options struct {
	// Fleet's InstallationID and ClusterUID are filled in by New.
	Fleet fleet.Options
	// Egress has a default for each of its settings.
	Egress egresscontroller.Options
	// DefaultLoadBalancer exposes LoadBalancer Services that name no class.
	DefaultLoadBalancer bool
	// WatchNamespaces limits the manager to these namespaces and its own. Empty means all.
	WatchNamespaces []string
	// ClusterRanges are those of the Pods and Services, where Kubernetes does not know them.
	ClusterRanges []netip.Prefix
	// ServiceAccount is the manager's own, for workload identity federation.
	ServiceAccount string
	// EndpointsBinding names the binding through which ingress proxies read EndpointSlices.
	EndpointsBinding string
	// Resolver looks up the relays' load balancers. The default is the system's.
	Resolver peerrelaycontroller.Resolver
}

// New returns a manager with every controller and webhook, ready to start.
func New(ctx context.Context, config *rest.Config, base ctrl.Options, o Options) (ctrl.Manager, error) {
	base.Scheme, base.Cache, base.MapperProvider = kinds.Scheme(), cacheOptions(o.Fleet.Namespace), newMapper
	if len(o.WatchNamespaces) > 0 {
		limitTo(&base, append([]string{o.Fleet.Namespace}, o.WatchNamespaces...))
	}
	mgr, err := ctrl.NewManager(config, base)
	if err != nil {
		return nil, err
	}
	direct, err := client.New(config, client.Options{Scheme: base.Scheme, Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return nil, err
	}
	if err := checkRights(ctx, direct, o.WatchNamespaces); err != nil {
		return nil, err
	}
	if o.Fleet.InstallationID, err = records.InstallationID(ctx, direct, o.Fleet.Namespace); err != nil {
		return nil, fmt.Errorf("reading the installation ID: %w", err)
	}
	if o.Fleet.ClusterUID, err = records.ClusterUID(ctx, direct); err != nil {
		return nil, fmt.Errorf("reading the cluster's identity: %w", err)
	}
	identity := &tailnet.Identity{Client: direct, ServiceAccount: client.ObjectKey{Namespace: o.Fleet.Namespace, Name: o.ServiceAccount}}
	return mgr, wire(ctx, mgr, o, tailnet.NewRegistry(mgr.GetClient(), o.Fleet.Namespace, identity))
}

// wire gives each controller and webhook the parts that it needs.
func wire(ctx context.Context, mgr ctrl.Manager, o Options, tailnets *tailnet.Registry) error {
	var (
		c, live           = mgr.GetClient(), mgr.GetAPIReader()
		namespace, resync = o.Fleet.Namespace, o.Fleet.Resync
		writer            = kube.NewStore(c, live)
		tables            = store.New(namespace, writer, c, live)
		accounts          = tailnet.Accounts{Client: c, Live: live, Namespace: namespace}
		held              = claims.NewRegistry()
		rules             = newTenancy(c, o)
		recorder          = condition.Logged(mgr.GetEventRecorder("tailspan"), mgr.GetLogger())
		reporter          = condition.Reporter{Events: condition.WithoutRepeats(recorder)}
		requests          = admit.Requests{Cache: c, Claims: held, Tenancy: rules, IdleKeys: keyswebhook.Warner(c, o.DefaultLoadBalancer)}
	)
	fleets, err := fleet.NewManager(ctx, mgr, o.Fleet, writer, tailnets, held, reporter)
	if err != nil {
		return err
	}
	shared := pool.Shared{Fleets: fleets, Tables: tables, Tenancy: rules, Claims: held, Store: writer, Reporter: reporter}
	inbound := &ingresscontroller.Direction{
		Cache: c, Fleets: fleets, Tables: tables, Tailnets: tailnets, Accounts: accounts, Claims: held, Reporter: reporter,
		Resync: resync, LateWrite: o.Fleet.LateWrite,
	}
	relays := &peerrelaycontroller.Reconciler{Fleets: fleets, Reporter: reporter, Resolver: o.Resolver, Namespace: namespace, Resync: resync}
	kubeAPI := &apiservercontroller.Reconciler{
		Shared: shared, Ingress: inbound, Namespace: namespace, Impersonator: o.Fleet.Impersonator, Resync: resync,
	}
	orphans := &sweep.Sweep{
		Tailnets: tailnets, Foreign: fleets.ForeignInstallation, Period: o.Fleet.SweepPeriod, Grace: o.Fleet.MissingGrace,
		Finders: []sweep.Finder{fleets.OrphanedKeys, ingresscontroller.OrphanedServices(live, namespace, o.Fleet.InstallationID)},
	}
	keyswebhook.Setup(mgr, requests.IdleKeys)
	fleets.OnStart(inbound.RecallDNSWrites)
	reports := policies.NewReports()
	exposed, err := inbound.Setup(ctx, mgr, shared)
	return errors.Join(err,
		rules.Setup(ctx, mgr),
		kube.IndexEndpoints(ctx, mgr.GetFieldIndexer()),
		mgr.Add(&metrics.Gauges{Cache: c, DefaultLoadBalancer: o.DefaultLoadBalancer, KernelMode: o.Fleet.KernelMode}),
		orphans.Setup(mgr),

		kubeAPI.Setup(ctx, mgr),
		apiserverwebhook.Setup(mgr, requests, o.Fleet.Impersonator != ""),
		configcontroller.Reconcilers{
			Tailnets: tailnets, Accounts: accounts, Store: writer, Reporter: reporter, Namespace: namespace, Resync: resync,
		}.Setup(ctx, mgr),
		configwebhook.Setup(mgr, requests),

		connectorcontroller.Setup(ctx, mgr, fleets),
		connectorwebhook.Setup(mgr, held),

		egresscontroller.Setup(ctx, mgr, shared, namespace, o.Egress),
		egresswebhook.Setup(mgr, requests),

		ingresscontroller.SetupEndpointReaders(mgr, namespace, resync, o.EndpointsBinding, o.WatchNamespaces),
		policies.Setup(ctx, mgr, exposed, reports, writer, reporter),
		services.Setup(ctx, mgr, exposed, reporter, reports, o.DefaultLoadBalancer),
		ingresses.Setup(ctx, mgr, exposed, reports),
		gateways.Setup(ctx, mgr, exposed, held, rules, reports),
		ingresswebhook.Setup(mgr, requests, tables, o.DefaultLoadBalancer),

		relays.Setup(ctx, mgr),
		peerrelaywebhook.Setup(mgr, held),

		keycheck.Setup(mgr, reporter),
	)
}

func newTenancy(c client.Reader, o Options) *tenancy.Tenancy {
	return &tenancy.Tenancy{
		Cache: c, Namespace: o.Fleet.Namespace, DefaultClass: o.Fleet.DefaultProxyClass, KernelMode: o.Fleet.KernelMode,
		Reach: &reach.Finder{
			Cache: c, Namespace: o.Fleet.Namespace, ClusterDomain: o.Egress.ClusterDomain, Watched: o.WatchNamespaces, Ranges: o.ClusterRanges,
		},
	}
}

// cacheOptions keeps out of memory, and out of the manager's rights, what belongs to other namespaces.
func cacheOptions(namespace string) cache.Options {
	local := map[string]cache.Config{namespace: {}}
	ours := cache.ByObject{Namespaces: local, Label: labels.SelectorFromSet(labels.Set{kube.LabelManagedBy: kube.ManagedBy})}
	return cache.Options{
		NewInformer:      newInformer,
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Secret{}:                {Namespaces: local},
			&corev1.ConfigMap{}:             {Namespaces: local},
			&networkingv1.NetworkPolicy{}:   {Namespaces: local},
			&corev1.Node{}:                  {Transform: fleet.TrimNode},
			&networkingv1.Ingress{}:         {Transform: ingresses.Transform},
			&corev1.Pod{}:                   ours,
			&corev1.ServiceAccount{}:        ours,
			&appsv1.StatefulSet{}:           ours,
			&policyv1.PodDisruptionBudget{}: ours,
			&rbacv1.Role{}:                  ours,
			&rbacv1.RoleBinding{}:           ours,
		},
	}
}
