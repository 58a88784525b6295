// The manager runs Tailspan's controllers and webhooks.
package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"time"

	_ "k8s.io/client-go/plugin/pkg/client/auth"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/tailspan/tailspan/internal/app"
	"github.com/tailspan/tailspan/internal/app/version"
	"github.com/tailspan/tailspan/internal/controller/egress"
	"github.com/tailspan/tailspan/internal/metrics"
)

const leaderLease = "manager.tailspan.dev"

type settings struct {
	app         app.Options
	manager     ctrl.Options
	certificate app.Certificate
	log         zap.Options
	namespaces  string
	version     bool

	defaultTailnet string
}

func (s *settings) parse() {
	fleet := &s.app.Fleet
	flag.StringVar(&fleet.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), "tailspan-system"),
		"Namespace of the proxies and of the Tailnets' Secrets.")
	flag.StringVar(&fleet.ProxyImage, "proxy-image", os.Getenv("PROXY_IMAGE"), "Image that holds /proxy: normally the manager's own.")
	flag.StringVar(&fleet.ConnectorImage, "connector-image", os.Getenv("CONNECTOR_IMAGE"),
		"Image that holds /proxy for Connectors: normally the manager's own. Blank means that they run the stock image.")
	flag.StringVar(&fleet.StockImage, "tailscale-image", cmp.Or(os.Getenv("TAILSCALE_IMAGE"), "tailscale/tailscale:v1.102.5"),
		"Stock Tailscale image.")
	flag.StringVar(&fleet.DefaultProxyClass, "default-proxy-class", os.Getenv("PROXY_DEFAULT_CLASS"),
		"ProxyClass of objects that name none. Blank means the one named default, if there is one.")
	flag.BoolVar(&fleet.KernelMode, "kernel-mode", false,
		"Allow privileged Pods: for kernel mode, for egress on every port, and for a ProxyClass that asks for privileges.")
	flag.StringVar(&fleet.Impersonator, "impersonator-account", os.Getenv("IMPERSONATOR_ACCOUNT"),
		"ServiceAccount that may impersonate, as which APIServerProxies in the mode auth run. Blank means that none can.")
	flag.StringVar(&s.defaultTailnet, "default-tailnet", os.Getenv("DEFAULT_TAILNET"),
		"Spec of the Tailnet named default, as JSON. It is applied if the Tailnet is missing, or was last given another.")
	flag.StringVar(&s.app.ServiceAccount, "service-account", os.Getenv("POD_SERVICE_ACCOUNT"),
		"The manager's own ServiceAccount, for workload identity federation.")
	flag.StringVar(&s.app.EndpointsBinding, "endpoints-binding", os.Getenv("ENDPOINTS_BINDING"),
		"Binding that lets the ingress proxies read EndpointSlices. The manager keeps its subjects. Blank leaves that to you.")
	flag.DurationVar(&fleet.Resync, "resync-period", 2*time.Minute, "How often settled objects are compared with the tailnet.")
	fleet.LateWrite = 30 * time.Second
	flag.DurationVar(&fleet.SweepPeriod, "sweep-period", 10*time.Minute,
		"How often each tailnet is searched for this installation's orphaned keys and Tailscale Services, or 0 for never.")
	flag.DurationVar(&fleet.RecoveryDelay, "recovery-delay", 15*time.Second,
		"Least time between two attempts to bring a device back. It doubles with each, up to ten minutes.")
	flag.DurationVar(&fleet.MissingGrace, "missing-grace-period", time.Hour,
		"How long the devices and addresses of an object are kept that went without the manager seeing it go, or 0 for not at all.")
	flag.StringVar(&s.namespaces, "watch-namespaces", os.Getenv("WATCH_NAMESPACES"),
		"Namespaces to serve besides the manager's own, separated by commas. Blank means all.")
	flag.BoolVar(&s.app.DefaultLoadBalancer, "default-load-balancer", false, "Expose LoadBalancer Services that name no class.")
	flag.Func("cluster-cidr", "A range of Pods or Services that no Node or ServiceCIDR lists. May be repeated.", func(text string) error {
		prefix, err := netip.ParsePrefix(text)
		s.app.ClusterRanges = append(s.app.ClusterRanges, prefix)
		return err
	})
	flag.StringVar(&s.app.Egress.ClusterDomain, "cluster-domain", "",
		"The cluster's DNS domain. Default: the one in the search list of /etc/resolv.conf, or else cluster.local.")
	flag.TextVar(&s.app.Egress.Ports, "egress-ports", egress.DefaultPorts, "Ports on which the egress proxies listen, as FIRST-LAST.")

	flag.BoolVar(&s.manager.LeaderElection, "leader-elect", true, "Reconcile only while holding the leader's lease.")
	flag.StringVar(&s.manager.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "Address of /healthz and /readyz.")
	flag.StringVar(&s.manager.Metrics.BindAddress, "metrics-bind-address", ":8443", "Address of the authenticated metrics, or 0 for none.")
	flag.StringVar(&s.manager.Metrics.CertDir, "metrics-cert-dir", "", "Directory of the metrics' tls.crt and tls.key. Default: self-signed.")
	flag.StringVar(&s.manager.PprofBindAddress, "pprof-bind-address", "", "Address of Go's profiler, which has no authentication.")

	flag.StringVar(&s.certificate.Dir, "webhook-cert-dir", "/etc/webhook", "Directory of the webhooks' tls.crt and tls.key.")
	flag.StringVar(&s.certificate.Secret.Name, "webhook-secret", os.Getenv("WEBHOOK_SECRET"),
		"Secret in which the manager keeps its own webhook certificate. Blank serves the one in --webhook-cert-dir.")
	flag.StringVar(&s.certificate.Service, "webhook-service", os.Getenv("WEBHOOK_SERVICE"), "Service in front of the webhooks.")
	flag.StringVar(&s.certificate.Configuration, "webhook-configuration", os.Getenv("WEBHOOK_CONFIGURATION"),
		"ValidatingWebhookConfiguration that must trust the certificate.")
	flag.BoolVar(&s.version, "version", false, "Print the version and exit.")
	s.log.BindFlags(flag.CommandLine)
	flag.Parse()
	s.certificate.Secret.Namespace = fleet.Namespace
}

