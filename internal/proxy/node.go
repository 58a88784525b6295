package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"tailscale.com/client/local"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tsnet"
	"tailscale.com/types/views"

	"github.com/tailspan/tailspan/internal/proxy/egress"
	"github.com/tailspan/tailspan/internal/proxy/private"
	"github.com/tailspan/tailspan/internal/routes"
)

// errNewKey ends the process: tsnet takes a key only at start.
var errNewKey = errors.New("restarting to log in with a new auth key")

// lastMapTimeout is how long closing waits for the device to take in a network map. After that, the end of the process closes it.
const lastMapTimeout = 5 * time.Second

// node is the proxy's device on the tailnet.
type node struct {
	server *tsnet.Server
	local  *local.Client
	// applied are the settings that are in effect.
	applied *routes.Device
	// status is the last that was read, and current is cleared when the device has news.
	status  *ipnstate.Status
	current atomic.Bool
	// refused is set once the control server has turned the device away, as opposed to not answering.
	refused atomic.Bool
	running atomic.Bool
	// failure is why the last attempt to log in failed.
	failure    atomic.Pointer[string]
	rejections egress.Rejections
	// stopListening ends the one request to the local API that never ends, and that closing would wait 5 s for.
	stopListening context.CancelFunc
}

func startNode(ctx context.Context, c Config, device routes.Device, state ipn.StateStore, changed func()) (*node, error) {
	n := &node{server: &tsnet.Server{
		Dir: c.Dir, Store: state, Hostname: device.Hostname, AuthKey: device.AuthKey, Port: c.WireGuardPort,
		ControlURL: cmp.Or(device.ControlURL, ipn.DefaultControlURL),
		// tsnet's messages for users are about logging in with a browser, by a URL that is itself a credential.
		UserLogf: func(string, ...any) {},
	}}
	pacer, debug := newRedial(), c.Log.V(2)
	n.server.Logf = func(format string, args ...any) {
		pacer.observe(format, args)
		// Other failures to log in, such as an unreachable control server, show only in tailscale's log.
		if format == "Received error: %v" && !n.running.Load() {
			n.loginFailed(c, fmt.Sprint(args...), changed)
		}
		if debug.Enabled() {
			debug.Info(routes.Redact(fmt.Sprintf(format, args...)))
		}
	}
	n.hookDevice(ctx, c)
	var err error
	if n.local, err = n.server.LocalClient(); err != nil {
		return nil, fmt.Errorf("starting the tailnet device: %w", err)
	}
	go pacer.run(ctx, n.server.Sys())
	listening, stop := context.WithCancel(ctx)
	n.stopListening = stop
	go func() {
		for listening.Err() == nil {
			if err := n.listen(listening, c, changed); listening.Err() == nil {
				c.Log.V(1).Info("Listening to the device again", "cause", err)
				time.Sleep(retryInterval)
			}
		}
	}()
	return n, nil
}

// listen passes on the news that the device's login, name, addresses or rights have changed.
func (n *node) listen(ctx context.Context, c Config, changed func()) error {
	bus, err := n.local.WatchIPNBus(ctx, ipn.NotifyInitialState|ipn.NotifyInitialHealthState|ipn.NotifyNoNetMap)
	if err != nil {
		return err
	}
	defer func() { _ = bus.Close() }()
	wasRunning := false
	for {
		news, err := bus.Next()
		if err != nil {
			return err
		}
		if news.State != nil {
			c.Log.Info("The device's state has changed", "state", news.State.String())
			n.running.Store(*news.State == ipn.Running)
			wasRunning = wasRunning || *news.State == ipn.Running
			if *news.State == ipn.Running || (wasRunning && *news.State == ipn.NeedsLogin) {
				n.refused.Store(*news.State != ipn.Running)
				n.failure.Store(nil)
			}
		}
		if news.BrowseToURL != nil || (news.ErrMessage != nil && !wasRunning) {
			n.refused.Store(true)
		}
		if news.Health != nil {
			for code, warning := range news.Health.Warnings {
				c.Log.V(1).Info("The device reports a problem", "code", code, "text", warning.Text)
			}
		}
		if news.State != nil || news.SelfChange != nil || news.BrowseToURL != nil || news.ErrMessage != nil {
			n.current.Store(false)
			changed()
		}
	}
}

func (n *node) loginFailed(c Config, cause string, changed func()) {
	cause = routes.CleanLoginError(cause)
	if last := n.failure.Swap(&cause); last == nil || *last != cause {
		c.Log.Info("The device cannot log in", "cause", cause)
		changed()
	}
}

// loginError returns why the device is not logged in, or "" if no attempt has failed.
func (n *node) loginError() string {
	if cause := n.failure.Load(); cause != nil {
		return *cause
	}
	return ""
}

// firstAddress returns the first address of the peer that has the given one.
func (n *node) firstAddress(ctx context.Context, address netip.Addr) (netip.Addr, error) {
	who, err := n.local.WhoIs(ctx, address.String())
	if err != nil {
		return address, err
	}
	return who.Node.Addresses[0].Addr(), nil
}

// sync applies the device's settings. It returns the device as the tailnet sees it, or nil if it is not logged in.
func (n *node) sync(ctx context.Context, device routes.Device) (*ipnstate.PeerStatus, error) {
	status, err := n.readStatus(ctx)
	if err != nil {
		return nil, err
	}
	if status.BackendState != ipn.Running.String() || status.Self == nil || len(status.Self.TailscaleIPs) == 0 {
		if device.AuthKey != "" && device.AuthKey != n.server.AuthKey {
			return nil, errNewKey
		}
		return nil, nil
	}
	if n.applied == nil || n.applied.Hostname != device.Hostname || n.applied.AcceptRoutes != device.AcceptRoutes {
		_, err := n.local.EditPrefs(ctx, &ipn.MaskedPrefs{
			Prefs:       ipn.Prefs{Hostname: device.Hostname, RouteAll: device.AcceptRoutes},
			HostnameSet: true, RouteAllSet: true,
		})
		if err != nil {
			return nil, err
		}
		n.applied = &device
		n.current.Store(false)
	}
	n.server.Sys().MagicSock.Get().SetStaticEndpoints(views.SliceOf(device.StaticEndpoints))
	return status.Self, nil
}

// readStatus asks the device only after it has had news, so that a new table need not wait for that.
func (n *node) readStatus(ctx context.Context) (_ *ipnstate.Status, err error) {
	if !n.current.Swap(true) || n.status == nil || n.status.BackendState != ipn.Running.String() {
		n.status, err = n.local.StatusWithoutPeers(ctx)
	}
	return n.status, err
}

func (n *node) close() {
	n.stopListening()
	// tsnet closes its engine under a network map that it is still taking in, and panics if that map is its first.
	if control, err := private.ControlOf(n.server); err == nil {
		control.Client.Shutdown()
		ctx, cancel := context.WithTimeout(context.Background(), lastMapTimeout)
		defer cancel()
		if control.News.ShutdownAndWait(ctx) != nil {
			return
		}
	}
	_ = n.server.Close()
}
