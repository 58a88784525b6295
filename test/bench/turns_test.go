//go:build bench

package bench

import (
	"flag"
	"os"
	"sync"

	. "github.com/onsi/gomega"
)

// The script beside-release runs two of these programs, each on its own cluster, with a pipe each way between them.
var (
	place     = flag.Int("place", 0, "Take turns with another run, as the first or the second. File 3 reads from it, and 4 writes to it.")
	fromOther = sync.OnceValue(func() *os.File { return os.NewFile(3, "the pipe from the other run") })
	toOther   = sync.OnceValue(func() *os.File { return os.NewFile(4, "the pipe to the other run") })
	// stepsTaken makes the two runs go first by turns.
	stepsTaken int
)

// alone does a timed step while the other run, if there is one, waits. That one does the same step just before or after,
// because the host's speed changes from minute to minute.
func (r *run) alone(step func()) {
	if *place == 0 {
		step()
		return
	}
	stepsTaken++
	for turn := range 2 {
		r.meet()
		if turn == (*place+stepsTaken)%2 {
			step()
		}
	}
	r.meet()
}

// meet returns once the other run has called it as often.
func (r *run) meet() {
	signal := []byte{0}
	r.Expect(toOther().Write(signal)).To(Equal(1))
	r.Expect(fromOther().Read(signal)).To(Equal(1))
}
