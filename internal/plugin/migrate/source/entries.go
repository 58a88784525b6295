package source

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// changeMapping makes at most one change to the keys. It adds before it removes, so that the mapping is never empty.
func (e *editor) changeMapping(n *node, have, want map[string]any) {
	var gone []*node
	added, merged := maps.Clone(want), maps.Clone(have)
	for _, child := range n.children {
		key := child.key.Value
		if _, stays := want[key]; stays {
			e.change(child, have[key], want[key])
		} else if !child.isMerge() {
			gone = append(gone, child)
		}
		delete(added, key)
		delete(merged, key)
	}
	for key, value := range merged {
		if wanted, stays := want[key]; !stays {
			e.expandMerge(n, merged)
			return
		} else if reflect.DeepEqual(value, wanted) {
			delete(added, key)
		}
	}
	switch {
	case slices.ContainsFunc(gone, func(child *node) bool { return e.hoist(child, added) }):
	case e.rename(gone, have, added, reflect.DeepEqual), e.rename(gone, have, added, nil):
	case len(added) > 0:
		e.add(n, added)
	case len(gone) > 0:
		e.remove(gone[0])
	}
}

// expandMerge writes out the keys that << brings in, since one of them is to go.
func (e *editor) expandMerge(n *node, merged map[string]any) {
	i := slices.IndexFunc(n.children, (*node).isMerge)
	if i < 0 {
		return
	}
	merge := n.children[i]
	text := strings.TrimLeft(e.linesAt(merge.lead, e.style.block("", merged)), " \r\n")
	if n.isFlow() {
		text = e.flowEntries(n, merged)
	}
	e.last = append(e.last, splice{from: merge.lead, to: merge.end, text: text})
}

// hoist moves a mapping's lines up a level, with their comments, if its parent is to have all its entries.
func (e *editor) hoist(n *node, added map[string]any) bool {
	if !n.isBlock() || n.Kind != yaml.MappingNode || n.Anchor != "" || !e.startsLine(n.lead) ||
		slices.ContainsFunc(n.children, func(child *node) bool { _, ok := added[child.key.Value]; return !ok }) {
		return false
	}
	var text strings.Builder
	from := lineStart(e.Text, n.lead)
	if comment := strings.TrimLeft(e.Text[n.mark:nextLine(e.Text, n.mark)], " \t"); strings.HasPrefix(comment, "#") {
		text.WriteString(e.Text[from:n.lead] + comment)
	}
	step := strings.Repeat(" ", e.column(n.children[0].lead)-e.column(n.lead))
	for at := nextLine(e.Text, n.mark); at < n.end; at = nextLine(e.Text, at) {
		text.WriteString(strings.TrimPrefix(e.Text[at:min(nextLine(e.Text, at), n.end)], step))
	}
	e.splices = append(e.splices, splice{from: from, to: n.end, text: text.String(), moves: true})
	return true
}

// rename lets a new key take the place of one that goes, if their values are the same or, with no test, if they are alike.
func (e *editor) rename(gone []*node, have, added map[string]any, same func(a, b any) bool) bool {
	for _, child := range gone {
		old := child.key.Value
		for _, key := range slices.Sorted(maps.Keys(added)) {
			areLabels := strings.Contains(old, "/") && strings.Contains(key, "/")
			areAlike := reflect.TypeOf(have[old]) == reflect.TypeOf(added[key]) && (areLabels || child.Kind == yaml.SequenceNode)
			if (same == nil && areAlike) || (same != nil && same(have[old], added[key])) {
				e.splices = append(e.splices, e.replacement(child.key, key))
				return true
			}
		}
	}
	return false
}

func (e *editor) changeSequence(n *node, have, want []any) {
	switch extra := len(have) - len(want); {
	case extra < 0:
		e.add(n, want[len(have):])
	case extra > 0:
		// The item to go is the one that leaves those before and after it most like what is wanted.
		best, gain, most := 0, 0, 0
		for i := range want {
			gain += likeness(have[i], want[i]) - likeness(have[i+extra], want[i])
			if gain > most {
				best, most = i+1, gain
			}
		}
		e.remove(n.children[best])
	default:
		for i, child := range n.children {
			e.change(child, have[i], want[i])
		}
	}
}

// likeness counts the values that are the same in the same place.
func likeness(a, b any) (count int) {
	if reflect.DeepEqual(a, b) {
		count++
	}
	fields, _ := a.(map[string]any)
	others, _ := b.(map[string]any)
	for key, value := range fields {
		count += likeness(value, others[key])
	}
	return count
}

// add appends the entries of a map or a slice.
func (e *editor) add(n *node, entries any) {
	last := n.children[len(n.children)-1]
	if n.isFlow() {
		e.splice(last.end, last.end, ","+e.gap(n)+e.flowEntries(n, entries))
		return
	}
	end := lineEnd(e.Text, last.end)
	e.splice(end, end, e.linesAt(last.lead, e.style.block(keyOf(n), entries)))
}

func (e *editor) flowEntries(n *node, entries any) string {
	text := e.style.inline(keyOf(n), entries, true)
	return text[1 : len(text)-1]
}

// gap returns what goes between two entries in brackets.
func (e *editor) gap(n *node) string {
	if last := n.children[len(n.children)-1]; e.startsLine(last.lead) {
		return e.eol + e.Text[lineStart(e.Text, last.lead):last.lead]
	}
	return " "
}

// remove takes out an entry that is not the only one. A comment after a value goes with it, and one on a line of its own stays.
func (e *editor) remove(n *node) {
	siblings := n.parent.children
	i := slices.Index(siblings, n)
	isLast := i == len(siblings)-1
	end := n.end
	if n.inFlow() {
		end = e.past(end, ",")
	}
	rest := strings.TrimSpace(e.Text[end:lineEnd(e.Text, end)])
	switch {
	case n.inFlow() && isLast && i > 0 && !strings.Contains(e.Text[siblings[i-1].end:n.lead], "#"):
		e.splice(siblings[i-1].end, n.end, "")
	case e.startsLine(n.lead) && (rest == "" || rest[0] == '#'):
		from, to := lineStart(e.Text, n.lead), nextLine(e.Text, end)
		if comments := e.commentsIn(n, e.eol); comments != "" {
			e.splice(from, lineEnd(e.Text, end), strings.TrimPrefix(comments, e.eol))
			return
		}
		if to == lineEnd(e.Text, end) {
			// The file has no last line end, and is to stay so.
			from = len(strings.TrimSuffix(strings.TrimSuffix(e.Text[:from], "\n"), "\r"))
		}
		e.splice(from, to, "")
	case n.inFlow():
		e.splice(n.lead, len(e.Text)-len(strings.TrimLeft(e.Text[end:], " ")), "")
	default:
		// It shares its line with the dash of a sequence, which passes to what comes next.
		e.splice(n.lead, len(e.Text)-len(strings.TrimLeft(e.Text[lineEnd(e.Text, end):], " \r\n")), "")
	}
}
