package stream

import (
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tcpRTOMaxMS is a socket option from Linux 6.15 on.
	tcpRTOMaxMS = 44
	// maxUnsent keeps a slow reader's data with its sender, and lets the proxy see that reader's progress.
	maxUnsent = 256 << 10
)

// tune sets options without which a connection still works.
func (k *kernel) tune(keepAlive net.KeepAliveConfig, maxBackoff time.Duration) {
	_ = k.SetKeepAliveConfig(keepAlive)
	_ = k.raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, tcpRTOMaxMS, int(maxBackoff.Milliseconds()))
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	})
}

func (k *kernel) state() state {
	var info *unix.TCPInfo
	var err error
	closed := k.raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
	if closed != nil || err != nil {
		return state{ended: closed != nil}
	}
	// One lost probe proves nothing, and an older kernel sends one only every two minutes to a peer that is not reading.
	s := state{segments: uint64(info.Segs_in), probing: info.Probes > 1 || info.Retransmits > 1}
	switch info.State {
	case unix.BPF_TCP_CLOSE_WAIT, unix.BPF_TCP_LAST_ACK, unix.BPF_TCP_CLOSING:
		s.finished = true
	case unix.BPF_TCP_CLOSE:
		s.ended, s.finished = true, !k.failed()
	}
	return s
}

// failed reports whether an ended connection ended in an error. It waits for any Write, which by then cannot block.
func (k *kernel) failed() bool {
	k.asking.Lock()
	defer k.asking.Unlock()
	_ = k.raw.Control(func(fd uintptr) {
		errno, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR)
		k.note(syscall.Errno(errno))
	})
	k.writing.Lock()
	defer k.writing.Unlock()
	return k.broken.Load()
}

func (k *kernel) queued() (unsent, unread int64) {
	_ = k.raw.Control(func(fd uintptr) {
		n, _ := unix.IoctlGetUint32(int(fd), unix.SIOCOUTQ)
		unsent = int64(n)
	})
	return unsent, 0
}
