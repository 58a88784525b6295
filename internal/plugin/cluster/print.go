package cluster

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// Say writes one line. A terminal that takes no more output is no reason to stop half way through a change.
func Say(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, Plain(fmt.Sprintf(format, args...)))
}

// PrintList writes a heading and its items, unless there are none.
func PrintList(w io.Writer, heading string, items []string) {
	if len(items) > 0 {
		Say(w, "%s:", heading)
	}
	for _, item := range items {
		Say(w, "  %s", item)
	}
}

// Plain keeps text that a cluster's users wrote on one line, and from steering the terminal.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
