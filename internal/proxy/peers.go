package proxy

import (
	"context"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/tailscale/wireguard-go/device"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"

	"github.com/tailspan/tailspan/internal/proxy/private"
	"github.com/tailspan/tailspan/internal/routes"
)

// A peer that hears of a restart tries one handshake, which goes to the old Pod, and the next 5 s later.
// So a proxy that stops notes who it was talking to, and its successor calls them.
const (
	// peersKey holds a list of notedPeer in the state Secret.
	peersKey = "tailspan_peers"
	maxPeers = 256
	// recently is how long ago a peer may have been sent its last packet.
	recently = time.Minute
	// Each attempt at a call waits twice as long as the last. After the longest, the peer tries again by itself.
	shortestAttempt = 125 * time.Millisecond
	longestAttempt  = 4 * time.Second
	// oldPathAttempt is the longest while the peer may still be on the old path.
	oldPathAttempt = time.Second
)

type notedPeer struct {
	Key     key.NodePublic `json:"key"`
	Address netip.Addr     `json:"address"`
}

func (n *node) notePeers(ctx context.Context, state *stateSecret) error {
	status, err := n.local.Status(ctx)
	if err != nil {
		return err
	}
	var noted []notedPeer
	latestFirst := func(a, b *ipnstate.PeerStatus) int { return b.LastWrite.Compare(a.LastWrite) }
	for _, peer := range slices.SortedFunc(maps.Values(status.Peer), latestFirst) {
		if time.Since(peer.LastWrite) < recently && len(peer.TailscaleIPs) > 0 && len(noted) < maxPeers {
			noted = append(noted, notedPeer{peer.PublicKey, peer.TailscaleIPs[0]})
		}
	}
	if len(noted) == 0 {
		return nil
	}
	encoded, err := json.Marshal(noted)
	if err != nil {
		return err
	}
	return state.patch(ctx, map[string][]byte{peersKey: encoded})
}

// callPeers starts a session with each noted peer, and forgets them.
func (n *node) callPeers(ctx context.Context) error {
	stored, _ := n.server.Store.ReadState(peersKey)
	if stored == nil {
		return nil
	}
	// Those that a damaged list lacks come back by themselves.
	var noted []notedPeer
	_ = json.Unmarshal(stored, &noted)
	wireGuard, err := private.WireGuard(n.server.Sys().Engine.Get())
	if err != nil {
		return err
	}
	for _, peer := range noted[:min(len(noted), maxPeers)] {
		go n.call(context.WithoutCancel(ctx), wireGuard, peer)
	}
	return n.server.Store.WriteState(peersKey, nil)
}

// call needs two attempts as a rule: the first tells the peer of the new Pod's address, but is answered to the old one.
// A peer that has yet to hear of the restart ignores that address, and answers to the old one for up to routes.OldPathTime.
func (n *node) call(ctx context.Context, wireGuard *device.Device, peer notedPeer) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	engine, start := n.server.Sys().Engine.Get(), time.Now()
	for patience := shortestAttempt; patience <= longestAttempt; patience *= 2 {
		if time.Since(start) < routes.OldPathTime {
			patience = min(patience, oldPathAttempt)
		}
		// A distant peer's answer to an earlier attempt counts too.
		engine.Ping(peer.Address, tailcfg.PingTSMP, 0, func(*ipnstate.PingResult) { hangUp() })
		select {
		case <-ctx.Done():
			return
		case <-engine.Done():
			return
		case <-time.After(patience):
		}
		// WireGuard would otherwise wait 5 s with its next handshake.
		if session, active := wireGuard.LookupActivePeer(device.NoisePublicKey(peer.Key.AppendTo(nil))); active {
			session.ExpireCurrentKeypairs()
		}
	}
}
