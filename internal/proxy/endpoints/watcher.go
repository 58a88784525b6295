package endpoints

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/tailspan/tailspan/internal/routes"
)

const (
	// patience is how long traffic waits for a list that is under way.
	patience    = 2 * time.Second
	listTimeout = 30 * time.Second
	// headStart is how long a first list waits if no traffic waits for it. The API server is still busy with the new Service.
	headStart = 100 * time.Millisecond
	// The wait after a failure starts at firstRetry and doubles up to lastRetry.
	firstRetry = time.Second
	lastRetry  = 8 * time.Second
)

// The resource versions of a list. For the latest, the API server may read all of the namespace's slices from etcd. Its cache is what
// a watch is served from anyway.
const latest, cached = "", "0"

var errWatchEnded = errors.New("the API server ended the watch")

// watcher follows one Service's EndpointSlices. An informer would not do: it goes on serving its cache, and does
// not say when that has stopped being current.
type watcher struct {
	api     rest.Interface
	service types.NamespacedName
	// wantedUntil is guarded by the Finder's lock.
	wantedUntil time.Time
	current     atomic.Pointer[snapshot]
	// hurry ends the wait before the first list.
	hurry   func()
	hurried chan struct{}
}

// snapshot is what is known of the endpoints at one time.
type snapshot struct {
	// live is set while a watch is open.
	live   bool
	slices []discoveryv1.EndpointSlice
	ports  sync.Map // routes.Service → []netip.AddrPort
	// awaitUntil is set while a list is under way, and replaced is closed when there is a newer snapshot.
	awaitUntil time.Time
	replaced   chan struct{}
}

func newWatcher(api rest.Interface, service types.NamespacedName) *watcher {
	w := &watcher{api: api, service: service, hurried: make(chan struct{})}
	w.hurry = sync.OnceFunc(func() { close(w.hurried) })
	w.publish(&snapshot{awaitUntil: time.Now().Add(patience)})
	return w
}

func (w *watcher) publish(next *snapshot) {
	next.replaced = make(chan struct{})
	if old := w.current.Swap(next); old != nil {
		close(old.replaced)
	}
}

func (w *watcher) listing() bool { return !w.current.Load().awaitUntil.IsZero() }

// endpoints returns a port's addresses, or false if they are not known to be current.
func (w *watcher) endpoints(ctx context.Context, port *routes.Service) ([]netip.AddrPort, bool) {
	s := w.current.Load()
	if left := time.Until(s.awaitUntil); left > 0 {
		w.hurry()
		select {
		case <-s.replaced:
		case <-time.After(left):
		case <-ctx.Done():
		}
		s = w.current.Load()
	}
	if !s.live {
		return nil, false
	}
	addresses, found := s.ports.Load(*port)
	if !found {
		addresses, _ = s.ports.LoadOrStore(*port, port.Endpoints(s.slices))
	}
	return addresses.([]netip.AddrPort), true
}

// run takes the resource version of its first list. Later ones get the latest, so that they never go back in time.
func (w *watcher) run(ctx context.Context, version string, failed func(error)) {
	defer w.publish(&snapshot{})
	select {
	case <-w.hurried:
	case <-time.After(headStart):
	}
	for retry := firstRetry; ; version = latest {
		started := time.Now()
		err := w.follow(ctx, version)
		if ctx.Err() != nil {
			return
		}
		// The API server ends every watch sooner or later. Traffic waits for the next, so that clients keep their Pods.
		if w.current.Load().live && time.Since(started) > firstRetry {
			w.publish(&snapshot{awaitUntil: time.Now().Add(patience)})
			retry = firstRetry
			continue
		}
		w.publish(&snapshot{})
		failed(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(retry, 0.5)):
		}
		retry = min(2*retry, lastRetry)
	}
}

func (w *watcher) request() *rest.Request {
	return w.api.Get().AbsPath("/apis", discoveryv1.SchemeGroupVersion.String()).Namespace(w.service.Namespace).
		Resource("endpointslices").Param("labelSelector", discoveryv1.LabelServiceName+"="+w.service.Name).MaxRetries(0)
}

// follow lists and then watches, and returns why the watch ended.
func (w *watcher) follow(ctx context.Context, version string) error {
	var list discoveryv1.EndpointSliceList
	if err := w.request().Param("resourceVersion", version).Timeout(listTimeout).Do(ctx).Into(&list); err != nil {
		return err
	}
	known := make(map[string]discoveryv1.EndpointSlice, len(list.Items))
	for i := range list.Items {
		known[list.Items[i].Name] = trimmed(&list.Items[i])
	}
	events, err := w.request().Param("watch", "true").Param("resourceVersion", list.ResourceVersion).Watch(ctx)
	if err != nil {
		return err
	}
	defer events.Stop()
	for {
		w.publish(&snapshot{live: true, slices: slices.Collect(maps.Values(known))})
		event, open := <-events.ResultChan()
		slice, isSlice := event.Object.(*discoveryv1.EndpointSlice)
		switch {
		case !open:
			return errWatchEnded
		case !isSlice:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			delete(known, slice.Name)
		default:
			known[slice.Name] = trimmed(slice)
		}
	}
}

// trimmed keeps only what routes.Service.Endpoints reads.
func trimmed(slice *discoveryv1.EndpointSlice) discoveryv1.EndpointSlice {
	for i, endpoint := range slice.Endpoints {
		slice.Endpoints[i] = discoveryv1.Endpoint{
			Addresses: endpoint.Addresses, Conditions: endpoint.Conditions, Hostname: new(routes.MemberLabel(&endpoint)),
		}
	}
	return discoveryv1.EndpointSlice{AddressType: slice.AddressType, Ports: slice.Ports, Endpoints: slice.Endpoints}
}
