// Package store keeps each fleet's route table, and the private keys that it names, in the cluster.
package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"tailscale.com/syncs"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// Tables remembers each table as it was last written, which is ahead of the cache and outlives a deleted ConfigMap.
type Tables struct {
	namespace   string
	store       *kube.Store
	cache, live client.Reader
	open        syncs.Map[fleetid.ID, *Table]
}

// New returns the tables in the manager's namespace.
func New(namespace string, store *kube.Store, cache, live client.Reader) *Tables {
	return &Tables{namespace: namespace, store: store, cache: cache, live: live}
}

// Table is one fleet's. Only that fleet's reconciler may use it.
type Table struct {
	*Tables
	id      fleetid.ID
	name    string
	current *routes.Table
	stored  routes.Stored
	pause   pause
	// costs are those of the last content, whose rules are not changed in place.
	costs map[*routes.Web]routes.Costs
}

// Open returns a fleet's table, which is empty if none is stored.
func (s *Tables) Open(ctx context.Context, id fleetid.ID) (*Table, error) {
	if t, known := s.open.Load(id); known {
		return t, nil
	}
	t := &Table{Tables: s, id: id, name: id.Name()}
	return t, t.load(ctx)
}

// Forget drops what is remembered of a table, when its fleet is gone or a restore may replace it.
func (s *Tables) Forget(id fleetid.ID) { s.open.Delete(id) }

// Current returns the table that the proxies have. It must not be changed.
func (t *Table) Current() *routes.Table { return t.current }

// IsLoaded reports whether the table has been read, and not written since.
func (t *Table) IsLoaded() bool { return t.stored.Head == nil }

func (t *Table) meta(name string) metav1.ObjectMeta { return t.id.Meta(t.namespace, name) }

func (t *Table) load(ctx context.Context) error {
	var readErr error
	table, layout, err := read(t.id, func(name string) *corev1.ConfigMap {
		cm, err := kube.Find[corev1.ConfigMap](ctx, t.live, t.namespace, name)
		readErr = cmp.Or(readErr, err)
		return cm
	})
	if _, newer := errors.AsType[*routes.VersionError](err); newer || readErr != nil {
		t.Forget(t.id)
		return cmp.Or(readErr, err)
	}
	if err != nil {
		logf.FromContext(ctx).Error(err, "The stored route table is damaged; rebuilding what is lost")
	}
	t.current, t.stored = table, routes.Stored{Layout: layout}
	t.open.Store(t.id, t)
	return nil
}

// read returns as much of a stored table as is intact, and what is wrong with the rest.
func read(id fleetid.ID, get func(name string) *corev1.ConfigMap) (table *routes.Table, layout routes.Layout, damage error) {
	cm := get(routes.HeadName(id.Name()))
	if cm == nil {
		return &routes.Table{}, layout, nil
	}
	head, err := routes.DecodeHead([]byte(cm.Data[routes.DataKey]))
	if err != nil {
		return &routes.Table{}, layout, err
	}
	table, _ = head.Assemble(func(ref routes.ShardRef) ([]routes.Route, error) {
		shard, err := routes.DecodeShard(ref, []byte(cmp.Or(get(ref.Name), &corev1.ConfigMap{}).Data[routes.DataKey]))
		damage = errors.Join(damage, err)
		layout.Add(ref, shard)
		return shard, nil
	})
	return table, layout, damage
}

// In returns what is intact of a fleet's table among some ConfigMaps, which are given by name.
func In(configMaps map[string]*corev1.ConfigMap, id fleetid.ID) *routes.Table {
	table, _, _ := read(id, func(name string) *corev1.ConfigMap { return configMaps[name] })
	return table
}

// Cached returns what the cache has of a fleet's table, and names a ConfigMap of it that is not there, if any. Unlike Open,
// it is safe outside the fleet's reconciler.
func (s *Tables) Cached(ctx context.Context, id fleetid.ID) (table *routes.Table, absent string) {
	table, _, _ = read(id, func(name string) *corev1.ConfigMap {
		cm, _ := kube.Find[corev1.ConfigMap](ctx, s.cache, s.namespace, name)
		if cm == nil {
			absent = name
		}
		return cm
	})
	return table, absent
}

// Write stores the table, if it differs from the stored one. After a failure, Current is the one that the proxies still have.
func (t *Table) Write(ctx context.Context, settings routes.Settings, content []routes.Route) error {
	return t.write(ctx, settings, content, t.stored.Layout)
}

func (t *Table) write(ctx context.Context, settings routes.Settings, content []routes.Route, layout routes.Layout) (err error) {
	next, stored := t.current.Next(settings, content, time.Now()), t.stored
	anew := next != t.current || stored.Head == nil
	if anew {
		if stored, err = routes.Encode(t.name, next, layout); err != nil {
			return condition.Failure(reasons.RouteTableFull, "%w; move some routes to another pool", err)
		}
	}
	if err := t.writeObjects(ctx, stored); err != nil {
		if anew {
			// The head may have been written all the same, and the next write must avoid the slots that it lists. If this
			// fails too, the next Open reads it.
			_ = t.load(ctx)
		}
		return err
	}
	if next != t.current {
		t.pause = pauseAfter(next, time.Now())
	}
	t.current, t.stored = next, stored
	return nil
}

func (t *Table) writeObjects(ctx context.Context, stored routes.Stored) error {
	for i, ref := range stored.Shards {
		if err := t.writeObject(ctx, ref.Name, stored.Data[i], slices.Contains(t.stored.Shards, ref)); err != nil {
			return err
		}
	}
	err := t.writeObject(ctx, routes.HeadName(t.name), stored.Head, slices.Equal(stored.Head, t.stored.Head))
	if err != nil || len(stored.Shards) >= len(t.stored.Shards) {
		return err
	}
	for _, name := range routes.ShardNames(t.name)[2*len(stored.Shards):] {
		err = errors.Join(err, t.store.Delete(ctx, &corev1.ConfigMap{ObjectMeta: t.meta(name)}))
	}
	return err
}

// writeObject writes one ConfigMap of the table. For one that was written before, a cheap look for drift will do.
func (t *Table) writeObject(ctx context.Context, name string, data []byte, written bool) error {
	if written {
		cm, err := kube.Find[corev1.ConfigMap](ctx, t.cache, t.namespace, name)
		if err != nil || (cm != nil && cm.Labels[fleetid.LabelFleet] == t.name && cm.Data[routes.DataKey] == string(data)) {
			return err
		}
	}
	return t.store.Refill(ctx, &corev1.ConfigMap{ObjectMeta: t.meta(name), Data: map[string]string{routes.DataKey: string(data)}})
}

// Clear empties the table of a fleet that is about to be removed. Its proxies then cut their connections and stop at once,
// instead of draining what is no longer meant to be reachable.
func (s *Tables) Clear(ctx context.Context, id fleetid.ID) error {
	t, err := s.Open(ctx, id)
	if err == nil && len(t.current.Routes) > 0 {
		err = t.Write(ctx, routes.Settings{}, nil)
	}
	return err
}
