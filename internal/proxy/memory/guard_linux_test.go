package memory

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/tailspan/tailspan/internal/proxy/flow"
	"github.com/tailspan/tailspan/internal/proxy/stream"
	"github.com/tailspan/tailspan/test/streamtest"
)

// guarded is a guard on a network with real connections. Its clock moves only when it is told to.
type guarded struct {
	*Guard
	*streamtest.Network
	g   *WithT
	now time.Time
}

func newGuarded(t *testing.T, limit int64) (*WithT, *guarded) {
	g, network, registry := NewWithT(t), streamtest.Unwatched(t, time.Hour), prometheus.NewRegistry()
	g.SetDefaultEventuallyTimeout(time.Minute)
	p := &guarded{NewGuard(limit, network.Tailnet, flow.NewTracker(registry), registry, logr.Discard()), network, g, time.Now()}
	p.after(0, 0)
	return g, p
}

func (p *guarded) after(wait time.Duration, percent int64) {
	p.now = p.now.Add(wait)
	p.step(percent, p.now)
}

// awaitClogged returns once so many connections have full buffers.
func (p *guarded) awaitClogged(count int) {
	p.g.Eventually(func() (clogged int) {
		p.after(tick, tightPercent)
		for _, c := range busyAmong(p.Connections(), p.now) {
			if c.stalled > 0 {
				clogged++
			}
		}
		return clogged
	}).WithPolling(tick).MustPassRepeatedly(5).Should(Equal(count))
}

func (p *guarded) sizes(of func(stream.Buffered) int64) (sizes []int64) {
	for _, c := range p.Connections() {
		sizes = append(sizes, of(c))
	}
	return sizes
}

func sendBuffer(c stream.Buffered) int64    { return c.Options.GetSendBufferSize() }
func receiveBuffer(c stream.Buffered) int64 { return c.Options.GetReceiveBufferSize() }

func (p *guarded) read(conn net.Conn, bytes int64) {
	read, err := io.CopyN(io.Discard, conn, bytes)
	p.g.Expect(err).NotTo(HaveOccurred(), "after %d of %d bytes", read, bytes)
}

func TestBuffersShrinkAsMemoryFillsAndGrowBack(t *testing.T) {
	g, proxy := newGuarded(t, 64<<20)
	client, backend, _ := proxy.Joined()
	streamtest.Flood(backend)
	proxy.read(client, 16<<20)
	g.Expect(proxy.sizes(sendBuffer)).To(HaveEach(And(BeNumerically(">", smallBuffer), BeNumerically("<=", 1<<20))))

	proxy.after(tick, criticalPercent)
	g.Expect(proxy.sizes(sendBuffer)).To(HaveEach(BeEquivalentTo(8 << 10)))
	g.Expect(proxy.sizes(receiveBuffer)).To(HaveEach(BeEquivalentTo(16 << 10)))
	proxy.read(client, 4<<20)

	g.Eventually(func() []int64 {
		proxy.after(tick, tightPercent)
		return proxy.sizes(receiveBuffer)
	}).Should(HaveEach(BeEquivalentTo(1 << 20)))
	proxy.read(client, 16<<20)
	g.Expect(proxy.sizes(sendBuffer)).To(HaveEach(BeNumerically(">", smallBuffer)))
}

func TestACrowdSharesTheRoomForWaitingData(t *testing.T) {
	g, proxy := newGuarded(t, 64<<20)
	for range 32 {
		client, _, _ := proxy.Joined()
		streamtest.Flood(client)
		proxy.after(tick, tightPercent)
	}
	proxy.awaitClogged(32)
	idle, _ := proxy.FromPeer()
	proxy.after(tick, tightPercent)
	for _, c := range proxy.Connections() {
		if c.RemoteAddr().String() == idle.LocalAddr().String() {
			g.Expect(receiveBuffer(c)).To(BeEquivalentTo(2 * 64 << 20 / 16 / 32))
			return
		}
	}
	t.Fatal("the new connection is not in the group")
}

func TestTransfersThatMoveAreNeverReset(t *testing.T) {
	g, proxy := newGuarded(t, 1<<20)
	downloader, source, _ := proxy.Joined()
	uploader, sink, _ := proxy.Joined()
	// The kernel would grow this buffer until a whole read came out of it, and the proxy then had nothing to move.
	g.Expect(sink.SetReadBuffer(512 << 10)).To(Succeed())
	streamtest.Flood(source)
	streamtest.Flood(uploader)
	for range 4 {
		proxy.awaitClogged(2)
		proxy.after(patience/2, 99)
		proxy.read(downloader, 4<<20)
		proxy.read(sink, 8<<20)
	}
	g.Expect(testutil.ToFloat64(proxy.resets)).To(BeZero())
}

func TestStalledConnectionsAreResetOnlyWhenMemoryIsFull(t *testing.T) {
	g, proxy := newGuarded(t, 64<<20)
	idleClient, idleBackend, _ := proxy.Joined()
	_, source, _ := proxy.Joined()
	uploader, _, _ := proxy.Joined()
	download, upload := streamtest.Flood(source), streamtest.Flood(uploader)
	proxy.awaitClogged(2)

	proxy.after(collectInterval, 99)
	g.Expect(proxy.flows.Full()).To(BeTrue())
	proxy.after(patience, fullPercent-1)
	g.Expect(proxy.flows.Full()).To(BeFalse())
	g.Expect(testutil.ToFloat64(proxy.resets)).To(BeZero())

	proxy.after(tick, fullPercent)
	g.Expect([]error{<-download, <-upload}).To(HaveEach(MatchError(ContainSubstring("reset"))))
	g.Expect(testutil.ToFloat64(proxy.resets)).To(BeEquivalentTo(2))
	g.Expect(io.WriteString(idleBackend, "hi")).To(Equal(2))
	proxy.read(idleClient, 2)
}

func TestTheLongestStalledGoFirstAndNoMoreThanNeeded(t *testing.T) {
	g, proxy := newGuarded(t, cloggedLimit)
	_, older, olderReleased := proxy.Joined()
	streamtest.Flood(older)
	proxy.awaitClogged(1)
	_, newer, newerReleased := proxy.Joined()
	streamtest.Flood(newer)
	proxy.awaitClogged(2)

	proxy.after(patience, fullPercent)
	g.Eventually(olderReleased).Should(BeClosed())
	g.Consistently(newerReleased).ShouldNot(BeClosed())
}

// cloggedLimit is so low that any one clogged connection holds all that is to be freed.
const cloggedLimit = busyBytes
