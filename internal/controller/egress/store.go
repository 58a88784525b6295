package egress

import (
	"context"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/kube"
)

// store reads its own writes. One write of an object's wakes its reconciler before the cache has seen the next,
// which would then be made twice.
//
// It creates and patches, where fleets use server-side apply: an apply would take over a user's Service of the same
// name, and would leave in place a selector or a port that someone else has added.
type store struct {
	client client.Client
	live   client.Reader
	// written holds the resource version of each write that the cache has not been seen to have.
	written sync.Map // storeKey → string
}

type storeKey struct {
	kind reflect.Type
	client.ObjectKey
}

func (s *store) wrote(obj client.Object, err error) error {
	if err == nil {
		s.written.Store(storeKey{reflect.TypeOf(obj), client.ObjectKeyFromObject(obj)}, obj.GetResourceVersion())
	}
	return err
}

// find returns an object, or nil if there is none.
func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, s *store, name client.ObjectKey) (P, error) {
	key := storeKey{reflect.TypeFor[P](), name}
	obj, err := kube.Find[T, P](ctx, s.client, name.Namespace, name.Name)
	stored, _ := s.written.Load(key)
	version, awaited := stored.(string)
	if err != nil || !awaited {
		return obj, err
	}
	if obj != nil {
		if order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), version); err != nil || order >= 0 {
			s.written.Delete(key)
			return obj, nil
		}
	}
	if obj, err = kube.Find[T, P](ctx, s.live, name.Namespace, name.Name); obj == nil && err == nil {
		s.written.Delete(key)
	}
	return obj, err
}

// save makes a change to obj and writes it if it made a difference. An obj with no resource version is created.
func (s *store) save(ctx context.Context, obj client.Object, change func()) error {
	before, _ := obj.DeepCopyObject().(client.Object)
	switch change(); {
	case obj.GetResourceVersion() == "":
		return s.wrote(obj, s.client.Create(ctx, obj, kube.FieldOwner))
	case equality.Semantic.DeepEqual(obj, before):
		return nil
	}
	return s.wrote(obj, s.client.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), kube.FieldOwner))
}

// saveStatus is save for the status.
func (s *store) saveStatus(ctx context.Context, obj client.Object, change func()) error {
	before, _ := obj.DeepCopyObject().(client.Object)
	change()
	err := kube.PatchStatus(ctx, s.client, obj, before)
	if obj.GetResourceVersion() == before.GetResourceVersion() {
		return err
	}
	return s.wrote(obj, err)
}

// remove deletes the very object that was read.
func (s *store) remove(ctx context.Context, obj client.Object) error {
	if obj.GetDeletionTimestamp() != nil {
		return nil
	}
	return kube.IgnoreStale(s.client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())}))
}
