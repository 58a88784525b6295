package kubeapi

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/tailspan/tailspan/internal/proxy/accesslog"
)

const (
	bufferBytes = 32 << 10
	// batchBytes is how much of an object or a list is gathered for one write. The API server sends those in small pieces.
	batchBytes = 256 << 10
)

var (
	buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}
	batches = sync.Pool{New: func() any { return new([batchBytes]byte) }}
)

// forward returns a failure only while nothing has been answered.
func (x *exchange) forward(ctx context.Context) *failure {
	response, err := x.send(ctx)
	if x.recorded != nil {
		// Only a refusal proves that no command ran. Over WebSocket one starts before the answer arrives.
		if err == nil && response.StatusCode >= http.StatusMultipleChoices && response.StatusCode < http.StatusInternalServerError {
			x.recorded.Discard()
		} else {
			x.recordingID = x.recorded.ID
			x.recorded.Begin(x.review)
			defer x.recorded.Close()
		}
	}
	if err != nil {
		return fail(http.StatusBadGateway, "the API server does not answer: %v", err)
	}
	defer func() { _ = response.Body.Close() }()
	x.auditID = response.Header.Get("Audit-Id")
	if response.StatusCode == http.StatusSwitchingProtocols {
		return x.switchProtocols(ctx, response)
	}
	x.status = response.StatusCode
	// Without this, net/http guesses a type for a response that has none.
	x.w.Header()["Content-Type"] = nil
	copyEndToEnd(x.w.Header(), response.Header)
	if x.settings.Impersonate && (x.subresource == proxied || x.verb == proxied) {
		// A Pod's page would otherwise share the proxy's origin, and its scripts the reader's identity.
		x.w.Header().Add("Content-Security-Policy", "sandbox")
	}
	x.w.WriteHeader(x.status)
	if x.copyBody(response) != nil {
		// A client must not take part of a response for the whole.
		_ = http.NewResponseController(x.w).Flush()
		x.Socket.ResetAfterSending()
	}
	return nil
}

func (x *exchange) send(ctx context.Context) (*http.Response, error) {
	in, server := x.r, x.settings.url
	out := http.Request{
		Method: in.Method, Header: x.headers(), ContentLength: in.ContentLength,
		URL: &url.URL{Scheme: server.Scheme, Host: server.Host, Path: in.URL.Path, RawPath: in.URL.RawPath, RawQuery: in.URL.RawQuery},
	}
	if in.ContentLength != 0 {
		out.Body = accesslog.Counted(in.Body, &x.bytesIn)
	}
	if x.settings.Impersonate {
		return x.settings.impersonating.RoundTrip(out.WithContext(ctx))
	}
	return x.settings.anonymous.RoundTrip(out.WithContext(ctx))
}

func (x *exchange) copyBody(response *http.Response) error {
	// Anything else may be a stream, whose pieces must not wait.
	if x.readsObjects() && (response.ContentLength < 0 || response.ContentLength > bufferBytes) {
		batch := batches.Get().(*[batchBytes]byte)
		defer batches.Put(batch)
		return x.copyBatches(response.Body, batch[:])
	}
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	if response.ContentLength >= 0 && x.subresource != proxied {
		return x.copyBatches(response.Body, buffer[:])
	}
	for flusher := http.NewResponseController(x.w); ; {
		if err := flusher.Flush(); err != nil {
			return err
		}
		if ended, err := x.pass(response.Body, buffer[:], 1); ended {
			return err
		}
	}
}

func (x *exchange) copyBatches(body io.Reader, batch []byte) error {
	for {
		if ended, err := x.pass(body, batch, len(batch)); ended {
			return err
		}
	}
}

// pass writes the next bytes of a body to the client, once there are enough or the body has ended.
func (x *exchange) pass(body io.Reader, buffer []byte, enough int) (ended bool, err error) {
	held := 0
	for held < enough && err == nil {
		var n int
		n, err = body.Read(buffer[held:])
		held += n
	}
	if held > 0 {
		n, err := x.w.Write(buffer[:held])
		x.bytesOut.Add(int64(n))
		if err != nil {
			return true, err
		}
	}
	if err == io.EOF {
		return true, nil
	}
	return err != nil, err
}
