package ingress

import (
	"context"
	"sync/atomic"
	"time"

	"tailscale.com/tstime"

	"github.com/tailspan/tailspan/internal/proxy/plane"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	// A withdrawn replica serves until no new connection has come for peersMoved.
	peersMoved = 3 * time.Second
	// Before shared addresses move, connections have finishTime to end while new ones are still taken, and then
	// lastCall while none is.
	finishTime = 5 * time.Second
	lastCall   = 500 * time.Millisecond
	// synRepeat is how soon a client repeats a SYN that got no answer.
	synRepeat = time.Second
)

// leaving is how far a replica has come in stopping.
type leaving struct {
	withdrawn atomic.Bool
	// paused, once set, keeps new connections waiting until it is closed.
	paused atomic.Pointer[chan struct{}]
}

func (l *leaving) awaitResume(closed <-chan struct{}) {
	if paused := l.paused.Load(); paused != nil {
		select {
		case <-*paused:
		case <-closed:
		}
	}
}

// Withdraw implements plane.Plane. Shared ranges and Services go to another replica. A range of the replica's own
// stays, but its nameserver stops giving out addresses in it.
func (p *Plane) Withdraw() func(context.Context) {
	p.web.server.Drain()
	switch view, hasRanges := p.view, len(p.advertised.ranges) > 0; {
	case len(p.handlers) == 0 || (!hasRanges && len(p.advertised.services) == 0):
		p.leaving.withdrawn.Store(true)
		return func(context.Context) {}
	case p.perReplica():
		p.leaving.withdrawn.Store(true)
		return func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, routes.FailoverTime)
			defer cancel()
			tstime.Sleep(ctx, routes.ZoneTTL)
			p.env.Flows.AwaitQuiet(ctx, peersMoved)
		}
	default:
		return func(ctx context.Context) { p.leaving.handOver(ctx, p.env, view, hasRanges) }
	}
}

// handOver has the tailnet move the device's ranges or Services, and serves until the clients have followed.
//
// It resets the open connections first. Afterwards their clients would drop this replica's packets, and one that is
// only reading would wait for ever.
func (l *leaving) handOver(ctx context.Context, env plane.Env, view plane.View, hasRanges bool) {
	deadline, _ := ctx.Deadline()
	drain(ctx, env, min(finishTime, time.Until(deadline)/4))
	resume := make(chan struct{})
	l.paused.Store(&resume)
	drain(ctx, env, lastCall)
	env.Streams.ResetAll()
	l.withdrawn.Store(true)
	env.Refresh()
	// A withdrawn range would leave the device's own packet filter at once. One that is offline still forwards.
	if hasRanges {
		if err := env.Local.DisconnectControl(ctx); err != nil {
			env.Log.Error(err, "Could not go offline, so the ranges move only when the proxy has stopped")
		}
	}
	// Where the move is quick, no connection opens here just before it.
	tstime.Sleep(ctx, synRepeat)
	close(resume)
	// A replica that is being scaled away is not counted in the table any more.
	if view.Table.Replicated || view.Device.Replica > 0 {
		// Silence proves nothing yet: a client that connects seldom may still be sent here.
		tstime.Sleep(ctx, routes.FailoverTime-synRepeat-peersMoved)
	} else {
		// Only another cluster could take over, and the restart waits meanwhile.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, routes.FailoverTime)
		defer cancel()
	}
	env.Flows.AwaitQuiet(ctx, peersMoved)
	// Peers now send the remaining connections' packets to another replica, so waiting for them would be of no use.
	env.Flows.Keep(&routes.Table{})
}

func drain(ctx context.Context, env plane.Env, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	env.Flows.Drain(ctx)
}
