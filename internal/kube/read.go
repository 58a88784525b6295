package kube

import (
	"context"
	"fmt"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Pointer is the pointer to a kind's struct.
type Pointer[T any] interface {
	*T
	client.Object
}

// Getter is the half of a client.Reader that a Store has.
type Getter interface {
	Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error
}

// Find gets an object, and returns nil if there is none.
func Find[T any, P Pointer[T]](ctx context.Context, r Getter, namespace, name string, options ...client.GetOption) (P, error) {
	obj := P(new(T))
	if err := r.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj, options...); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

// Items lists the objects of the kind that an empty list is for.
func Items(ctx context.Context, r client.Reader, empty client.ObjectList, options ...client.ListOption) ([]client.Object, error) {
	list, _ := empty.DeepCopyObject().(client.ObjectList)
	if err := r.List(ctx, list, options...); err != nil {
		return nil, err
	}
	items := make([]client.Object, 0, meta.LenList(list))
	err := meta.EachListItem(list, func(item runtime.Object) error {
		obj, _ := item.(client.Object)
		items = append(items, obj)
		return nil
	})
	return items, err
}

// ByName indexes a list's items.
func ByName[T any, P Pointer[T]](items []T) map[string]P {
	named := make(map[string]P, len(items))
	for i := range items {
		named[P(&items[i]).GetName()] = &items[i]
	}
	return named
}

// Strings returns addresses or ranges as the text that a status holds.
func Strings[T fmt.Stringer](values []T) (texts []string) {
	for _, v := range values {
		texts = append(texts, v.String())
	}
	return texts
}

const indexService = "service"

// ServiceOf returns the Service that an EndpointSlice belongs to.
func ServiceOf(slice client.Object) (client.ObjectKey, bool) {
	name := slice.GetLabels()[discoveryv1.LabelServiceName]
	return client.ObjectKey{Namespace: slice.GetNamespace(), Name: name}, name != ""
}

// IndexEndpoints adds the index that EndpointsOf reads through.
func IndexEndpoints(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &discoveryv1.EndpointSlice{}, indexService, func(slice client.Object) []string {
		return []string{slice.GetLabels()[discoveryv1.LabelServiceName]}
	})
}

// EndpointsOf returns a Service's EndpointSlices. They are the cache's own and must not be changed.
func EndpointsOf(ctx context.Context, cache client.Reader, service client.ObjectKey) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := cache.List(ctx, &list, client.InNamespace(service.Namespace), client.MatchingFields{indexService: service.Name},
		client.UnsafeDisableDeepCopy)
	return list.Items, err
}
