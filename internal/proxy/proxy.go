// Package proxy is Tailspan's data plane: one tailnet device that serves a route table. It knows nothing of the
// objects that the routes come from, and does not need the manager to run or to restart.
package proxy

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"tailscale.com/wgengine/netstack"

	"github.com/tailspan/tailspan/internal/app/version"
	"github.com/tailspan/tailspan/internal/proxy/certs"
	"github.com/tailspan/tailspan/internal/proxy/egress"
	"github.com/tailspan/tailspan/internal/proxy/endpoints"
	"github.com/tailspan/tailspan/internal/proxy/flow"
	"github.com/tailspan/tailspan/internal/proxy/ingress"
	"github.com/tailspan/tailspan/internal/proxy/kept"
	"github.com/tailspan/tailspan/internal/proxy/memory"
	"github.com/tailspan/tailspan/internal/proxy/plane"
	"github.com/tailspan/tailspan/internal/proxy/recording"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	retryInterval = 500 * time.Millisecond
	// exitMargin is the part of the grace period that is kept for closing down.
	exitMargin = 3 * time.Second
	// stepTimeout bounds one pass of the loop, and stuckAfter is when one that ignores it fails the liveness probe.
	stepTimeout = 20 * time.Second
	stuckAfter  = 2 * time.Minute
)

// Config is what a proxy needs to start.
type Config struct {
	Kube                      corev1client.CoreV1Interface
	Namespace, Fleet          string
	ConfigSecret, StateSecret string
	PodUID                    string
	PodIPs                    []netip.Addr
	// WireGuardPort is 0 for a random one.
	WireGuardPort uint16
	// Dir is scratch space. Nothing in it needs to last.
	Dir string
	// KeepDir is in memory and outlasts the container. It holds what a restart needs while the API server is down.
	KeepDir string
	// GracePeriod is the time from the end of Run's context until the process is killed.
	GracePeriod time.Duration
	// MemoryLimit is in bytes, and 0 for none.
	MemoryLimit int64
	// DeadPeerTimeout is 0 for routes.DefaultDeadPeerTimeout.
	DeadPeerTimeout time.Duration
	// ListenHost and DialCluster default to the Pod's own network.
	ListenHost  string
	DialCluster plane.Dialer
	// Resolvers and EveryPort are as in plane.Env.
	Resolvers []string
	EveryPort *plane.EveryPort
	// ACME issues the ts.net certificates.
	ACME certs.Authority
	// Cluster and Recordings are for a route that serves the Kubernetes API. Only a token in Cluster is used to impersonate.
	Cluster    *rest.Config
	Recordings recording.Places
	// AccessLog says what is written to AccessOutput.
	AccessLog    routes.AccessLog
	AccessOutput io.Writer
	Metrics      prometheus.Registerer
	Log          logr.Logger
}

// Proxy is one replica.
type Proxy struct {
	config Config
	// changed wakes the loop.
	changed chan struct{}
	ready   atomic.Bool
	// stepStarted is in Unix nanoseconds, and zero between steps.
	stepStarted atomic.Int64

	source   *source
	state    *stateSecret
	node     *node
	flows    *flow.Tracker
	rules    memory.Rules
	gauges   gauges
	troubles *troubles
	planes   []plane.Plane
	ack      routes.Ack
	// called is set once the last Pod's peers have been.
	called bool
}

// New returns a proxy that has not started.
func New(config Config) *Proxy {
	return &Proxy{config: config, changed: make(chan struct{}, 1), ack: routes.Ack{PodUID: config.PodUID, PodIPs: config.PodIPs}}
}

// Ready reports whether the proxy is on the tailnet and serves its table.
func (p *Proxy) Ready() bool { return p.ready.Load() }

// Alive reports whether the proxy still follows its table.
func (p *Proxy) Alive() bool {
	started := p.stepStarted.Load()
	return started == 0 || time.Since(time.Unix(0, started)) < stuckAfter
}

func (p *Proxy) refresh() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// Run serves until stop ends, then sends traffic elsewhere and drains within the grace period.
func (p *Proxy) Run(stop context.Context) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	copies := kept.NewStore(p.config.KeepDir, p.config.Log)
	secrets := p.config.Kube.Secrets(p.config.Namespace)
	p.config.Kube = copies.Client(p.config.Kube)
	p.source = watchSource(ctx, p.config, copies, p.refresh)
	device, ok := p.source.awaitDevice(stop, p.changed)
	if !ok {
		return nil
	}
	if device.Router == nil {
		p.source.watchTable(ctx, p.refresh)
	}
	secret := readState(stop, p.config)
	if secret == nil {
		return nil
	}
	p.state = openState(ctx, p.config, secrets, copies, secret, p.refresh)
	if err := ingress.KeepLearntRoutes(p.state, device); err != nil {
		return err
	}
	var err error
	if p.node, err = startNode(ctx, p.config, device, p.state, p.refresh); err != nil {
		return err
	}
	defer p.node.close()
	p.flows, p.gauges = flow.NewTracker(p.config.Metrics), newGauges(p.config.Metrics)
	p.rules.Limit = p.config.MemoryLimit
	p.flows.Log, p.troubles = p.config.Log, newTroubles(p.flows)
	go p.watchTroubles(ctx)
	// tsnet has no other kind of stack.
	network := p.node.server.Sys().Netstack.Get().(*netstack.Impl)
	streams := p.watchStreams(ctx, network)
	guard := p.startGuard(ctx)
	defer guard.Log.Flush()
	// Connections that outlast the drain are reset while the device can still send.
	defer streams.ResetAll()
	defer p.flows.Keep(&routes.Table{})
	env := plane.Env{
		Node: p.node.server, Netstack: network, Local: p.node.local, Streams: streams, Flows: p.flows, Backlog: &flow.Backlog{}, Guard: guard,
		DialCluster: dialInto(streams.Group, p.dialer(device)), ListenHost: p.config.ListenHost,
		Resolvers: p.config.Resolvers, EveryPort: p.config.EveryPort,
		Refresh: p.refresh, Kube: p.config.Kube, Namespace: p.config.Namespace, Fleet: p.config.Fleet,
		Replica: p.config.StateSecret, ACME: p.config.ACME, Metrics: p.config.Metrics, Log: p.config.Log,
		Cluster: p.config.Cluster, Recordings: p.config.Recordings,
		Endpoints: endpoints.NewFinder(ctx, endpoints.Options{
			API: p.config.Kube.RESTClient(), DeviceAddress: p.node.firstAddress, Log: p.config.Log,
		}),
	}
	if device.Router != nil {
		p.planes = []plane.Plane{ingress.NewRouter(env)}
	} else {
		p.planes = []plane.Plane{ingress.New(env), egress.New(env, &p.node.rejections)}
	}
	defer func() {
		for _, pl := range p.planes {
			pl.Close()
		}
	}()
	if err := p.follow(stop); err != nil {
		return err
	}
	return p.shutDown(ctx)
}

