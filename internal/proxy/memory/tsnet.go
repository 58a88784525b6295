package memory

import (
	"fmt"
	"reflect"

	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"tailscale.com/tsnet"
)

// maxQueuedPackets is eight of WireGuard's batches, and takes 64 MiB.
const maxQueuedPackets = 1024

// StackOf returns the network stack inside a device, which tsnet keeps to itself.
func StackOf(device *tsnet.Server) (*stack.Stack, error) {
	network, err := fieldOf[*stack.Stack](device.Sys().Netstack.Get(), "ipstack")
	if err != nil {
		return nil, err
	}
	return *network, nil
}

// LimitQueue bounds the packets that have arrived and wait for the processor, as WireGuard does on phones. Each takes
// 64 KiB whatever its size, so a few fast senders could otherwise fill any limit. Call it before the device has peers.
func LimitQueue(device *tsnet.Server) error {
	const pool, offset = "inboundElements", 1 << 20
	engine := device.Sys().Engine.Get()
	taken, err := fieldOf[uint32](engine, "wgdev", "pool", pool, "count")
	if err != nil {
		return err
	}
	limit, err := fieldOf[uint32](engine, "wgdev", "pool", pool, "max")
	if err != nil {
		return err
	}
	// The count starts above zero, so that a packet that was never counted cannot take it below.
	*taken, *limit = offset, offset+maxQueuedPackets
	return nil
}

// fieldOf follows unexported fields. It fails if a new version of Tailscale has moved one.
func fieldOf[T any](root any, path ...string) (*T, error) {
	value := reflect.ValueOf(root)
	for _, name := range path {
		if value = reflect.Indirect(value); value.Kind() != reflect.Struct {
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
