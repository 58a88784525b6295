//go:build linux

// Command wan makes two TUN devices, and carries packets between them as a long link would.
package main

import (
	"errors"
	"flag"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tailscale/wireguard-go/tun"

	"github.com/tailspan/tailspan/test/wan"
)

const (
	mtu = 1500
	// headroom is where the device puts its own header.
	headroom = 16
	// inFlight is more packets than 10 Gbit/s has under way at 100 ms.
	inFlight = 1 << 18
)

type packet struct {
	data    []byte
	arrival time.Time
}

func main() {
	milliseconds, percent := flag.Float64("rtt", 0, "The round trip, in ms."), flag.Float64("loss", 0, "The loss, in percent.")
	megabits := flag.Float64("rate", 1000, "The rate, in Mbit/s.")
	flag.Parse()
	shape := wan.Shape{
		RoundTrip: time.Duration(*milliseconds * float64(time.Millisecond)), Loss: *percent / 100, BitsPerSecond: *megabits * 1e6,
	}
	near, nearErr := tun.CreateTUN(flag.Arg(0), mtu)
	far, farErr := tun.CreateTUN(flag.Arg(1), mtu)
	if err := errors.Join(nearErr, farErr); err != nil {
		log.Fatal(err)
	}
	// A device shows before it is set up, which fails if it is moved meanwhile.
	log.Print("The devices are ready")
	failed := make(chan error)
	for from, to := range map[tun.Device]tun.Device{near: far, far: near} {
		link, queue := &wan.Link{Shape: shape, Random: rand.New(rand.NewPCG(rand.Uint64(), 0))}, make(chan packet, inFlight)
		go func() { failed <- send(from, link, queue) }()
		go deliver(queue, to)
	}
	log.Fatal(<-failed)
}

// buffers have room for the segments that a device joins, as a network card would.
func buffers(device tun.Device) [][]byte {
	all := make([][]byte, device.BatchSize())
	for i := range all {
		all[i] = make([]byte, headroom+1<<16)
	}
	return all
}

func send(from tun.Device, link *wan.Link, queue chan<- packet) error {
	for batch, sizes := buffers(from), make([]int, from.BatchSize()); ; {
		n, err := from.Read(batch, sizes, headroom)
		if err != nil {
			return err
		}
		now := time.Now()
		for i, size := range sizes[:n] {
			if arrival, arrives := link.Send(now, size); arrives {
				queue <- packet{slices.Clone(batch[i][headroom : headroom+size]), arrival}
			}
		}
	}
}

func deliver(queue <-chan packet, to tun.Device) {
	room, batch := buffers(to), [][]byte(nil)
	flush := func() {
		// A device that is not up yet loses its packets.
		_, _ = to.Write(batch, headroom)
		batch = batch[:0]
	}
	for p := range queue {
		if wait := time.Until(p.arrival); wait > 0 {
			flush()
			time.Sleep(wait)
		}
		if batch = append(batch, append(room[len(batch)][:headroom], p.data...)); len(batch) == len(room) || len(queue) == 0 {
			flush()
		}
	}
}
