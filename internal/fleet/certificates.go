package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
)

// WriteKeys stores the keys that the coming routes name, and must precede the WriteTable of those routes. A key
// that is not given stays as it is stored. One that neither these routes nor the present table name is removed.
func (m *Manager) WriteKeys(
	ctx context.Context, id ID, tailnet string, coming []routes.Route, given map[routes.KeyID]routes.KeyPair,
) error {
	f, err := m.open(ctx, id, tailnet)
	if err == nil {
		err = f.loadTable(ctx)
	}
	if err != nil {
		return err
	}
	wanted, automatic := map[string][]routes.KeyID{}, false
	// The keys in use come first, so that they are never the ones left out of a full Secret.
	for _, route := range slices.Concat(f.table.Routes, coming) {
		if route.Ingress == nil {
			continue
		}
		automatic = automatic || route.Ingress.Automatic()
		for _, key := range route.Ingress.Keys() {
			wanted[key.Secret(id.Name())] = append(wanted[key.Secret(id.Name())], key)
		}
	}
	for _, name := range routes.KeySecrets(id.Name()) {
		err = errors.Join(err, f.writeKeySecret(ctx, name, wanted[name], given))
	}
	// The proxies fill this one. It stays with the fleet, so that a name that comes back needs no new certificate.
	if automatic {
		err = errors.Join(err, f.Applier.Apply(ctx, f.secret(routes.ACMESecret(id.Name()))))
	}
	return err
}

func (f *fleet) writeKeySecret(ctx context.Context, name string, wanted []routes.KeyID, given map[routes.KeyID]routes.KeyPair) error {
	secret := f.secret(name)
	if len(wanted) == 0 {
		return f.Applier.Delete(ctx, secret)
	}
	stored, err := kube.Find[corev1.Secret](ctx, f.Client, f.Namespace, name)
	if err != nil {
		return err
	}
	known := map[string][]byte{}
	if stored != nil {
		maps.Copy(known, stored.Data)
	}
	secret.Data = map[string][]byte{}
	room := routes.MaxObjectBytes
	for _, key := range wanted {
		pair := given[key]
		if pair == nil {
			pair = known[string(key)]
		}
		// The proxies report a key that is left out on the routes that need it, and on no others.
		if pair != nil && secret.Data[string(key)] == nil && len(pair) <= room {
			secret.Data[string(key)], room = pair, room-len(pair)
		}
	}
	return f.Applier.Apply(ctx, secret)
}
