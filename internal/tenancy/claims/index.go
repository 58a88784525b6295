package claims

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/kinds"
)

// Kind says how the objects of one kind claim names.
type Kind[T client.Object] struct {
	Object T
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
	// Most clusters have few of the kinds. One that has never wanted a name needs no second look, since the index sees each new object first.
	var listed, wanted atomic.Bool
	err := c.IndexField(ctx, kind.Object, index, func(obj client.Object) (labels []string) {
		if typed, ok := obj.(T); ok && obj.GetDeletionTimestamp() == nil {
			labels = kind.Labels(typed)
		}
		if len(labels) > 0 {
			wanted.Store(true)
		}
		return labels
	})
	if err != nil {
		return err
	}
	r.AddSource(func(ctx context.Context, label string) ([]Claim, error) {
		if listed.Load() && !wanted.Load() {
			return nil, nil
		}
		items, err := kube.Items(ctx, c, kinds.Of(kind.Object).List, client.MatchingFields{index: label})
		listed.Store(err == nil)
		found := make([]Claim, len(items))
		for i, item := range items {
			obj, _ := item.(T)
			names, namesErr := kind.Names(ctx, obj)
			found[i], err = Claim{Owner: kinds.RefTo(obj), Created: obj.GetCreationTimestamp().Time, Names: names}, cmp.Or(err, namesErr)
		}
		return found, err
	})
	return nil
}

// OfFleet returns the names that an object wants for its own devices, and for what they serve in its name.
func OfFleet(obj client.Object) []Name {
	fleet := kinds.FleetOf(obj)
	if served := kinds.ServedName(obj); served != "" {
		return On(fleet.Settings.Tailnet, append(fleet.Hostnames, served))
	}
	return On(fleet.Settings.Tailnet, fleet.Hostnames)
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
