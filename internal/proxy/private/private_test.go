package private

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/tailscale/wireguard-go/device"
	"tailscale.com/tsnet"
	"tailscale.com/wgengine/netstack"
)

// The tests of package proxy find the fields that only a running device has: its pools and its control client.
func TestTheFieldsAreWhereTheyWere(t *testing.T) {
	g := NewWithT(t)
	g.Expect(ErrQueued).NotTo(HaveOccurred())
	g.Expect(Stack(new(netstack.Impl))).Error().NotTo(HaveOccurred())
	g.Expect(Backend(new(tsnet.Server))).Error().NotTo(HaveOccurred())

	pool := device.NewWaitPool(7, func() any { return new(int) })
	pool.Get()
	found, err := PoolOf(pool)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect([]uint32{*found.Count, *found.Max}).To(Equal([]uint32{1, 7}))
}

func TestAMovedFieldIsAnErrorAndNoPanic(t *testing.T) {
	type inner struct{ before, size int }
	type outer struct {
		name    string
		inner   inner
		pointer *inner
	}
	g, value := NewWithT(t), &outer{name: "a", inner: inner{before: 1, size: 2}}
	size, err := locate[outer, int]("inner", "size")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(size(value)).To(BeIdenticalTo(&value.inner.size))
	g.Expect(field[*inner](value, "pointer")).To(BeIdenticalTo(&value.pointer))

	for _, path := range [][]string{{"gone"}, {"gone", "size"}, {"name"}, {"name", "size"}, {"pointer", "size"}} {
		g.Expect(locate[outer, int](path...)).Error().To(MatchError(ContainSubstring("has no field")), "%v", path)
	}
	g.Expect(Stack(nil)).Error().To(HaveOccurred())
	g.Expect(ControlOf(new(tsnet.Server))).Error().To(HaveOccurred())
	g.Expect(Pools(nil)).Error().To(HaveOccurred())
}
