package claims

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	"github.com/tailspan/tailspan/internal/kube"
)

// Kind says how the objects of one kind claim names.
type Kind[T client.Object] struct {
	Name   string
	Object T
	List   client.ObjectList
	// Index tells apart two ways in which one kind claims names. It may be blank.
	Index string
	// Labels returns the first label of every name that an object could want, from the object alone.
	Labels func(T) []string
	// Names returns the names that it does want.
	Names func(context.Context, T) ([]Name, error)
}

// Register indexes a kind in the cache and adds it to r.
func Register[T client.Object](ctx context.Context, r *Registry, c cache.Cache, kind Kind[T]) error {
	index := "claims" + kind.Index
	err := c.IndexField(ctx, kind.Object, index, func(obj client.Object) []string {
		if typed, ok := obj.(T); ok && obj.GetDeletionTimestamp() == nil {
			return kind.Labels(typed)
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.AddSource(func(ctx context.Context, label string) ([]Claim, error) {
		list, _ := kind.List.DeepCopyObject().(client.ObjectList)
		if err := c.List(ctx, list, client.MatchingFields{index: label}); err != nil {
			return nil, err
		}
		var found []Claim
		err := meta.EachListItem(list, func(item runtime.Object) error {
			obj, _ := item.(T)
			names, err := kind.Names(ctx, obj)
			found = append(found, Claim{Owner: kube.RefTo(kind.Name, obj), Created: obj.GetCreationTimestamp().Time, Names: names})
			return err
		})
		return found, err
	})
	return nil
}

// Devices returns the Kind of objects that want a name for each of their devices on one tailnet.
func Devices[T client.Object](name string, obj T, list client.ObjectList, wants func(T) (tailnet string, hostnames []string)) Kind[T] {
	return Kind[T]{
		Name: name, Object: obj, List: list,
		Labels: func(obj T) []string {
			_, hostnames := wants(obj)
			return hostnames
		},
		Names: func(_ context.Context, obj T) ([]Name, error) { return On(wants(obj)), nil },
	}
}

// On returns hostnames as names on a tailnet.
func On(tailnet string, hostnames []string) []Name {
	names := make([]Name, len(hostnames))
	for i, hostname := range hostnames {
		names[i] = Name{Tailnet: common.TailnetName(tailnet), Name: hostname}
	}
	return names
}

// Check is for admission: it reports each name that owner newly wants and another object already does.
func (r *Registry) Check(ctx context.Context, path *field.Path, owner kube.Ref, wanted, had []Name) field.ErrorList {
	old := map[Name]bool{}
	for _, name := range had {
		old[name] = true
	}
	var errs field.ErrorList
	for _, name := range wanted {
		if old[name] {
			continue
		}
		claimants, err := r.Claimants(ctx, name)
		if err != nil {
			return append(errs, field.InternalError(path, err))
		}
		for _, claim := range claimants {
			if claim.Owner != owner {
				errs = append(errs, field.Invalid(path, name.Name,
					fmt.Sprintf("is held by %s on tailnet %q; choose another name", claim.Owner, name.Tailnet)))
				break
			}
		}
	}
	return errs
}
