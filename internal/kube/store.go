package kube

import (
	"context"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"tailscale.com/syncs"
)

// Store writes objects only when they differ from what is wanted, and remembers each write until the cache shows it.
// One write wakes a reconciler before the cache has seen the next, which would otherwise be made twice.
//
// Apply is for Tailspan's own namespace. Save is for users' namespaces, where an apply would take over a Service of the
// same name, and would leave in place a selector or a port that someone else has added.
type Store struct {
	client client.Client
	live   client.Reader
	// written also keeps the applies that admission changed, which the cache never shows as they were sent.
	written syncs.Map[objectKey, write]
	// matched holds the fingerprints of the latest applies that had nothing to do.
	matched *lru.Cache
}

type objectKey struct {
	kind reflect.Type
	client.ObjectKey
}

// write has a hash if it was an apply.
type write struct{ hash, resourceVersion string }

// isAfter reports whether the write is known to be newer than a version of its object.
func (w write) isAfter(version string) bool {
	order, err := resourceversion.CompareResourceVersion(w.resourceVersion, version)
	return err == nil && order > 0
}

// NewStore returns a Store that reads through c's cache, and from live while that is behind.
func NewStore(c client.Client, live client.Reader) *Store {
	return &Store{client: c, live: live, matched: lru.New(1024)}
}

func keyOf(obj client.Object) objectKey {
	return objectKey{reflect.TypeOf(obj), client.ObjectKeyFromObject(obj)}
}

// Same returns a test for objects of obj's type, namespace and name.
func Same(obj client.Object) func(client.Object) bool {
	return func(other client.Object) bool { return keyOf(obj) == keyOf(other) }
}

// Get reads an object no older than the last Save of it.
func (s *Store) Get(ctx context.Context, name client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	key := objectKey{reflect.TypeOf(obj), name}
	// The write is looked up first: the cache may catch up, and the write be forgotten, just after the cache is read.
	last, awaited := s.written.Load(key)
	err := s.client.Get(ctx, name, obj)
	if client.IgnoreNotFound(err) != nil || !awaited || last.hash != "" {
		return err
	}
	if err == nil && !last.isAfter(obj.GetResourceVersion()) {
		s.forget(key, last)
		return nil
	}
	reflect.ValueOf(obj).Elem().SetZero()
	if err = s.live.Get(ctx, name, obj); apierrors.IsNotFound(err) {
		s.forget(key, last)
	}
	return err
}

// Save makes a change to obj and writes it if it made a difference. An obj with no resource version is created.
func (s *Store) Save(ctx context.Context, obj client.Object, change func()) error {
	before, _ := obj.DeepCopyObject().(client.Object)
	change()
	defer s.remember(obj, before)
	switch {
	case obj.GetResourceVersion() == "":
		return s.client.Create(ctx, obj, FieldOwner)
	case unchanged(obj, before):
		return nil
	}
	return s.client.Patch(ctx, obj, lockedPatch(before), FieldOwner)
}

// SaveStatus is Save for the status. obj's metadata must be as it was read.
func (s *Store) SaveStatus(ctx context.Context, obj client.Object, change func()) error {
	before, _ := obj.DeepCopyObject().(client.Object)
	change()
	defer s.remember(obj, before)
	// An update spares the API server a patch's trip through JSON. It would drop the fields of a load balancer's that this build lacks.
	if svc, ok := before.(*corev1.Service); ok && len(svc.Status.LoadBalancer.Ingress) == 0 && !unchanged(obj, before) {
		return IgnoreStale(s.client.Status().Update(ctx, obj, FieldOwner))
	}
	return PatchStatus(ctx, s.client, obj, before)
}

// Cached says that the cache has this version of an object, which then need not be remembered.
func (s *Store) Cached(obj client.Object) {
	s.forget(keyOf(obj), write{resourceVersion: obj.GetResourceVersion()})
}

// forget keeps a later write. Two reconcilers share each Service.
func (s *Store) forget(key objectKey, last write) {
	s.written.WithLock(func(written map[objectKey]write) {
		if written[key] == last {
			delete(written, key)
		}
	})
}

func (s *Store) remember(obj, before client.Object) {
	if version := obj.GetResourceVersion(); version != before.GetResourceVersion() {
		s.written.Store(keyOf(obj), write{resourceVersion: version})
		// They are half of an object, and a second write would copy and encode them.
		obj.SetManagedFields(nil)
	}
}

// Remove deletes the very object that was read.
func (s *Store) Remove(ctx context.Context, obj client.Object) error {
	if obj.GetDeletionTimestamp() != nil {
		return nil
	}
	return IgnoreStale(s.client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())}))
}
