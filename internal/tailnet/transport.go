package tailnet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"tailscale.com/tstime"
)

const (
	callTimeout      = 15 * time.Second
	maxAttempts      = 3
	retryDelay       = 100 * time.Millisecond
	maxResponseBytes = 64 << 20
	maxRetryAfter    = time.Hour
)

var (
	keyPattern  = regexp.MustCompile(`\b(ts|hs)key-[\w-]+`)
	deviceOrKey = regexp.MustCompile(`/(device|keys)/[^/]+$`)
)

// transport adds to the API library what it lacks: pacing, tokens, retries and typed errors.
type transport struct {
	gate   *gate
	tokens *tokenSource
}

// RoundTrip returns a response only for success. Any other outcome is an *Error.
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	refreshed := false
	for attempt := 1; ; attempt++ {
		token, err := t.tokens.get(req.Context())
		if err != nil {
			return nil, err
		}
		try := req.Clone(req.Context())
		try.Header.Set("Authorization", "Bearer "+token)
		if req.GetBody != nil {
			if try.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
		resp, err := send(t.gate, try, token)
		switch {
		case err == nil || attempt == maxAttempts:
			return resp, err
		case Is(err, Unauthorized) && !refreshed:
			t.tokens.drop(token)
			refreshed = true
		case Is(err, Unavailable) && repeatable(req):
			if !tstime.Sleep(req.Context(), retryDelay<<(attempt-1)) {
				return nil, err
			}
		default:
			return nil, err
		}
	}
}

// repeatable is false for the call that makes something new each time, and for the one whose body may be out of date by then.
func repeatable(req *http.Request) bool {
	return req.Method != http.MethodPost || !strings.HasSuffix(req.URL.Path, "/keys") && !strings.HasSuffix(req.URL.Path, dnsConfigurationPath)
}

// send makes one call through the gate. secret is kept out of any error.
func send(g *gate, req *http.Request, secret string) (*http.Response, error) {
	if err := g.enter(req.Context()); err != nil {
		return nil, err
	}
	defer g.leave()
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, networkError(req, err)
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxResponseBytes))
	if err != nil {
		return nil, networkError(req, err)
	}
	if resp.StatusCode/100 == 2 {
		buffered := *resp
		buffered.Body = io.NopCloser(bytes.NewReader(body))
		return &buffered, nil
	}
	failure := statusError(resp, body, secret)
	if failure.RetryAfter > 0 {
		g.closeFor(failure.RetryAfter)
	}
	return nil, failure
}

// networkError leaves out source ports, which would make every retry a new message to write to the status.
func networkError(req *http.Request, err error) *Error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	message := err.Error()
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		message = "the name does not resolve"
		if dns.IsTimeout {
			message = "the name look-up timed out"
		}
	} else if errors.Is(err, context.DeadlineExceeded) {
		message = "no answer in time"
	}
	return &Error{Kind: Unavailable, Message: req.URL.Host + ": " + message}
}

func statusError(resp *http.Response, body []byte, secret string) *Error {
	var parsed struct {
		Message     string `json:"message"`
		Description string `json:"error_description"`
	}
	// Proxies answer in HTML, which is of no use in a condition.
	_ = json.Unmarshal(body, &parsed)
	message := cmp.Or(parsed.Message, parsed.Description, http.StatusText(resp.StatusCode))
	if secret != "" {
		message = strings.ReplaceAll(message, secret, "[redacted]")
	}
	e := &Error{Kind: Rejected, Message: fmt.Sprintf("%s (HTTP %d)", keyPattern.ReplaceAllString(message, "[redacted]"), resp.StatusCode)}
	e.fromAPI = json.Valid(body)
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized:
		e.Kind = Unauthorized
	// Only the body says that a tag is at fault. Headscale answers 403 for one, and Tailscale 400.
	case (status == http.StatusForbidden || status == http.StatusBadRequest) && strings.Contains(message, "tag:"):
		e.Kind = TagRefused
	case status == http.StatusForbidden:
		e.Kind = Forbidden
	// A proxy in front of a server that is down may say 404 too, which must not pass for a removed device or key.
	case status == http.StatusNotFound && !e.fromAPI && deviceOrKey.MatchString(resp.Request.URL.Path):
		e.Kind = Unavailable
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, status == http.StatusNotImplemented:
		e.Kind = NotFound
	case status == http.StatusTooManyRequests:
		e.Kind, e.RetryAfter = Throttled, cmp.Or(retryAfter(resp), time.Second)
	case status >= 500:
		e.Kind, e.RetryAfter = Unavailable, retryAfter(resp)
	}
	return e
}

func retryAfter(resp *http.Response) time.Duration {
	value := resp.Header.Get("Retry-After")
	var wait time.Duration
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(value); err == nil {
		wait = time.Until(at)
	}
	return min(max(wait, 0), maxRetryAfter)
}
