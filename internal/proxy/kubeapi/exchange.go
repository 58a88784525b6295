package kubeapi

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tailspan/tailspan/internal/cast"
	"github.com/tailspan/tailspan/internal/proxy/access"
	"github.com/tailspan/tailspan/internal/proxy/accesslog"
	"github.com/tailspan/tailspan/internal/proxy/caller"
	"github.com/tailspan/tailspan/internal/proxy/flow"
	"github.com/tailspan/tailspan/internal/proxy/recording"
	"github.com/tailspan/tailspan/internal/proxy/stream"
)

// statusClientGone is nginx's status for a request that the client gave up. Only the log and metrics see it.
const statusClientGone = 499

// Client is the HTTP/1.1 connection on which a request came.
type Client struct {
	Call   access.Call
	Socket *stream.Conn
	Flows  *flow.Route
}

// exchange is one request on its way through the proxy.
type exchange struct {
	Client
	proxy    *Proxy
	settings *settings
	w        http.ResponseWriter
	r        *http.Request
	start    time.Time

	query url.Values
	attributes
	// upgrade is the protocol that the client asks to switch to, if any.
	upgrade  string
	who      *caller.Caller
	identity identity
	as       actAs
	// recorded is set for a session that is to be recorded.
	recorded *recording.Session
	// recordingID is set once the recording is sure to be kept.
	recordingID cast.ID

	cancel context.CancelFunc
	// revokedBy is the rule that ended the request.
	revokedBy atomic.Pointer[string]

	status            int
	auditID           string
	bytesIn, bytesOut atomic.Int64
}

// Serve answers a request, and returns the status that it gave.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, client Client) (status int) {
	x := &exchange{Client: client, proxy: p, settings: p.settings.Load(), w: w, r: r, start: time.Now(), upgrade: upgradeOf(r.Header)}
	f := x.serve()
	switch {
	case f == nil:
	case f.rule == "" && (r.Context().Err() != nil || x.revokedBy.Load() != nil):
		x.status = statusClientGone
		x.Socket.Reset()
	default:
		x.status = f.code
		x.bytesOut.Store(int64(f.write(w)))
	}
	x.log(f)
	return x.status
}

func (x *exchange) serve() *failure {
	if f := x.admit(); f != nil {
		return f
	}
	weight := int64(bufferBytes)
	if x.mustRecord() {
		weight = x.identity.recording.SessionBytes()
	} else if x.readsObjects() {
		weight = batchBytes
	}
	// Each device is an owner of its own, so when memory is short the one that holds most gives way.
	leave := x.Flows.Request(x.Socket, "Device/"+x.who.Device+"/", weight, x.Socket.Reset)
	if leave == nil {
		x.w.Header().Set("Retry-After", "1")
		return fail(http.StatusServiceUnavailable, "the proxy is short of memory")
	}
	defer leave()
	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	x.cancel = cancel
	if f := x.prepare(ctx); f != nil {
		return f
	}
	if x.recorded != nil || x.identity.events {
		// A store or a recorder can take long enough for a grant to be withdrawn. The request is then never sent.
		x.review()
	}
	defer x.proxy.options.Guard.Watch(x.review)()
	return x.forward(ctx)
}

// admit makes the checks that need no other server.
func (x *exchange) admit() (f *failure) {
	var queryErr error
	x.query, queryErr = url.ParseQuery(x.r.URL.RawQuery)
	x.attributes = attributesOf(x.r.Method, x.r.URL.Path, x.query)
	if x.settings == nil {
		return fail(http.StatusServiceUnavailable, "the proxy has stopped serving the API")
	}
	x.who = x.proxy.caller(x.settings, x.Call)
	x.identity, f = x.proxy.judge(x.settings, x.Call, x.who)
	if f != nil {
		return f
	}
	if x.r.Method == http.MethodConnect || !strings.HasPrefix(x.r.URL.Path, "/") {
		return fail(http.StatusBadRequest, "the request has no path")
	}
	if x.settings.Impersonate {
		if crossOrigin(x.r) {
			return forbid(ruleOrigin, "a page from another origin may not use this device's identity")
		}
		x.as, f = parseActAs(x.r.Header)
		if f != nil {
			return f
		}
	}
	return x.checkRecordable(queryErr)
}

// judge says who a caller is now, or why it may make no request.
func (p *Proxy) judge(s *settings, call access.Call, who *caller.Caller) (identity, *failure) {
	id, refusal := identify(who, &s.KubeAPI)
	if refusal == nil && !p.options.Guard.Reaches(call) {
		refusal = forbid(ruleTailnet, "the tailnet's policy no longer lets %s reach the proxy", who)
	}
	return id, refusal
}

// prepare does what must come before the request, and needs another server.
func (x *exchange) prepare(ctx context.Context) *failure {
	if x.as.user != "" {
		if f := x.checkActAs(ctx); f != nil {
			return f
		}
	}
	if f := x.sendEvent(ctx); f != nil {
		return f
	}
	return x.startRecording(ctx)
}

// review ends a request that the caller could not make now with the same rights. Any goroutine may call it.
func (x *exchange) review() {
	now := x.proxy.settings.Load()
	if now == nil || now.Impersonate != x.settings.Impersonate {
		x.revoke(ruleMode)
		return
	}
	switch id, refusal := x.proxy.judge(now, x.Call, x.proxy.caller(now, x.Call)); {
	case refusal != nil:
		x.revoke(refusal.rule)
	case !id.keeps(&x.identity):
		x.revoke(ruleGrant)
	case x.mayRunCommand() && !x.recorded.Meets(id.recording):
		x.revoke(ruleRecording)
	}
}

func (x *exchange) revoke(rule string) {
	x.revokedBy.CompareAndSwap(nil, &rule)
	x.Socket.Reset()
	x.cancel()
}

func (x *exchange) log(f *failure) {
	log, decision, rule := x.proxy.options.Guard.Log, accesslog.Allowed, ""
	if revokedBy := x.revokedBy.Load(); revokedBy != nil {
		decision, rule = accesslog.Revoked, *revokedBy
	} else if f != nil && f.rule != "" {
		decision, rule = accesslog.Refused, f.rule
	} else if !log.All() {
		return
	}
	e := x.Call.Entry(x.who, x.start)
	e.Protocol, e.Method, e.Host, e.Path = x.r.Proto, x.r.Method, x.r.Host, x.r.URL.EscapedPath()
	e.Decision, e.Policy, e.Status, e.BytesIn, e.BytesOut = decision, rule, x.status, x.bytesIn.Load(), x.bytesOut.Load()
	e.Kubernetes = &accesslog.Kubernetes{
		User: x.identity.user, Groups: x.identity.groups, As: x.r.Header.Get(userHeader), AuditID: x.auditID,
		Verb: x.verb, APIGroup: x.group, Resource: x.resource, Subresource: x.subresource, Namespace: x.namespace, Name: x.name,
	}
	if x.recorded != nil {
		e.Kubernetes.Recording, e.Kubernetes.RecordingFailed = string(x.recordingID), !x.recorded.Complete()
	}
	log.Write(&e)
}
