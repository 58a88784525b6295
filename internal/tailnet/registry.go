package tailnet

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/validate"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// The keys of a Tailnet's Secret.
const (
	keyClientID     = "client_id"
	keyClientSecret = "client_secret"
	keyAudience     = "audience"
)

// DefaultTag is given to devices when neither their object nor its Tailnet names a tag.
const DefaultTag = "tag:k8s"

// Registry keeps one Client for each Tailnet, and renews it when the credentials change.
type Registry struct {
	// DNSWrites are those of all Tailnets, since two may lead to one tailnet.
	DNSWrites OpenWrites

	cache      client.Reader
	namespace  string
	identity   *Identity
	footprints Footprints

	mu      sync.Mutex
	clients map[string]*Client
}

// NewRegistry returns a registry that finds credentials in the given namespace.
func NewRegistry(cache client.Reader, namespace string, identity *Identity) *Registry {
	return &Registry{cache: cache, namespace: namespace, identity: identity, clients: map[string]*Client{}}
}

// Tailnet returns a valid Tailnet by name, or a *condition.Problem that says why there is none.
func (r *Registry) Tailnet(ctx context.Context, name string) (*configv1alpha1.Tailnet, error) {
	name = common.TailnetName(name)
	t, err := kube.Find[configv1alpha1.Tailnet](ctx, r.cache, "", name)
	if err != nil {
		return nil, err
	}
	if t == nil {
		return nil, condition.Failure(reasons.TailnetUnavailable, "Tailnet %q does not exist; create it", name)
	}
	if errs := validate.Tailnet(t); len(errs) > 0 {
		return nil, condition.Failure(reasons.TailnetUnavailable, "Tailnet %q is invalid: %v", name, errs.ToAggregate())
	}
	return t, nil
}

// Client returns the named Tailnet's client, once that is known to lead to the tailnet that the Tailnet's users are
// on. own is the caller's footprint, if it has one. The error is a *condition.Problem or an *Error.
func (r *Registry) Client(ctx context.Context, name string, own ...Footprint) (*Client, error) {
	t, err := r.Tailnet(ctx, name)
	if err != nil {
		return nil, err
	}
	c, err := r.client(ctx, t)
	if err == nil {
		err = r.confirm(ctx, t, c, own)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (r *Registry) client(ctx context.Context, t *configv1alpha1.Tailnet) (*Client, error) {
	credentials, err := r.credentials(ctx, t)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	g := newGate()
	if old := r.clients[t.Name]; old != nil && old.controlURL == t.Spec.ControlURL() {
		if old.credentials == credentials {
			return old, nil
		}
		g = old.gate
	}
	c, err := newClient(t.Name, t.Spec.ControlURL(), credentials, g)
	if err != nil {
		return nil, err
	}
	r.clients[t.Name] = c
	return c, nil
}

// Forget drops a deleted Tailnet's client and credentials.
func (r *Registry) Forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.clients, name)
}

func (r *Registry) credentials(ctx context.Context, t *configv1alpha1.Tailnet) (Credentials, error) {
	name := t.Spec.Credentials.SecretName
	secret, err := kube.Find[corev1.Secret](ctx, r.cache, r.namespace, name, client.UnsafeDisableDeepCopy)
	if err != nil {
		return Credentials{}, err
	}
	if secret == nil {
		return Credentials{}, condition.Failure(reasons.TailnetUnavailable,
			"Secret %s/%s of Tailnet %q does not exist; create it with the keys %s and %s (or %s)",
			r.namespace, name, t.Name, keyClientID, keyClientSecret, keyAudience)
	}
	// A value made with echo or from a file ends in a newline.
	value := func(key string) string { return strings.TrimSpace(string(secret.Data[key])) }
	lacks := keyClientID
	switch id := value(keyClientID); {
	case id == "":
	case value(keyClientSecret) != "":
		return Credentials{ClientID: id, ClientSecret: value(keyClientSecret)}, nil
	case value(keyAudience) != "":
		return Credentials{ClientID: id, Audience: value(keyAudience), Identity: r.identity}, nil
	default:
		lacks = keyClientSecret + " and no " + keyAudience
	}
	return Credentials{}, condition.Failure(reasons.TailnetUnavailable,
		"Secret %s/%s of Tailnet %q has no %s; add one", r.namespace, name, t.Name, lacks)
}

// Tags returns the sorted tags of something that asks for tags on t.
func Tags(t *configv1alpha1.Tailnet, tags []common.Tag) []string {
	if len(tags) == 0 {
		tags = t.Spec.DefaultTags
	}
	if len(tags) == 0 {
		return []string{DefaultTag}
	}
	texts := make([]string, len(tags))
	for i, tag := range tags {
		texts[i] = string(tag)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
