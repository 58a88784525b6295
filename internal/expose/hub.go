package expose

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/board"
	"github.com/tailspan/tailspan/internal/claims"
	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
)

// PoolKind is the kind of the objects that run pools.
const PoolKind = "IngressPool"

// Hub is where the objects to be exposed meet the pools and dedicated devices that serve them.
type Hub struct {
	*board.Board[fleet.ID, Exposure, Outcome]
	fleets *fleet.Manager
}

// Entry is one object at a pool or a dedicated device.
type Entry = board.Entry[Exposure]

// NewHub returns an empty hub.
func NewHub(fleets *fleet.Manager) *Hub {
	h := &Hub{Board: board.New[fleet.ID, Exposure, Outcome](fleets.Wake), fleets: fleets}
	h.Covers, h.StatusOnly = (*Exposure).covers, true
	return h
}

// PoolID returns the fleet of the named pool.
func PoolID(name string) fleet.ID {
	return fleet.ID{Role: fleet.RoleIngressPool, Parent: kube.Ref{Kind: PoolKind, Name: name}}
}

// Post says what an object wants, and returns what came of it, or nil if that is not known yet.
func (h *Hub) Post(ref kube.Ref, e Exposure) *Outcome {
	site := fleet.ID{Role: fleet.RoleIngressDevice, Parent: ref}
	if e.Pool != "" {
		site = PoolID(e.Pool)
	}
	return h.Board.Post(ref, site, e)
}

// NameIn returns the name that a placement has on a pool.
func (p *Placement) NameIn(pool *ingressv1alpha1.IngressPool) claims.Name {
	name := claims.Name{Tailnet: common.TailnetName(pool.Spec.Tailnet), Name: p.Hostname}
	if zone := pool.Spec.Zone; zone != nil {
		name.Name = p.ZoneLabel + "." + zone.Domain
	}
	return name
}

// RegisterNames makes known the names that the objects of a kind want. placement returns false for an object
// that is invalid or does not ask to be exposed.
func RegisterNames[T client.Object](
	ctx context.Context, h *Hub, c cache.Cache, kind string, obj T, list client.ObjectList, placement func(T) (Placement, bool),
) error {
	return claims.Register(ctx, h.fleets.Claims, c, claims.Kind[T]{
		Name: kind, Object: obj, List: list, Index: "ingress",
		Labels: func(obj T) []string {
			if p, ok := placement(obj); ok {
				return []string{p.Hostname, p.ZoneLabel}
			}
			return nil
		},
		Names: func(ctx context.Context, obj T) ([]claims.Name, error) {
			p, _ := placement(obj)
			return h.Names(ctx, obj.GetNamespace(), &p)
		},
	})
}

// Names returns the name that a placement wants, or none if it names a pool that the namespace cannot use.
func (h *Hub) Names(ctx context.Context, namespace string, p *Placement) ([]claims.Name, error) {
	if p.Pool == "" {
		return claims.On(p.Tailnet, []string{p.Hostname}), nil
	}
	pool, err := kube.Find[ingressv1alpha1.IngressPool](ctx, h.fleets.Client, "", p.Pool)
	if pool == nil || pool.DeletionTimestamp != nil {
		return nil, err
	}
	if pool.Spec.AllowedNamespaces != nil {
		ns, err := kube.Find[corev1.Namespace](ctx, h.fleets.Client, "", namespace)
		if ns == nil || !selects(pool.Spec.AllowedNamespaces, ns) {
			return nil, err
		}
	}
	return []claims.Name{p.NameIn(pool)}, nil
}

func selects(selector *metav1.LabelSelector, ns *corev1.Namespace) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(ns.Labels))
}
