package proxy

import (
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"tailscale.com/ipn/store"

	"github.com/tailspan/tailspan/internal/proxy/private"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/test/offline"
)

func startTailnet(t *testing.T) *offline.Server {
	offline.KeepDevicesLocal()
	server, err := offline.Start(offline.Options{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(server.Close)
	return server
}

// logIn starts a device that reaches the server at the URL.
func logIn(t *testing.T, c Config, server *offline.Server, url string) (*node, routes.Device) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	device := routes.Device{Hostname: "proxy", ControlURL: url, AuthKey: server.NewKey("tag:k8s")}
	c.Dir = t.TempDir()
	state, err := store.NewFileStore(t.Logf, filepath.Join(c.Dir, "state"))
	g.Expect(err).NotTo(HaveOccurred())
	before := len(server.Devices())
	n, err := startNode(t.Context(), c, device, state, func() {})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(n.close)
	g.Eventually(server.Devices).Should(And(HaveLen(before+1), HaveEach(HaveField("Online", true))))
	g.Eventually(n.sync).WithArguments(t.Context(), device).ShouldNot(BeNil())
	return n, device
}

func TestADeviceIsTuned(t *testing.T) {
	g, server := NewWithT(t), startTailnet(t)
	n, _ := logIn(t, Config{MemoryLimit: 512 << 20}, server, server.URL())
	g.Expect(private.Stack(n.server.Sys().Netstack.Get())).NotTo(BeNil())
	pools, err := private.Pools(n.server.Sys().Engine.Get())
	g.Expect(pools, err).To(HaveLen(2))
	for _, pool := range pools {
		pool.Cond.L.Lock()
		room := *pool.Max - *pool.Count
		pool.Cond.L.Unlock()
		g.Expect(room).To(BeEquivalentTo(256))
	}
}
