package httpproxy

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tailspan/tailspan/internal/proxy/endpoints"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	// The wait between attempts doubles until it is maxBackoffDoublings times doubled.
	maxBackoffDoublings = 3
	// A discarded response is read this far, and for this long, so that its connection can be used again.
	maxDiscardBytes = 16 << 10
	discardPatience = time.Second
)

var errAttemptTimedOut = errors.New("the backend did not answer in time")

// retrier sends a request to an upstream until it gets an answer that its rule accepts.
type retrier struct {
	*routes.Retry
	x  *exchange
	to *upstream
}

// RoundTrip returns what came of the last attempt.
func (t retrier) RoundTrip(r *http.Request) (*http.Response, error) {
	var body *replay
	if r.Body != nil {
		body = newReplay(r)
	}
	// Each attempt starts at the next endpoint, whatever other requests do meanwhile.
	for turn := t.to.next.Add(1); ; turn++ {
		a := t.try(r, body, turn)
		if t.x.retries == t.Attempts || r.Context().Err() != nil || !t.wantsAnother(r, a) || (body != nil && !body.rewind()) {
			return a.response, a.err
		}
		go a.discard()
		select {
		case <-r.Context().Done():
			return nil, r.Context().Err()
		case <-time.After(backoff(t.Backoff, t.x.retries)):
		}
		t.to = t.x.upstreamNow()
		if t.to == nil {
			return nil, endpoints.ErrNone
		}
		t.x.retries++
	}
}

// upstreamNow returns the request's upstream as the present table has it, or nil if its rules no longer lead there.
func (x *exchange) upstreamNow() *upstream {
	p, host := x.conn.site.port(x.conn.port), canonicalHost(x.r.Host)
	if p == nil || p.listeners.closest(host) == nil {
		return nil
	}
	found := p.listeners.closest(host).find(host, &probe{Request: x.r, key: normal.key(x.path)})
	if found == nil || found.rule.set != x.match.rule.set {
		return nil
	}
	for _, t := range found.rule.targets {
		if t.upstream != nil && t.upstream.name == x.backend {
			return t.upstream
		}
	}
	return nil
}

// attempt is one sending of a request. It ends with the request at the latest.
type attempt struct {
	response *http.Response
	err      error
	cancel   context.CancelFunc
	// connected is set if the backend may have seen the request.
	connected atomic.Bool
}

func (t retrier) try(r *http.Request, body *replay, turn uint32) *attempt {
	a := &attempt{}
	ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { a.connected.Store(true) }})
	if timeout := t.x.match.rule.timeout; timeout > 0 {
		ctx, a.cancel = context.WithTimeout(ctx, timeout)
	} else {
		ctx, a.cancel = context.WithCancel(ctx)
	}
	r = r.WithContext(ctx)
	if body != nil {
		r.Body, r.Trailer = body.open()
	}
	a.response, a.err = t.to.send(r, t.x.conn.client.Addr(), turn)
	if a.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		a.err = errAttemptTimedOut
	}
	return a
}

// wantsAnother is false for a request that got no answer and may have had an effect, unless it is safe to repeat.
func (t retrier) wantsAnother(r *http.Request, a *attempt) bool {
	if a.err == nil {
		return slices.Contains(t.Codes, a.response.StatusCode)
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return !a.connected.Load() || r.Header.Get("Idempotency-Key") != ""
}

func (a *attempt) discard() {
	if a.err != nil {
		a.cancel()
		return
	}
	defer time.AfterFunc(discardPatience, a.cancel).Stop()
	_, _ = io.CopyN(io.Discard, a.response.Body, maxDiscardBytes)
	a.cancel()
	_ = a.response.Body.Close()
}

// backoff is never less than least. It is spread, so that the requests that failed together do not come back together.
func backoff(least time.Duration, retries int) time.Duration {
	wait := least << min(retries, maxBackoffDoublings)
	return wait + rand.N(wait/4+1)
}
