package proxy

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/tailspan/tailspan/internal/routes"
)

// watch calls changed with every version of one object. A deletion is not passed on: what was last seen stays in
// force until the manager puts the object back.
func watch[T runtime.Object](ctx context.Context, c Config, resource, name string, kind T, changed func(T)) {
	pass := func(obj any) {
		if typed, ok := obj.(T); ok {
			changed(typed)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.Kube.RESTClient(), resource, c.Namespace,
			fields.OneTermEqualSelector("metadata.name", name)),
		ObjectType: kind,
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: pass, UpdateFunc: func(_, obj any) { pass(obj) }},
	})
	go informer.RunWithContext(ctx)
}

// source follows the proxy's settings and table through the API server.
type source struct {
	config   Config
	settings atomic.Pointer[routes.Device]
	head     atomic.Pointer[corev1.ConfigMap]

	// assembled is the table of the head in read, and shards are its parts by digest.
	read      *corev1.ConfigMap
	assembled *routes.Table
	shards    map[string][]routes.Route
}

func watchSource(ctx context.Context, c Config, changed func()) *source {
	s := &source{config: c}
	watch(ctx, c, "secrets", c.ConfigSecret, &corev1.Secret{}, func(secret *corev1.Secret) {
		device, err := routes.DecodeDevice(secret.Data[routes.DeviceKey])
		if err != nil {
			c.Log.Error(err, "Keeping the last good settings")
			return
		}
		s.settings.Store(&device)
		changed()
	})
	watch(ctx, c, "configmaps", routes.HeadName(c.Fleet), &corev1.ConfigMap{}, func(head *corev1.ConfigMap) {
		s.head.Store(head)
		changed()
	})
	return s
}

// awaitDevice returns the first settings, or false if ctx ends before there are any.
func (s *source) awaitDevice(ctx context.Context, changed <-chan struct{}) (routes.Device, bool) {
	for s.settings.Load() == nil {
		select {
		case <-ctx.Done():
			return routes.Device{}, false
		case <-changed:
		}
	}
	return s.device(), true
}

func (s *source) device() routes.Device { return *s.settings.Load() }

// table returns the newest table that could be read whole, or nil, and what is wrong with any newer one.
func (s *source) table(ctx context.Context) (*routes.Table, error) {
	cm := s.head.Load()
	if cm == s.read {
		return s.assembled, nil
	}
	head, err := routes.DecodeHead([]byte(cm.Data[routes.DataKey]))
	if err != nil {
		return s.assembled, err
	}
	shards := make(map[string][]routes.Route, len(head.Shards))
	table, err := head.Assemble(func(ref routes.ShardRef) ([]routes.Route, error) {
		shard, known := s.shards[ref.Digest]
		if !known {
			stored, err := s.config.Kube.ConfigMaps(s.config.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			if shard, err = routes.DecodeShard(ref, []byte(stored.Data[routes.DataKey])); err != nil {
				return nil, err
			}
		}
		shards[ref.Digest] = shard
		return shard, nil
	})
	if err != nil {
		return s.assembled, err
	}
	s.read, s.assembled, s.shards = cm, table, shards
	return table, nil
}
