package httpproxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/tailspan/tailspan/internal/routes"
)

const (
	schemeHTTP  = "http"
	schemeHTTPS = "https"
	hostHeader  = "Host"
)

// exchange is one request on its way through the proxy.
type exchange struct {
	server  *Server
	conn    *conn
	w       http.ResponseWriter
	r       *http.Request
	path    cleanPath
	vouched http.Header
	match   *match
	// filters are the rule's and then the target's.
	filters []*filters
	// upload is set for an HTTP/1 request with a body.
	upload *upload
}

// upload is a request's body that knows whether it has been read to its end.
type upload struct {
	io.ReadCloser
	ended atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	if err != nil {
		u.ended.Store(true)
	}
	return n, err
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{server: s, conn: r.Context().Value(connKey{}).(*conn), w: w, r: r}
	if status := x.route(); status != 0 {
		x.fail(status)
		return
	}
	chosen := x.match.rule
	if x.answeredBy(chosen.filters) {
		return
	}
	i := routes.Pick(len(chosen.targets), func(i int) uint32 { return chosen.targets[i].weight })
	switch {
	case i < 0 || chosen.targets[i].upstream == nil:
		x.fail(http.StatusInternalServerError)
	case x.answeredBy(chosen.targets[i].filters):
	case len(chosen.targets[i].upstream.addresses) == 0:
		x.fail(http.StatusServiceUnavailable)
	default:
		x.forward(chosen.targets[i].upstream)
	}
}

// route finds the request's match, or returns the status with which to refuse it.
func (x *exchange) route() (status int) {
	if x.server.options.Full() {
		return http.StatusServiceUnavailable
	}
	if x.r.Method == http.MethodConnect {
		return http.StatusMethodNotAllowed
	}
	var ok bool
	if x.path, ok = normalize(x.r.URL.EscapedPath()); !ok || x.r.URL.Opaque != "" {
		return http.StatusBadRequest
	}
	host := canonicalHost(x.r.Host)
	l, status := x.listener(host)
	if l == nil {
		return status
	}
	var err error
	if x.vouched, err = x.server.vouched(x.r.Context(), x.conn); err != nil {
		x.server.options.Log.Error(err, "Cannot identify a client", "client", x.conn.client)
		return http.StatusServiceUnavailable
	}
	// Rules can then match on the identity, and never on a forged one.
	dropClaims(x.r.Header)
	maps.Copy(x.r.Header, x.vouched)
	p := probe{Request: x.r, key: x.path.key}
	for index := range l.paths.matches(host, l.oneLabel) {
		if x.match = index.find(&p); x.match != nil {
			return 0
		}
	}
	return http.StatusNotFound
}

func (x *exchange) listener(host string) (*listener, int) {
	p := x.conn.site.port(x.conn.port)
	if !p.admits(x.conn) {
		return nil, http.StatusNotFound
	}
	l := p.listeners.closest(host)
	switch {
	case l == nil:
		return nil, http.StatusNotFound
	case x.conn.funnel && host != p.ownName:
		// Funnel was asked for on the ts.net name, and must not open the route's other hosts.
		return nil, http.StatusMisdirectedRequest
	case !p.secure:
	case l != p.listeners.closest(x.conn.serverName):
		return nil, http.StatusMisdirectedRequest
	case l.tls == nil || l.clientCA != x.conn.clientCA:
		// The handshake was made under terms that no longer hold.
		x.w.Header().Set("Connection", "close")
		return nil, http.StatusMisdirectedRequest
	}
	return l, 0
}

func (x *exchange) forward(to *upstream) {
	r := x.r
	if timeout := x.match.rule.timeout; timeout > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		r = r.WithContext(ctx)
	}
	// After an upgrade to h2c the client would speak to the backend with no routing and no identity.
	if httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "h2c") {
		r.Header.Del("Upgrade")
	}
	// Without this, net/http guesses a type for a response that has none.
	x.w.Header()["Content-Type"] = nil
	proxy := httputil.ReverseProxy{
		Rewrite:    x.rewrite,
		Transport:  to,
		BufferPool: &buffers,
		ErrorLog:   x.server.errorLog,
		ModifyResponse: func(response *http.Response) error {
			x.finish(response.Header, response.StatusCode)
			// To keep the connection, net/http would swallow the rest of the upload before it sent the response.
			if x.upload != nil && !x.upload.ended.Load() && response.StatusCode != http.StatusSwitchingProtocols {
				response.Header.Set("Connection", "close")
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) { x.backendFailed(r, to, err) },
	}
	proxy.ServeHTTP(x.w, r)
}

