// Package endpoints chooses where in the cluster a connection or a request goes. It follows each Service's
// EndpointSlices itself: the Pod addresses in a route table go stale while the manager is down.
package endpoints

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tailspan/tailspan/internal/routes"
)

const (
	// maxTargets is how many endpoints one connection or request may try.
	maxTargets = 3
	// A Service is watched from its first use until it has been unused for idleAfter, so an idle route costs nothing.
	idleAfter   = 5 * time.Minute
	logInterval = time.Minute
	// Watches that end soon are rationed, or a burst of new Services would load the API server with one each.
	briefPerSecond, briefBurst = 5, 30
	// Few of them start before a client asks, which leaves the rest for the Services that have clients.
	aheadPerSecond, aheadBurst = 1, 5
)

// ErrNone is the error of a connection or request for which there are no targets.
var ErrNone = errors.New("the backend has no ready endpoints")

// Options connect a Finder to the rest of the proxy.
type Options struct {
	// API is a client of any group of the Kubernetes API.
	API rest.Interface
	// DeviceAddress returns the first address of the tailnet device that has the given one.
	DeviceAddress func(context.Context, netip.Addr) (netip.Addr, error)
	Log           logr.Logger
}

// Finder finds the endpoints of backends.
type Finder struct {
	options  Options
	lifetime context.Context
	affinity *affinity
	logged   rate.Sometimes
	brief    *rate.Limiter
	ahead    *rate.Limiter

	mu      sync.Mutex
	watches map[types.NamespacedName]*watcher
}

// NewFinder returns a finder whose watches end with ctx.
func NewFinder(ctx context.Context, options Options) *Finder {
	return &Finder{
		options: options, lifetime: ctx, affinity: newAffinity(options.DeviceAddress), brief: rate.NewLimiter(briefPerSecond, briefBurst),
		ahead: rate.NewLimiter(aheadPerSecond, aheadBurst), logged: rate.Sometimes{Interval: logInterval},
		watches: map[types.NamespacedName]*watcher{},
	}
}

// SetClientsRoam says whether a client may use several replicas at once. Each must then choose by the hash alone,
// since they share no memory of earlier choices.
func (f *Finder) SetClientsRoam(roam bool) { f.affinity.hashOnly.Store(roam) }

// Query asks where one connection or request is to go.
type Query struct {
	Backend *routes.Backend
	Client  netip.Addr
	// Turn counts the caller's queries, so that endpoints take turns.
	Turn uint32
	// Dialled is the port to use where the backend has none, as behind routes.AnyPort.
	Dialled uint16
	// Until, if set, is when the caller will have stopped asking for this backend.
	Until time.Time
	// Fresh, if set, is until when the backend's own Addresses may stand in for a list that is under way.
	Fresh time.Time
}

// Targets returns the "host:port" addresses to try, in order, or none if the backend has no ready endpoints.
func (f *Finder) Targets(ctx context.Context, q Query) []string {
	backend, service := q.Backend, q.Backend.Service
	if backend.Host != "" {
		return []string{q.join(backend.Host, backend.Port)}
	}
	if service == nil {
		return q.inTurn(backend.Addresses)
	}
	w := f.watch(service, q.Until, f.brief.Allow)
	if w == nil {
		return []string{q.fallback()}
	}
	if w.listing() && time.Now().Before(q.Fresh) {
		return q.inTurn(backend.Addresses)
	}
	addresses, known := w.endpoints(ctx, service)
	switch {
	case !known:
		return []string{q.fallback()}
	case service.Affinity > 0:
		q.Turn = 0
		return q.inTurn(f.affinity.rank(ctx, service, q.Client, addresses))
	}
	return q.inTurn(addresses)
}

// Expect follows a backend until the given time, or longer if it is asked for. Its first client then gets no outdated address.
func (f *Finder) Expect(backend *routes.Backend, until time.Time) {
	if backend.Service != nil && time.Now().Before(until) {
		f.watch(backend.Service, until, func() bool { return f.ahead.Allow() && f.brief.Allow() })
	}
}

func (q Query) join(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(cmp.Or(port, q.Dialled))))
}

func (q Query) inTurn(addresses []netip.AddrPort) []string {
	targets := make([]string, min(len(addresses), maxTargets))
	for i := range targets {
		to := addresses[(q.Turn+uint32(i))%uint32(len(addresses))]
		targets[i] = netip.AddrPortFrom(to.Addr(), cmp.Or(to.Port(), q.Dialled)).String()
	}
	return targets
}

// fallback leaves the choice to kube-proxy or the cluster's DNS. An address that was last heard of some time ago
// may be another workload's by now.
func (q Query) fallback() string {
	service := q.Backend.Service
	if service.ClusterIP.IsValid() {
		return q.join(service.ClusterIP.String(), service.Port)
	}
	// Nothing translates a headless Service's port into its Pods'.
	port := service.Port
	if len(q.Backend.Addresses) > 0 {
		port = q.Backend.Addresses[0].Port()
	}
	return q.join(strings.TrimPrefix(service.Member+"."+service.Name+"."+service.Namespace+".svc", "."), port)
}

// watch returns the Service's watcher, starting one if need be, and keeps it running for a while longer.
// It returns nil if a brief one would have to start, and the ration does not allow that.
func (f *Finder) watch(service *routes.Service, until time.Time, ration func() bool) *watcher {
	brief, version := !until.IsZero(), cached
	if !brief {
		until, version = time.Now().Add(idleAfter), latest
	}
	name := types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
	f.mu.Lock()
	defer f.mu.Unlock()
	w := f.watches[name]
	if w == nil {
		if brief && !ration() {
			return nil
		}
		w = newWatcher(f.options.API, name)
		f.watches[name] = w
		ctx, stop := context.WithCancel(f.lifetime)
		go w.run(ctx, version, func(err error) { f.report(name, err) })
		time.AfterFunc(time.Until(until), func() { f.stopIfIdle(w, stop) })
	}
	if until.After(w.wantedUntil) {
		w.wantedUntil = until
	}
	return w
}

func (f *Finder) stopIfIdle(w *watcher, stop context.CancelFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if left := time.Until(w.wantedUntil); left > 0 {
		time.AfterFunc(left, func() { f.stopIfIdle(w, stop) })
		return
	}
	delete(f.watches, w.service)
	stop()
}

func (f *Finder) report(service types.NamespacedName, err error) {
	f.logged.Do(func() {
		f.options.Log.Error(err, "Cannot follow a Service's endpoints; using its cluster IP or DNS name, with no affinity for each client",
			"service", service.String())
	})
}
