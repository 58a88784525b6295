package bed_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/tailspan/tailspan/test/bed"
)

func TestProbe(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		downFrom, downUntil, gap time.Duration
		failures                 int
	}{
		"no outage":           {gap: 100 * ms},
		"an outage":           {downFrom: 250 * ms, downUntil: 650 * ms, gap: 500 * ms, failures: 4},
		"down at the stop":    {downFrom: 750 * ms, downUntil: time.Hour, gap: 350 * ms, failures: 3},
		"never once answered": {downUntil: time.Hour, gap: 1050 * ms, failures: 11},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				stop := bed.Probe(t.Context(), 100*ms, func(context.Context) error {
					if at := time.Since(start); at >= c.downFrom && at < c.downUntil {
						time.Sleep(bed.AttemptTimeout)
						return errors.New("timed out")
					}
					return nil
				})
				time.Sleep(1050 * ms)

				report, g := stop(), NewWithT(t)
				g.Expect(report.Attempts).To(Equal(11))
				g.Expect(report.Failures).To(HaveLen(c.failures))
				g.Expect(report.LongestGap).To(Equal(c.gap))
			})
		})
	}
}
