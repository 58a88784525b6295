// Package kubeapi passes requests from the tailnet to the cluster's API server, as the caller or with its own credentials.
package kubeapi

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tailspan/tailspan/internal/proxy/access"
	"github.com/tailspan/tailspan/internal/proxy/caller"
	"github.com/tailspan/tailspan/internal/proxy/recording"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	dialTimeout = 10 * time.Second
	// idleTimeout is below the API server's own, so that it never closes a connection as a request is sent.
	idleTimeout  = time.Minute
	maxIdleConns = 128
)

// Options connect a Proxy to the rest of the program.
type Options struct {
	// Cluster has the API server's address, and the credentials that may impersonate.
	Cluster  *rest.Config
	Guard    *access.Guard
	Recorder *recording.Recorder
}

// Proxy serves one route.
type Proxy struct {
	options  Options
	settings atomic.Pointer[settings]
}

// settings is one version of what a proxy serves.
type settings struct {
	routes.KubeAPI
	// own are the device's addresses.
	own []netip.Addr
	*upstream
}

// upstream is the way to the API server.
type upstream struct {
	url *url.URL
	// Only what goes through impersonating has the proxy's credentials.
	anonymous     *http.Transport
	impersonating http.RoundTripper
}

// New returns a proxy that refuses all until Apply.
func New(options Options) *Proxy { return &Proxy{options: options} }

// Apply sets how requests are served, open ones included. It is called from one goroutine. With nil, none is.
func (p *Proxy) Apply(api *routes.KubeAPI, own []netip.Addr) error {
	last := p.settings.Load()
	if api == nil {
		p.settings.Store(nil)
		if last != nil {
			last.anonymous.CloseIdleConnections()
		}
		return nil
	}
	next := &settings{KubeAPI: *api, own: own}
	if last != nil {
		next.upstream = last.upstream
	} else {
		var err error
		if next.upstream, err = newUpstream(p.options.Cluster); err != nil {
			return err
		}
	}
	p.settings.Store(next)
	return nil
}

func newUpstream(cluster *rest.Config) (*upstream, error) {
	if cluster == nil {
		return nil, errors.New("the proxy does not know the API server's address")
	}
	// This leaves out any client certificate.
	secure, err := rest.TLSConfigFor(rest.AnonymousClientConfig(cluster))
	if err != nil {
		return nil, err
	}
	// HTTP/1.1 can upgrade, and a client that stops reading holds up no other.
	u := &upstream{anonymous: &http.Transport{
		TLSClientConfig: secure, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: dialTimeout,
		IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: maxIdleConns, DisableCompression: true,
	}}
	if u.url, _, err = rest.DefaultServerUrlFor(cluster); err != nil {
		return nil, err
	}
	token := &rest.Config{BearerToken: cluster.BearerToken, BearerTokenFile: cluster.BearerTokenFile}
	withToken, err := rest.HTTPWrappersForConfig(token, u.anonymous)
	u.impersonating = onlyImpersonating{withToken}
	return u, err
}

// onlyImpersonating is the last check that no request has the proxy's own rights.
type onlyImpersonating struct{ next http.RoundTripper }

func (t onlyImpersonating) RoundTrip(r *http.Request) (*http.Response, error) {
	if !isName(r.Header.Get(userHeader)) {
		return nil, errors.New("the request names no user")
	}
	return t.next.RoundTrip(r)
}

// caller returns who is making a call, with its grants for the device itself: a grant's dst is the proxy's tag, whichever
// address was called.
func (p *Proxy) caller(s *settings, call access.Call) *caller.Caller {
	for _, own := range s.own {
		if own.Is4() == call.From.Addr().Is4() {
			call.To = netip.AddrPortFrom(own, call.To.Port())
		}
	}
	return p.options.Guard.Caller(call)
}
