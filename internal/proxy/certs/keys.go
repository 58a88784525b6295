package certs

import (
	"context"
	"crypto/tls"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailspan/tailspan/internal/routes"
)

// Secrets is the part of the API, in the fleet's namespace, that this package uses.
type Secrets interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*corev1.Secret, error)
	Update(ctx context.Context, secret *corev1.Secret, opts metav1.UpdateOptions) (*corev1.Secret, error)
}

// Keys reads the key pairs that a table names. It is not safe for concurrent use.
type Keys struct {
	Secrets Secrets
	Fleet   string
	loaded  map[routes.KeyID]*tls.Certificate
}

// Load returns the wanted keys, and why any are missing. It reads only those that the last call did not return.
func (k *Keys) Load(ctx context.Context, wanted []routes.KeyID) (map[routes.KeyID]*tls.Certificate, map[routes.KeyID]error) {
	type reading struct {
		secret *corev1.Secret
		err    error
	}
	read := map[string]reading{}
	found, missing := make(map[routes.KeyID]*tls.Certificate, len(wanted)), map[routes.KeyID]error{}
	for _, id := range wanted {
		if known := k.loaded[id]; known != nil {
			found[id] = known
			continue
		}
		name := id.Secret(k.Fleet)
		r, done := read[name]
		if !done {
			r.secret, r.err = k.Secrets.Get(ctx, name, metav1.GetOptions{})
			read[name] = r
		}
		if r.err != nil {
			missing[id] = fmt.Errorf("reading the route's certificate: %w", r.err)
		} else if pair, err := tls.X509KeyPair(r.secret.Data[string(id)], r.secret.Data[string(id)]); err != nil {
			missing[id] = fmt.Errorf("the route's certificate is not in Secret %s; if that is full, move routes to another pool", name)
		} else {
			found[id] = &pair
		}
	}
	k.loaded = found
	return found, missing
}
