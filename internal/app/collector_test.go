package app

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestTheCollectorFollowsTheHeapsSize(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(30 * time.Second)
	percent := func() uint64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	PaceCollector()
	cache := make([]byte, 64<<20)
	g.Eventually(percent).Should(BeEquivalentTo(leanPercent))
	runtime.KeepAlive(cache)
	g.Eventually(percent).Should(And(BeNumerically(">", leanPercent), BeNumerically("<=", defaultPercent)))
}
