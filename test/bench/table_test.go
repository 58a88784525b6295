//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// figure is one result. Only a figure with a value is compared with the other operator's.
type figure struct {
	text  string
	value float64
	// ratio, on the official operator's figure, was taken turn by turn. It stands in for that of the two values.
	ratio string
}

// row is one line of the table.
type row struct {
	measure string
	figures map[*operator]figure
}

var rows []row

// report puts a figure in the table.
func (r *run) report(measure string, result figure) {
	r.Helper()
	r.Log(measure+":", result.text, result.ratio)
	i := slices.IndexFunc(rows, func(r row) bool { return r.measure == measure })
	if i < 0 {
		i, rows = len(rows), append(rows, row{measure, map[*operator]figure{}})
	}
	rows[i].figures[r.operator] = result
}

// printTable prints Markdown that also reads well in a terminal.
func printTable() {
	fmt.Printf("\nOn %d cores, %s/%s\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	line := func(cells ...string) { _, _ = fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	line("Measure", "Tailspan", "Official", "Ratio")
	line("-", "-", "-", "-")
	for _, r := range rows {
		ours, theirs := r.figures[tailspan], r.figures[official]
		line(r.measure, ours.text, theirs.text, cmp.Or(theirs.ratio, ratio(ours.value, theirs.value)))
	}
	_ = w.Flush()
}

func ratio(ours, theirs float64) string {
	switch {
	case ours == 0 || theirs == 0:
		return ""
	case ours < theirs/3:
		return fmt.Sprintf("1/%.3g", theirs/ours)
	default:
		return fmt.Sprintf("%.2f", ours/theirs)
	}
}

func number(format string, value float64) figure {
	return figure{text: fmt.Sprintf(format, value), value: value}
}

func seconds(d time.Duration) figure { return number("%.3g s", d.Seconds()) }

func megabytes(bytes uint64) figure { return number("%.1f MB", float64(bytes)/1e6) }

// median describes repeated measurements, as in "0.2 s (0.1 to 0.9)". Of two middle ones it takes the greater.
func median(tries []figure) figure {
	sorted := slices.SortedFunc(slices.Values(tries), func(a, b figure) int { return cmp.Compare(a.value, b.value) })
	middle := sorted[len(sorted)/2]
	middle.text += fmt.Sprintf(" (%s to %s)", strings.Fields(sorted[0].text)[0], strings.Fields(sorted[len(sorted)-1].text)[0])
	return middle
}

func p99(latencies []time.Duration) time.Duration {
	slices.Sort(latencies)
	return latencies[len(latencies)*99/100]
}
