package stream_test

import (
	"net"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/tailspan/tailspan/internal/proxy/stream"
)

func TestAConnectionIsTunedOnceItIsBusyOrLasts(t *testing.T) {
	g, group := NewWithT(t), stream.NewGroup(time.Minute)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { _ = listener.Close() }()
	open := func() (conn net.Conn, isTuned func() bool) {
		dialled, err := (&net.Dialer{KeepAlive: -1}).DialContext(t.Context(), "tcp", listener.Addr().String())
		g.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(func() { _ = dialled.Close() })
		far, err := listener.Accept()
		g.Expect(err).NotTo(HaveOccurred())
		go func() {
			_, _ = drain(far)
			_ = far.Close()
		}()
		raw, err := dialled.(*net.TCPConn).SyscallConn()
		g.Expect(err).NotTo(HaveOccurred())
		return group.Cluster(dialled), func() (tuned bool) {
			g.Expect(raw.Control(func(fd uintptr) {
				keepAlive, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE)
				maxUnsent, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT)
				tuned = keepAlive == 1 && maxUnsent == 256<<10
			})).To(Succeed())
			return tuned
		}
	}

	busy, busyIsTuned := open()
	_, idleIsTuned := open()
	chunk := make([]byte, 40<<10)
	g.Expect(busy.Write(chunk)).To(Equal(len(chunk)))
	g.Expect(busyIsTuned()).To(BeFalse())
	g.Expect(busy.Write(chunk)).To(Equal(len(chunk)))
	g.Expect(busyIsTuned()).To(BeTrue())

	g.Expect(idleIsTuned()).To(BeFalse())
	go group.Run(t.Context())
	g.Eventually(idleIsTuned, time.Minute).Should(BeTrue())
}
