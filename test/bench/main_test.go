//go:build bench

// Package bench measures the operator on the local cluster. Each area has a file of tests that do some work and
// report rows, and all rows are printed as one table at the end. A figure that misses its goal fails nothing; work
// that does not finish, or gives a wrong result, does.
package bench

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/tailspan/tailspan/test/bed"
)

var (
	cluster *bed.Bed
	rows    []row
)

// row is one line of the table. goal may be blank.
type row struct{ measure, result, goal string }

func TestMain(m *testing.M) {
	var err error
	if cluster, err = bed.Connect(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	printTable()
	os.Exit(code)
}

// report adds a row to the table.
func report(t *testing.T, measure, result, goal string) {
	t.Helper()
	t.Logf("%s: %s", measure, result)
	rows = append(rows, row{measure, result, goal})
}

// printTable prints Markdown that also reads well in a terminal.
func printTable() {
	fmt.Printf("\n%s on %d cores, %s/%s\n\n", subject.name, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	for _, r := range slices.Concat([]row{{"Measure", "Result", "Goal"}, {"-", "-", "-"}}, rows) {
		_, _ = fmt.Fprintf(w, "| %s\t|\n", strings.Join([]string{r.measure, r.result, r.goal}, "\t| "))
	}
	_ = w.Flush()
}

// seconds formats a duration to three significant digits.
func seconds(d time.Duration) string { return fmt.Sprintf("%.3g s", d.Seconds()) }

// spread describes repeated timings, as in "median 0.2 s (0.1 s to 0.9 s, 12 tries)".
func spread(tries []time.Duration) string {
	sorted, n := slices.Sorted(slices.Values(tries)), len(tries)
	median := (sorted[(n-1)/2] + sorted[n/2]) / 2
	return fmt.Sprintf("median %s (%s to %s, %d tries)", seconds(median), seconds(sorted[0]), seconds(sorted[n-1]), n)
}