func main() {
	if len(os.Args) > 1 && hooks[os.Args[1]] != nil {
		os.Exit(runHook(os.Args[1], os.Args[2:]))
	}
	var s settings
	s.parse()
	if s.version {
		fmt.Println("tailspan manager", version.String())
		return
	}
	if os.Getenv("GOGC") == "" {
		app.PaceCollector()
	}
	// The heap profile's tables take memory whether or not anyone can read them.
	if s.manager.PprofBindAddress == "" {
		runtime.MemProfileRate = 0
	}
	ctrl.SetLogger(app.NewLogger(zap.UseFlagOptions(&s.log)))
	klog.SetLogger(ctrl.Log)
	ctrl.Log.Info("Starting the manager", "version", version.String())
	if err := run(&s); err != nil {
		ctrl.Log.Error(err, "The manager has stopped")
		os.Exit(1)
	}
}

func run(s *settings) error {
	if s.app.Fleet.ProxyImage == "" {
		return errors.New("set --proxy-image or PROXY_IMAGE to the manager's own image")
	}
	if s.app.Fleet.Resync <= 0 || s.app.Fleet.RecoveryDelay <= 0 {
		return errors.New("--resync-period and --recovery-delay must be above zero")
	}
	if s.app.Fleet.MissingGrace < 0 {
		return errors.New("--missing-grace-period must not be negative; use 0 to clean up at once")
	}
	s.app.Egress.Dial = new(net.Dialer).DialContext
	if err := s.app.Egress.Complete("/etc/resolv.conf"); err != nil {
		return fmt.Errorf("--cluster-domain: %w", err)
	}
	selfIssued := s.certificate.Secret.Name != ""
	if selfIssued && (s.certificate.Service == "" || s.certificate.Configuration == "") {
		return errors.New("--webhook-secret needs --webhook-service and --webhook-configuration")
	}
	var err error
	if s.app.WatchNamespaces, err = app.ParseNamespaces(s.namespaces); err != nil {
		return fmt.Errorf("--watch-namespaces: %w", err)
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	// HTTP/2 would open both servers to stream-reset floods, and neither needs it.
	http1 := func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} }
	server := webhook.Options{CertDir: s.certificate.Dir, TLSOpts: []func(*tls.Config){http1}}
	if selfIssued {
		server.TLSOpts = append(server.TLSOpts, s.certificate.Serve)
	}
	s.manager.WebhookServer = webhook.NewServer(server)
	s.manager.Metrics = metricsserver.Options{
		BindAddress: s.manager.Metrics.BindAddress, CertDir: s.manager.Metrics.CertDir, SecureServing: true,
		FilterProvider: metrics.Guard, TLSOpts: []func(*tls.Config){http1},
	}
	s.manager.LeaderElectionID, s.manager.LeaderElectionNamespace = leaderLease, s.app.Fleet.Namespace
	s.manager.LeaderElectionReleaseOnCancel = true

	ctx := ctrl.SetupSignalHandler()
	mgr, err := app.New(ctx, config, s.manager, s.app)
	if err == nil && selfIssued {
		err = s.certificate.Setup(mgr)
	}
	if err == nil && s.defaultTailnet != "" {
		err = addDefaultTailnet(mgr, s.defaultTailnet)
	}
	if err != nil {
		return err
	}
	err = errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("webhooks", mgr.GetWebhookServer().StartedChecker()))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
