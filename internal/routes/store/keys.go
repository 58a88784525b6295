package store

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailspan/tailspan/internal/fair"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
)

// WriteKeys stores the keys that the coming routes name, and must precede the Write of those routes. A key
// that is not given stays as it is stored. One that neither these routes nor the present table name is removed.
// account is the key of the Tailnet's ACME account.
func (t *Table) WriteKeys(ctx context.Context, coming []routes.Route, given map[routes.KeyID]routes.KeyPair, account []byte) (err error) {
	wanted, automatic := map[string][]keyUse{}, false
	for i, route := range slices.Concat(coming, t.current.Routes) {
		if route.Ingress == nil {
			continue
		}
		automatic = automatic || route.Ingress.Automatic()
		for _, key := range route.Ingress.Keys() {
			wanted[key.Secret(t.name)] = append(wanted[key.Secret(t.name)], keyUse{key, routes.Owner(route.ID), i < len(coming)})
		}
	}
	for _, name := range routes.KeySecrets(t.name) {
		err = errors.Join(err, t.writeKeySecret(ctx, name, wanted[name], given))
	}
	if automatic {
		err = errors.Join(err, t.writeACMESecret(ctx, account))
	}
	return err
}

// writeACMESecret leaves the certificates to the proxies. The Secret stays with the fleet, so that a name that comes back
// needs no new certificate.
func (t *Table) writeACMESecret(ctx context.Context, account []byte) error {
	secret := &corev1.Secret{ObjectMeta: t.meta(routes.ACMESecret(t.name))}
	if len(account) == 0 {
		stored, err := kube.Find[corev1.Secret](ctx, t.cache, t.namespace, secret.Name)
		if err != nil {
			return err
		} else if stored != nil {
			account = stored.Data[routes.TailnetAccountKey]
		}
	}
	if len(account) > 0 {
		secret.Data = map[string][]byte{routes.TailnetAccountKey: account}
	}
	return t.store.Apply(ctx, secret)
}

// keyUse is a route's need of a key, in the coming table or in the present one.
type keyUse struct {
	id     routes.KeyID
	owner  string
	coming bool
}

func (t *Table) writeKeySecret(ctx context.Context, name string, wanted []keyUse, given map[routes.KeyID]routes.KeyPair) error {
	if len(wanted) == 0 {
		return t.store.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: name}})
	}
	stored, err := kube.Find[corev1.Secret](ctx, t.cache, t.namespace, name)
	if err != nil {
		return err
	}
	var known map[string][]byte
	if stored != nil {
		known = stored.Data
	}
	return t.store.Apply(ctx, &corev1.Secret{ObjectMeta: t.meta(name), Data: fitKeys(wanted, given, known)})
}

// fitKeys returns the keys that one Secret has room for. Those of the owner that takes the most are left out first, and
// the proxies report that on the routes that need them.
func fitKeys(wanted []keyUse, given map[routes.KeyID]routes.KeyPair, known map[string][]byte) map[string][]byte {
	pairOf := func(id routes.KeyID) []byte {
		if pair := given[id]; pair != nil {
			return pair
		}
		return known[string(id)]
	}
	var coming, going []keyUse
	seen := map[keyUse]bool{}
	for _, use := range wanted {
		if !use.coming {
			going = append(going, use)
		} else if !seen[use] {
			coming, seen[use] = append(coming, use), true
		}
	}
	coming = fair.Order(coming, func(use keyUse) fair.Claim {
		return fair.Claim{Owner: use.owner, Size: int64(len(pairOf(use.id))), Held: known[string(use.id)] != nil}
	})
	data, room := map[string][]byte{}, routes.MaxObjectBytes
	// The proxies have already loaded the keys that are going.
	for _, use := range slices.Concat(coming, going) {
		if pair := pairOf(use.id); pair != nil && data[string(use.id)] == nil && len(pair) <= room {
			data[string(use.id)], room = pair, room-len(pair)
		}
	}
	return data
}