// rewrite runs after hop-by-hop headers are gone, so a client cannot name the proxy's headers in Connection.
func (x *exchange) rewrite(p *httputil.ProxyRequest) {
	out := p.Out
	maps.Copy(out.Header, x.vouched)
	out.Header["X-Forwarded-Host"] = []string{p.In.Host}
	dropClaims(out.Trailer)
	if out.Body != nil && p.In.ProtoMajor == 1 {
		x.upload = &upload{ReadCloser: out.Body}
		out.Body = x.upload
	}
	// ReverseProxy drops the parameters that it cannot parse, which matters only if they chose the rule.
	if len(x.match.query) == 0 {
		out.URL.RawQuery = p.In.URL.RawQuery
	}
	path := x.path.escaped
	for _, f := range x.filters {
		editHeaders(out.Header, f.Request)
		if host := out.Header.Get(hostHeader); host != "" {
			out.Host = host
			out.Header.Del(hostHeader)
		}
		if f.Rewrite == nil {
			continue
		}
		if f.Rewrite.Host != "" {
			out.Host = f.Rewrite.Host
		}
		if f.Rewrite.Path != "" || f.Rewrite.Prefix != "" {
			path = rewritePath(x.path.escaped, x.match.depth, f.Rewrite)
		}
	}
	setPath(out.URL, path)
	for _, f := range x.filters {
		x.server.mirror(out, f.mirrors)
	}
}

// finish applies the response filters, whoever made the response.
func (x *exchange) finish(h http.Header, status int) {
	for _, f := range x.filters {
		if f.CORS != nil {
			markCORS(h, f.CORS, x.r)
		}
		editHeaders(h, f.Response)
	}
	x.server.options.Observe(x.conn.site.id, status)
}

// statusClientGone is nginx's status for a request that the client gave up. Only metrics see it.
const statusClientGone = 499

func (x *exchange) backendFailed(r *http.Request, to *upstream, err error) {
	switch cause := r.Context().Err(); {
	case errors.Is(cause, context.DeadlineExceeded):
		x.fail(http.StatusGatewayTimeout)
	case cause != nil:
		x.fail(statusClientGone)
	default:
		to.logged.Do(func() {
			x.server.options.Log.Info("A backend failed", "route", x.conn.site.id, "backend", to.name, "error", err)
		})
		x.fail(http.StatusBadGateway)
	}
}

// The gRPC status codes that the proxy gives.
const (
	grpcDeadlineExceeded = 4
	grpcUnimplemented    = 12
	grpcUnavailable      = 14
)

func (x *exchange) fail(status int) {
	h := x.w.Header()
	x.finish(h, status)
	if x.r.ProtoMajor != 2 || !strings.HasPrefix(x.r.Header.Get("Content-Type"), "application/grpc") {
		http.Error(x.w, http.StatusText(status), status)
		return
	}
	code := grpcUnavailable
	switch status {
	case http.StatusNotFound:
		code = grpcUnimplemented
	case http.StatusGatewayTimeout:
		code = grpcDeadlineExceeded
	}
	h.Set("Content-Type", "application/grpc")
	h.Set("Grpc-Status", strconv.Itoa(code))
	h.Set("Grpc-Message", http.StatusText(status))
	x.w.WriteHeader(http.StatusOK)
}

const bufferBytes = 32 << 10

type bufferPool struct{ pool sync.Pool }

var buffers = bufferPool{sync.Pool{New: func() any { return new([bufferBytes]byte) }}}

func (b *bufferPool) Get() []byte    { return b.pool.Get().(*[bufferBytes]byte)[:] }
func (b *bufferPool) Put(buf []byte) { b.pool.Put((*[bufferBytes]byte)(buf)) }
