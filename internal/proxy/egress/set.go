package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/tailspan/tailspan/internal/proxy/accesslog"
	"github.com/tailspan/tailspan/internal/proxy/flow"
	"github.com/tailspan/tailspan/internal/proxy/handshake"
	"github.com/tailspan/tailspan/internal/proxy/stream"
)

const (
	// anySet is the target of every route with a set.
	anySet = ""
	// requestTimeout is how long a client has to say where it wants to go.
	requestTimeout = 10 * time.Second
	// After a refusal the proxy reads on, within these limits, since to close on unread data would reset the answer away.
	lingerTime  = time.Second
	lingerBytes = 256 << 10
)

// attend serves a client of a set until it is refused or its connection ends, and logs it.
func (p *Plane) attend(to *forward, client net.Conn) {
	e := accesslog.Entry{
		Time: time.Now(), Object: to.id, Direction: accesslog.Egress, Decision: accesslog.Allowed,
		Caller: accesslog.Caller{Address: stream.AddrPort(client.RemoteAddr())},
	}
	to.route.Attend(client, func(visit flow.Visit) {
		// These fail only for a connection that has ended, and so does the next read.
		_ = client.SetDeadline(time.Now().Add(requestTimeout))
		request, err := handshake.Read(client)
		_ = client.SetDeadline(time.Time{})
		refusal, refused := errors.AsType[*handshake.Refusal](err)
		if err != nil && !refused {
			return
		}
		e.Protocol, e.Method, e.Path = string(request.Protocol), request.Method, request.Path
		if refused {
			e.Decision = accesslog.Refused
		} else {
			refusal = p.oblige(to, visit, request, client, &e)
		}
		if refusal != nil {
			e.Reason = refusal.Why
			refuse(client, request, refusal)
		}
		e.BytesIn, e.BytesOut = stream.Of(client).Bytes()
		p.env.Guard.Log.Write(&e)
	})
}

// oblige connects a client to where it asks, and returns when that has ended, or why it cannot.
func (p *Plane) oblige(to *forward, visit flow.Visit, r *handshake.Request, client net.Conn, e *accesslog.Entry) *handshake.Refusal {
	e.Destination = net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port)))
	if r.Protocol == handshake.HTTP {
		e.Host = e.Destination
	}
	var (
		made *call
		err  error
	)
	backend := visit.Dial(func(ctx context.Context) (conn net.Conn, _ error) {
		conn, made, err = p.monitor.dial(ctx, asking{host: r.Host, port: r.Port, chosen: true}, to.permits)
		return conn, err
	})
	// Clients choose the destinations, so only the tailnet's policy is a fault of the set's. Listed ports bound the records.
	if set := to.permits.rules.Load().Set; set != nil && len(set.Ports) > 0 && (err == nil || errors.Is(err, flow.ErrDenied)) {
		to.route.Dialled(flow.Destination{Target: "a destination of the set", Port: r.Port}, err)
	}
	if err != nil {
		refusal := refusalOf(e.Destination, err)
		e.Failed = refusal.Cause != handshake.Forbidden
		if !e.Failed {
			e.Decision = accesslog.Refused
		}
		return refusal
	}
	e.Backend = made.to.String()
	near, far, err := r.Accept(client, backend)
	if err != nil {
		stream.Of(backend).Reset()
		return nil
	}
	visit.Join(near, far)
	if made.revoked.Load() {
		e.Decision = accesslog.Revoked
	}
	return nil
}

func refuse(client net.Conn, r *handshake.Request, why *handshake.Refusal) {
	_ = client.SetDeadline(time.Now().Add(lingerTime))
	if r.Refuse(client, why) == nil && stream.Of(client).CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, client, lingerBytes)
	}
}

// refusals are the causes of the errors that say why.
var refusals = map[error]handshake.Cause{
	errPortUnlisted: handshake.Forbidden, errUnlisted: handshake.Forbidden, errCluster: handshake.Forbidden, errOverLimit: handshake.Forbidden,
	errNoSuchName: handshake.NoName, errNoNameserver: handshake.NoName,
	errNotOnTailnet: handshake.NoRoute, errNoExit: handshake.NoRoute,
}

func refusalOf(destination string, err error) *handshake.Refusal {
	switch cause, known := refusals[err]; {
	case known:
		return cause.Because("%s: %v", destination, err)
	case errors.Is(err, flow.ErrDenied):
		return handshake.Forbidden.Because("%s: the tailnet's policy does not let the proxy reach it", destination)
	case errors.Is(err, context.DeadlineExceeded):
		return handshake.NoAnswer.Because("%s: it does not answer; check that it is up, and that the tailnet's policy allows it", destination)
	}
	return handshake.Refused.Because("%s: it refuses the connection", destination)
}
