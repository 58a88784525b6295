package app

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ParseNamespaces reads names that are separated by commas or white space.
func ParseNamespaces(list string) ([]string, error) {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(names) == 0 && strings.Contains(list, ",") {
		return nil, fmt.Errorf("%q names no namespace; leave it blank to serve all", list)
	}
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%q is not a namespace's name; list whole names, such as team-a,team-b", name)
		}
	}
	return names, nil
}

// checkRights names a watched namespace that the manager may not read, on which its caches would wait for ever.
func checkRights(ctx context.Context, c client.Client, namespaces []string) error {
	for _, namespace := range namespaces {
		if err := c.List(ctx, &corev1.ServiceList{}, client.InNamespace(namespace), client.Limit(1)); apierrors.IsForbidden(err) {
			return fmt.Errorf("the manager has no rights in namespace %s; take it off the watched namespaces, "+
				"or restore its RoleBinding with helm upgrade", namespace)
		}
	}
	return nil
}

// limitTo has the manager watch only the given namespaces, so that it needs no rights in the others.
func limitTo(options *ctrl.Options, namespaces []string) {
	watched := map[string]cache.Config{}
	for _, namespace := range namespaces {
		watched[namespace] = cache.Config{}
	}
	options.Cache.DefaultNamespaces = watched
	options.NewCache = func(config *rest.Config, o cache.Options) (cache.Cache, error) {
		c, err := cache.New(config, o)
		return &limitedCache{Cache: c, watched: watched}, err
	}
}

// limitedCache shows the other namespaces as empty, where the plain cache fails. A reference into one is then
// reported like any that leads nowhere, and what was made for a namespace that is no longer watched is removed.
type limitedCache struct {
	cache.Cache
	watched map[string]cache.Config
}

func (c *limitedCache) hides(namespace string) bool {
	_, watched := c.watched[namespace]
	return namespace != "" && !watched
}

func (c *limitedCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	if c.hides(key.Namespace) {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "watched object"}, key.String())
	}
	return c.Cache.Get(ctx, key, obj, options...)
}

func (c *limitedCache) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if c.hides(new(client.ListOptions).ApplyOptions(options).Namespace) {
		return meta.SetList(list, nil)
	}
	return c.Cache.List(ctx, list, options...)
}
