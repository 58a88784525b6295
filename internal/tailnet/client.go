// Package tailnet is the one door to the Tailscale API.
package tailnet

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	tsapi "tailscale.com/client/tailscale/v2"
)

const hostedAPI = "https://api.tailscale.com"

// The OAuth scopes that Tailspan's calls take.
const (
	ScopeKeys       = "auth_keys"
	ScopeDevices    = "devices:core"
	ScopeRoutesRead = "devices:routes:read"
	ScopeRoutes     = "devices:routes"
	ScopePolicyRead = "policy_file:read"
	ScopeDNS        = "dns"
	ScopeServices   = "services"
)

var calls = prometheus.NewCounterVec(prometheus.CounterOpts{
	Name: "tailspan_tailnet_api_calls_total",
	Help: "Calls to the Tailscale API, by Tailnet, operation and result.",
}, []string{"tailnet", "operation", "result"})

var resultNames = map[Kind]string{
	Unavailable: "unavailable", Throttled: "throttled", Unauthorized: "unauthorized",
	Forbidden: "forbidden", NotFound: "not_found", Rejected: "rejected", TagRefused: "rejected",
}

func init() { metrics.Registry.MustRegister(calls) }

// Client calls one tailnet's API. Its methods fail with an *Error.
type Client struct {
	name        string
	controlURL  string
	credentials Credentials
	gate        *gate
	tokens      *tokenSource
	api         *tsapi.Client
	services    serviceCache
	homecoming  homecoming
	approvers   approversCache
	// dnsWrite keeps a write of all DNS settings from undoing this client's other writes.
	dnsWrite sync.Mutex
}

// NewClient returns a client for the control server at controlURL; blank means Tailscale's.
func NewClient(name, controlURL string, credentials Credentials) (*Client, error) {
	return newClient(name, controlURL, credentials, newGate())
}

func newClient(name, controlURL string, credentials Credentials, g *gate) (*Client, error) {
	base, err := url.Parse(strings.TrimRight(cmp.Or(controlURL, hostedAPI), "/"))
	if err != nil {
		return nil, err
	}
	// The hosted service alone has its API on another host.
	if base.Host == hostedControl || base.Host == hostedLogin {
		base.Host = "api.tailscale.com"
	}
	tokens := &tokenSource{baseURL: base.String(), credentials: credentials, gate: g}
	return &Client{
		name: name, controlURL: controlURL, credentials: credentials, gate: g, tokens: tokens,
		api: &tsapi.Client{BaseURL: base, UserAgent: "tailspan", HTTP: &http.Client{Transport: &transport{gate: g, tokens: tokens}}},
	}, nil
}

// do runs one call, bounds its time and says in any error what it was.
func (c *Client) do(ctx context.Context, op, scope string, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := call(ctx)
	if err == nil {
		calls.WithLabelValues(c.name, op, "ok").Inc()
		return nil
	}
	failure := Error{Kind: Unavailable, Message: "the API's answer was cut short or is not understood"}
	if e, ok := errors.AsType[*Error](err); ok {
		failure = *e
	}
	failure.Op, failure.Scope = op, scope
	calls.WithLabelValues(c.name, op, resultNames[failure.Kind]).Inc()
	return &failure
}

// get is do for a call with a result.
func get[T any](ctx context.Context, c *Client, op, scope string, call func(context.Context) (T, error)) (T, error) {
	var result T
	err := c.do(ctx, op, scope, func(ctx context.Context) (err error) {
		result, err = call(ctx)
		return err
	})
	return result, err
}

// log records something that was made or removed on the tailnet.
func (c *Client) log(ctx context.Context, message string, keysAndValues ...any) {
	logf.FromContext(ctx).WithValues("tailnet", c.name).Info(message, keysAndValues...)
}

func ignoreNotFound(err error) error {
	if Is(err, NotFound) {
		return nil
	}
	return err
}

// Federated reports whether the client signs in by workload identity federation.
func (c *Client) Federated() bool { return c.credentials.Audience != "" }

// Verify checks that the credentials work and reach keys and devices. It changes nothing.
func (c *Client) Verify(ctx context.Context) error {
	if _, err := c.listKeys(ctx); err != nil {
		return err
	}
	_, err := c.Devices(ctx, "tailspan-credentials-check")
	return err
}

// SignIn makes sure that the client has an access token. It makes no call if it has one already.
func (c *Client) SignIn(ctx context.Context) error {
	return c.do(ctx, "sign in", "", func(ctx context.Context) error {
		_, err := c.tokens.get(ctx)
		return err
	})
}