// follow applies every change until ctx ends.
func (p *Proxy) follow(ctx context.Context) error {
	for {
		var retry <-chan time.Time
		switch err := p.step(ctx); {
		case errors.Is(err, errNewKey), errors.Is(err, errStateReplaced):
			return err
		case err != nil && ctx.Err() == nil:
			p.config.Log.Error(err, "Could not apply a change; trying again")
			retry = time.After(retryInterval)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-p.changed:
		case <-retry:
		}
	}
}

func (p *Proxy) step(ctx context.Context) error {
	p.stepStarted.Store(time.Now().UnixNano())
	defer p.stepStarted.Store(0)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	device := p.source.device()
	self, err := p.node.sync(ctx, device)
	if self == nil {
		p.ready.Store(false)
		return errors.Join(err, p.state.reportLoggedOut(ctx, p.node.refused.Load(), p.node.loginError()))
	}
	// A table that cannot be read leaves the last one in service.
	table, tableErr := p.source.table(ctx)
	if device.Router != nil {
		table = device.Router.Table()
	}
	if table == nil {
		return tableErr
	}
	if err := p.apply(ctx, plane.View{Table: table, Device: device, Self: self}); err != nil {
		return err
	}
	p.ready.Store(true)
	if !p.called && !p.ack.Stopping {
		p.called, err = true, p.node.callPeers(ctx)
	}
	return errors.Join(tableErr, err, p.state.report(ctx, self, &p.ack))
}

func (p *Proxy) apply(ctx context.Context, view plane.View) error {
	failures, wanted := routes.Failures{}, view.Table.Served()
	view.Table = p.rules.Affordable(view.Table.Servable(routes.Features, failures), failures)
	// A removed route's resets go first, while its addresses are still the device's to send from.
	p.flows.Keep(view.Table)
	for _, pl := range p.planes {
		if err := pl.Apply(ctx, view, failures); err != nil {
			return err
		}
		if reporter, ok := pl.(plane.Reporter); ok {
			reporter.Report(&p.ack)
		}
	}
	p.gauges.routes.Set(float64(wanted))
	p.gauges.failed.Set(float64(len(failures)))
	if p.ack.Revision != view.Table.Revision {
		p.config.Log.Info("Serving a new route table", "revision", view.Table.Revision, "routes", wanted, "failed", len(failures))
		for id, failure := range failures {
			p.config.Log.V(1).Info("A route is not served", "route", id, "reason", failure.Reason, "message", failure.Message)
		}
	}
	p.ack.Revision, p.ack.Device, p.ack.Failed = view.Table.Revision, view.Device.Digest(), failures.Compact()
	// New routes have only now got their flows, which take their version from the table.
	p.flows.Keep(view.Table)
	p.troubles.view.Store(&view)
	p.ack.Troubled = p.troubles.reported.Load().Compact()
	return nil
}

// shutDown keeps following the table while it withdraws and drains, so that a route removed meanwhile is cut.
func (p *Proxy) shutDown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.config.GracePeriod-exitMargin)
	defer cancel()
	p.config.Log.Info("Stopping: withdrawing, then draining")
	p.ack.Stopping = true
	waits := make([]func(context.Context), len(p.planes))
	for i, pl := range p.planes {
		waits[i] = pl.Withdraw()
	}
	go func() {
		defer cancel()
		var wg sync.WaitGroup
		for _, wait := range waits {
			wg.Go(func() { wait(ctx) })
		}
		if err := p.node.notePeers(ctx, p.state); err != nil {
			p.config.Log.V(1).Info("Peers may take 5 s more to find a next Pod", "cause", err.Error())
		}
		wg.Wait()
		p.flows.Drain(ctx)
	}()
	return p.follow(ctx)
}

// gauges describe the table that the proxy serves.
type gauges struct{ routes, failed prometheus.Gauge }

func newGauges(registry prometheus.Registerer) gauges {
	gauge := promauto.With(registry).NewGauge
	gauge(prometheus.GaugeOpts{
		Name: "tailspan_proxy_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version.String()},
	}).Set(1)
	return gauges{
		routes: gauge(prometheus.GaugeOpts{Name: "tailspan_proxy_routes", Help: "Routes in the proxy's table."}),
		failed: gauge(prometheus.GaugeOpts{Name: "tailspan_proxy_failed_routes", Help: "Routes for which the proxy reports a failure."}),
	}
}
