// Package keycheck records Events for the annotations and labels that do nothing.
package keycheck

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/keys"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// Setting reads from the cache. What cannot be read counts as missing, which is no reason to warn.
func Setting(ctx context.Context, cache client.Reader, defaultLoadBalancer bool) keys.Setting {
	return keys.Setting{
		DefaultLoadBalancer: defaultLoadBalancer,
		// The pool is only read.
		Pool: func(name string) *ingressv1alpha1.IngressPool {
			pool, _ := kube.Find[ingressv1alpha1.IngressPool](ctx, cache, "", name, client.UnsafeDisableDeepCopy)
			return pool
		},
		Class: func(name string) *gwv1.GatewayClass {
			class, _ := kube.Find[gwv1.GatewayClass](ctx, cache, "", name)
			return class
		},
	}
}

// Checker warns of the idle keys on the objects of one kind, once for as long as they stay the same.
type Checker struct {
	cache  client.Reader
	warner condition.Warner
}

// New returns a Checker.
func New(cache client.Reader, reporter condition.Reporter) *Checker {
	return &Checker{cache: cache, warner: condition.Warner{Reporter: reporter, Action: "ReadKeys"}}
}

// Check records one Event for each reason, since the recorder would drop a second that differed only in its message.
func (c *Checker) Check(ctx context.Context, obj client.Object, defaultLoadBalancer bool) {
	problems := keys.Review(obj, Setting(ctx, c.cache, defaultLoadBalancer))
	if len(problems) == 0 {
		c.Forget(client.ObjectKeyFromObject(obj))
		return
	}
	var joined []*condition.Problem
	for _, reason := range []string{reasons.UnknownKey, reasons.Ignored} {
		var messages []string
		for _, p := range problems {
			if p.Reason == reason {
				messages = append(messages, p.Message)
			}
		}
		if len(messages) > 0 {
			joined = append(joined, condition.Failure(reason, "%s", strings.Join(messages, "\n")))
		}
	}
	c.warner.Update(obj, joined...)
}

// Forget drops what is known of an object.
func (c *Checker) Forget(name types.NamespacedName) { c.warner.Forget(name) }

// Setup checks the kinds that ask for no routes. The reconciler of the others, pool.Objects, has a Checker of its own.
func Setup(mgr ctrl.Manager, reporter condition.Reporter) error {
	b := builder.TypedControllerManagedBy[kube.Ref](mgr).Named("keys")
	checkers := map[string]*Checker{}
	for _, kind := range kinds.All {
		if !kind.AsksForRoutes() {
			checkers[kind.Kind] = New(mgr.GetClient(), reporter)
			b.Watches(kind.Object, handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []kube.Ref {
				return []kube.Ref{kinds.RefTo(obj)}
			}))
		}
	}
	return b.Complete(reconcile.TypedFunc[kube.Ref](func(ctx context.Context, ref kube.Ref) (reconcile.Result, error) {
		c := checkers[ref.Kind]
		obj, _ := kinds.Named(ref.Kind).Object.DeepCopyObject().(client.Object)
		if err := c.cache.Get(ctx, ref.Key(), obj); err != nil {
			c.Forget(ref.Key())
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		c.Check(ctx, obj, false)
		return reconcile.Result{}, nil
	}))
}
