package proxy

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"
	"tailscale.com/ipn/store/mem"

	"github.com/tailspan/tailspan/internal/proxy/private"
	"github.com/tailspan/tailspan/internal/routes"
)

func TestADeviceThatIsClosedDuringItsFirstMapFinishesWithItFirst(t *testing.T) {
	g, server := NewWithT(t), startTailnet(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	g.Expect(server.EnableLock()).To(Succeed())
	// A failed fetch of Tailnet Lock's keys is logged halfway through the map with no lock held, so the log can hold the map there.
	halfway, goOn := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(halfway); <-goOn })
	log := funcr.New(func(_, line string) {
		switch {
		case strings.Contains(line, "tkaSyncIfNeeded: isEnabled"):
			server.DisableLock()
		case strings.Contains(line, "TKA sync error"):
			hold()
		}
	}, funcr.Options{Verbosity: 2})
	device := routes.Device{Hostname: "proxy", ControlURL: server.URL(), AuthKey: server.NewKey("tag:k8s")}
	n, err := startNode(t.Context(), Config{Dir: t.TempDir(), Log: log}, device, new(mem.Store), func() {})
	g.Expect(err).NotTo(HaveOccurred())
	g.Eventually(halfway).Should(BeClosed())

	g.Expect(private.ControlOf(n.server)).Error().NotTo(HaveOccurred())
	engine := n.server.Sys().Engine.Get()
	closed := make(chan struct{})
	go func() { n.close(); close(closed) }()
	g.Consistently(engine.Done(), 500*time.Millisecond).ShouldNot(BeClosed())
	close(goOn)
	g.Eventually(closed).Should(BeClosed())
	g.Expect(engine.Done()).To(BeClosed())
}
