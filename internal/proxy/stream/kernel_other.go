//go:build !linux

package stream

import (
	"net"
	"time"
)

// The proxy runs on Linux. These let the test suites run elsewhere.

func (k *kernel) tune(keepAlive net.KeepAliveConfig, _ time.Duration) {
	_ = k.SetKeepAliveConfig(keepAlive)
}

func (k *kernel) state() state                   { return state{ended: k.broken.Load()} }
func (k *kernel) queued() (unsent, unread int64) { return 0, 0 }
