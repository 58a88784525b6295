package proxy

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tailspan/tailspan/internal/proxy/kept"
	"github.com/tailspan/tailspan/internal/routes"
)

// The names of the source's copies. A shard's ends in its digest.
const (
	keptSettings = "settings"
	keptHead     = "head"
	keptShard    = "shard-"
)

// NewKube returns a client for Config.Kube. Its watches are in protobuf, since JSON would scan each table several times.
func NewKube(cluster *rest.Config) (corev1client.CoreV1Interface, error) {
	config := rest.CopyConfig(cluster)
	config.ContentType = runtime.ContentTypeProtobuf
	return corev1client.NewForConfig(config)
}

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
	copies   *kept.Store
	settings atomic.Pointer[routes.Device]
	head     atomic.Pointer[corev1.ConfigMap]

	// assembled is the table of the head in read, and shards are its parts by digest.
	read      *corev1.ConfigMap
	assembled *routes.Table
	shards    map[string][]routes.Route
}

func watchSource(ctx context.Context, c Config, copies *kept.Store, changed func()) *source {
	s := &source{config: c, copies: copies}
	watch(ctx, c, "secrets", c.ConfigSecret, &corev1.Secret{}, func(secret *corev1.Secret) {
		device, err := routes.DecodeDevice(secret.Data[routes.DeviceKey])
		if err != nil {
			c.Log.Error(err, "Keeping the last good settings")
			return
		}
		s.settings.Store(&device)
		copies.Save(keptSettings, secret.Data[routes.DeviceKey])
		changed()
	})
	fallBack := time.AfterFunc(kept.Patience, func() {
		s.useCopies()
		changed()
	})
	context.AfterFunc(ctx, func() { fallBack.Stop() })
	return s
}

// watchTable is for a proxy that is not a router, which may not read one.
func (s *source) watchTable(ctx context.Context, changed func()) {
	watch(ctx, s.config, "configmaps", routes.HeadName(s.config.Fleet), &corev1.ConfigMap{}, func(head *corev1.ConfigMap) {
		s.head.Store(head)
		changed()
	})
}

// useCopies stands in for what the API server has not sent yet. Whatever it has sent, or sends later, wins.
func (s *source) useCopies() {
	if device, err := routes.DecodeDevice(s.copies.Load(keptSettings)); err == nil {
		s.settings.CompareAndSwap(nil, &device)
	}
	head := s.copies.Load(keptHead)
	if head == nil {
		return
	}
	used := s.head.CompareAndSwap(nil, &corev1.ConfigMap{Data: map[string]string{routes.DataKey: string(head)}})
	if used {
		s.config.Log.Info("Starting with the last route table, since the API server has not answered")
	}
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
	inUse := make([]string, 0, len(head.Shards))
	table, err := head.Assemble(func(ref routes.ShardRef) ([]routes.Route, error) {
		shard, err := s.shard(ctx, ref)
		shards[ref.Digest], inUse = shard, append(inUse, keptShard+ref.Digest)
		return shard, err
	})
	if err != nil {
		return s.assembled, err
	}
	// The head is copied after its shards, so that the copy is a whole table wherever the process stops.
	s.copies.Save(keptHead, []byte(cm.Data[routes.DataKey]))
	s.copies.Prune(keptShard+"*", inUse)
	s.read, s.assembled, s.shards = cm, table, shards
	return table, nil
}

// shard prefers a copy, since one that has the head's digest cannot be out of date.
func (s *source) shard(ctx context.Context, ref routes.ShardRef) ([]routes.Route, error) {
	if shard, known := s.shards[ref.Digest]; known {
		return shard, nil
	}
	if shard, err := routes.DecodeShard(ref, s.copies.Load(keptShard+ref.Digest)); err == nil {
		return shard, nil
	}
	stored, err := s.config.Kube.ConfigMaps(s.config.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	data := []byte(stored.Data[routes.DataKey])
	shard, err := routes.DecodeShard(ref, data)
	if err == nil {
		s.copies.Save(keptShard+ref.Digest, data)
	}
	return shard, err
}
