// Package private reads the unexported fields of dependencies that have no public equivalent. No other package does.
// An upgrade that moves a field fails a test. At run time, the caller goes on without that field.
package private

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/tailscale/wireguard-go/device"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"tailscale.com/control/controlclient"
	"tailscale.com/ipn/ipnlocal"
	"tailscale.com/tsd"
	"tailscale.com/tsnet"
	"tailscale.com/util/execqueue"
	"tailscale.com/wgengine"
)

// Stack returns a device's network stack. tsnet's connections have no way to reset, or to set keepalives, without it.
func Stack(network tsd.NetstackImpl) (*stack.Stack, error) {
	found, err := field[*stack.Stack](network, "ipstack")
	if err != nil {
		return nil, err
	}
	return *found, nil
}

// Backend returns the core of a device that has started. Only it has the packet filter as that now is.
func Backend(server *tsnet.Server) (*ipnlocal.LocalBackend, error) {
	found, err := field[*ipnlocal.LocalBackend](server, "lb")
	if err != nil {
		return nil, err
	}
	return *found, nil
}

// Control is a device's client of the control server.
type Control struct {
	Client *controlclient.Auto
	// News runs the calls in which the device takes in what the client has heard. The client's Shutdown does not wait for them.
	News *execqueue.ExecQueue
}

// ControlOf returns the control client of a device that has started.
func ControlOf(server *tsnet.Server) (Control, error) {
	lock, lockErr := field[sync.Mutex](server, "lb", "mu")
	client, clientErr := field[*controlclient.Auto](server, "lb", "ccAuto")
	if err := errors.Join(lockErr, clientErr); err != nil {
		return Control{}, err
	}
	lock.Lock()
	defer lock.Unlock()
	news, err := field[execqueue.ExecQueue](*client, "observerQueue")
	return Control{*client, news}, err
}

// WireGuard returns an engine's device. The engine's own way to end a session stops the peer, which can wait for ever on full queues.
func WireGuard(engine wgengine.Engine) (*device.Device, error) {
	found, err := field[*device.Device](engine, "wgdev")
	if err != nil {
		return nil, err
	}
	return *found, nil
}

// Pool is the accounting of one of WireGuard's packet pools, whose Get waits on Cond while Count is at least Max.
type Pool struct {
	Cond *sync.Cond
	// Count is guarded by Cond's lock. WireGuard reads Max without it, and takes zero for no limit.
	Count, Max *uint32
}

// PoolOf returns a pool's accounting.
func PoolOf(pool *device.WaitPool) (Pool, error) {
	cond, condErr := field[sync.Cond](pool, "cond")
	count, countErr := field[uint32](pool, "count")
	limit, limitErr := field[uint32](pool, "max")
	return Pool{cond, count, limit}, errors.Join(condErr, countErr, limitErr)
}

// Pools returns the pools of an engine's inbound and outbound packets.
func Pools(engine wgengine.Engine) ([]Pool, error) {
	pools := make([]Pool, 2)
	for i, name := range []string{"inboundElements", "outboundElements"} {
		pool, err := field[*device.WaitPool](engine, "wgdev", "pool", name)
		if err == nil {
			pools[i], err = PoolOf(*pool)
		}
		if err != nil {
			return nil, err
		}
	}
	return pools, nil
}

// The fields of an endpoint are looked up once, since they are read for every connection.
var (
	unsentField, errUnsent = locate[tcp.Endpoint, int]("sndQueueInfo", "SndBufUsed")
	unreadField, errUnread = locate[tcp.Endpoint, atomicbitops.Int32]("rcvMemUsed")

	// ErrQueued says why Queued always gives zero, and is nil if it works.
	ErrQueued = errors.Join(errUnsent, errUnread)
)

// Queued returns the bytes that an endpoint's peer has not acknowledged, and the memory of all that has arrived and
// is unread. The public ReceiveQueueSizeOption leaves out segments that are out of order.
func Queued(endpoint *tcp.Endpoint) (unsent, unread int64) {
	if ErrQueued != nil {
		return 0, 0
	}
	endpoint.LockUser()
	defer endpoint.UnlockUser()
	// The acknowledgement of a FIN takes the count to -1.
	return max(int64(*unsentField(endpoint)), 0), int64(unreadField(endpoint).Load())
}

// LastAccepted returns when a connected endpoint last got a segment that was in its window.
func LastAccepted(endpoint *tcp.Endpoint) (tcpip.MonotonicTime, error) {
	endpoint.LockUser()
	defer endpoint.UnlockUser()
	found, err := field[tcpip.MonotonicTime](endpoint, "rcv", "lastRcvdAckTime")
	if err != nil {
		return tcpip.MonotonicTime{}, err
	}
	return *found, nil
}

// locate returns a function that finds a field in any S. A path that crosses a pointer is not found.
func locate[S, T any](path ...string) (func(*S) *T, error) {
	sample := new(S)
	found, err := field[T](sample, path...)
	if err != nil {
		return nil, err
	}
	offset := uintptr(unsafe.Pointer(found)) - uintptr(unsafe.Pointer(sample))
	return func(s *S) *T { return (*T)(unsafe.Add(unsafe.Pointer(s), offset)) }, nil
}

// field follows a path of field names from root, and checks the type at its end.
func field[T any](root any, path ...string) (*T, error) {
	value := reflect.ValueOf(root)
	for _, name := range path {
		value = reflect.Indirect(value)
		if value.Kind() != reflect.Struct {
			value = reflect.Value{}
			break
		}
		value = value.FieldByName(name)
	}
	if !value.CanAddr() || value.Type() != reflect.TypeFor[T]() {
		return nil, fmt.Errorf("%T has no field %v of type %v", root, path, reflect.TypeFor[T]())
	}
	return (*T)(value.Addr().UnsafePointer()), nil
}
