package proxy

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"

	"github.com/tailspan/tailspan/internal/proxy/private"
	"github.com/tailspan/tailspan/test/offline"
)

func TestACallOutlastsThePeersTrustInTheOldAddress(t *testing.T) {
	g, server, ctx := NewWithT(t), startTailnet(t), t.Context()
	g.SetDefaultEventuallyTimeout(time.Minute)
	peer, _ := logIn(t, Config{}, server, server.URL())
	old, device := logIn(t, Config{}, server, server.URL())
	noted := notedPeer{peer.status.Self.PublicKey, peer.status.Self.TailscaleIPs[0]}
	g.Eventually(func() (*ipnstate.PingResult, error) {
		// A ping that is lost never returns.
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return peer.local.Ping(attempt, old.status.Self.TailscaleIPs[0], tailcfg.PingDisco)
	}).Should(HaveField("Endpoint", Not(BeEmpty())), "the peer has no direct path")

	// Without the news, the peer ignores what the successor says of its address.
	server.SetDelays(offline.Delays{Propagation: time.Hour})
	old.close()
	successor, err := startNode(ctx, Config{Dir: t.TempDir()}, device, old.server.Store, func() {})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(successor.close)
	g.Eventually(successor.sync).WithArguments(ctx, device).ShouldNot(BeNil())
	wireGuard, err := private.WireGuard(successor.server.Sys().Engine.Get())
	g.Expect(err).NotTo(HaveOccurred())

	successor.call(ctx, wireGuard, noted)
	status, err := successor.local.Status(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(status.Peer[noted.Key].LastHandshake).NotTo(BeZero(), "the call ended with no session")
}
