package source

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxRounds is far above what any edit takes, since a round makes a change in every mapping and sequence that needs one.
const maxRounds = 300

var errUnsupported = errors.New("is written in a way that cannot be edited in place; convert this one by hand")

// splice replaces a range of the text.
type splice struct {
	from, to int
	text     string
	// moves is set if the range's anchors are in the new text too.
	moves bool
}

// editor finds the next splices that bring a text nearer to a value.
type editor struct {
	*tree
	style   *style
	eol     string
	splices []splice
	// last are made only once there are no others. They replace aliases, which may come right with their anchors.
	last []splice
}

// Edit returns the part's text with as few changes as give it a value. What it returns has been parsed and has that value.
func (p Part) Edit(want any) (string, error) {
	eol := LineBreak(p.Text)
	for range maxRounds {
		t, err := parseTree(p)
		if err != nil || t.root == nil {
			break
		}
		if reflect.DeepEqual(t.value, want) {
			return p.Text, nil
		}
		e := &editor{tree: t, style: styleOf(t), eol: eol}
		e.change(t.root, t.value, want)
		p.Text = e.apply()
		if p.Text == t.Text {
			break
		}
	}
	return p.Text, errUnsupported
}

// Blank returns the part's text with a comment in place of its value. JSON has no comments, and gets another value.
func (p Part) Blank(comment string, inJSON any) (string, error) {
	t, err := parseTree(p)
	if p.JSON || err != nil || t.root == nil {
		return p.Edit(inJSON)
	}
	before := p.Text[:t.root.start]
	return before + "# " + strings.Join(strings.Fields(comment), " ") + t.commentsIn(t.root, LineBreak(p.Text)) +
		p.Text[lineEnd(p.Text, t.root.end):], nil
}

// apply makes those splices that do not touch each other. The rest are found again in the next round.
func (e *editor) apply() string {
	if len(e.splices) == 0 {
		e.splices = e.last
	}
	splices := e.sparingAnchors()
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.from, b.from) })
	var text strings.Builder
	done := 0
	for i, s := range splices {
		if i == 0 || s.from > done {
			text.WriteString(e.Text[done:s.from] + s.text)
			done = s.to
		}
	}
	return text.String() + e.Text[done:]
}

// sparingAnchors has the aliases of an anchor written out before the anchor is removed.
func (e *editor) sparingAnchors() (splices []splice) {
	aliases := slices.DeleteFunc(slices.Clone(e.nodes), func(n *node) bool { return n.Kind != yaml.AliasNode })
	for _, s := range e.splices {
		within := func(at int) bool { return at >= s.from && at < s.to }
		count := len(splices)
		for _, n := range aliases {
			if !s.moves && within(e.offset(n.Alias)) && !within(n.start) {
				// It was decoded as part of the whole.
				value, _ := decode(n.Alias)
				splices = append(splices, e.replacement(n, value))
			}
		}
		if len(splices) == count {
			splices = append(splices, s)
		}
	}
	return splices
}

func (e *editor) splice(from, to int, text string) {
	e.splices = append(e.splices, splice{from: from, to: to, text: text})
}

func (e *editor) change(n *node, have, want any) {
	haveMap, _ := have.(map[string]any)
	wantMap, _ := want.(map[string]any)
	haveList, _ := have.([]any)
	wantList, _ := want.([]any)
	switch {
	case reflect.DeepEqual(have, want):
	case n.Kind == yaml.AliasNode:
		e.last = append(e.last, e.replacement(n, want))
	case len(haveMap) > 0 && len(wantMap) > 0:
		e.changeMapping(n, haveMap, wantMap)
	case len(haveList) > 0 && len(wantList) > 0:
		e.changeSequence(n, haveList, wantList)
	default:
		e.splices = append(e.splices, e.replacement(n, want))
	}
}

// replacement gives a node a whole new value.
func (e *editor) replacement(n *node, want any) splice {
	text, isText := want.(string)
	key := keyOf(n)
	switch below := e.style.nested(key, want); {
	case n.Kind == yaml.ScalarNode && n.Style&yaml.TaggedStyle != 0:
		// The tag was the old value's.
		return splice{from: n.start, to: n.end, text: e.style.inline(key, want, n.inFlow())}
	case fitsLiteral(n, text):
		return e.literal(n, text)
	case isText && n.Style&yaml.DoubleQuotedStyle != 0:
		return splice{from: n.body, to: n.end, text: asQuoted(text)}
	case isText && n.Style&yaml.SingleQuotedStyle != 0 && !strings.Contains(text, "\n"):
		return splice{from: n.body, to: n.end, text: "'" + strings.ReplaceAll(text, "'", "''") + "'"}
	case len(below) > 0 && n.key != nil && !n.inFlow() && !n.isMerge():
		end := lineEnd(e.Text, n.end)
		return splice{from: n.mark, to: end, text: e.Text[n.end:end] + e.commentsIn(n, e.eol) + e.linesAt(n.lead, below)}
	case n.isBlock() && n.parent != nil:
		return splice{from: n.mark, to: lineEnd(e.Text, n.end), text: " " + e.style.inline(key, want, false) + e.commentsIn(n, e.eol)}
	case n.body == n.end:
		return splice{from: n.body, to: n.end, text: " " + e.style.inline(key, want, n.inFlow())}
	}
	return splice{from: n.body, to: n.end, text: e.style.inline(key, want, n.inFlow())}
}

// fitsLiteral reports whether a node is a block of text whose header, which says how it ends, suits another text too.
func fitsLiteral(n *node, text string) bool {
	end := func(text string) string { return text[len(strings.TrimRight(text, "\n")):] }
	return n.Style&yaml.LiteralStyle != 0 && n.Value != "" && text != "" && end(text) == end(n.Value)
}

// literal keeps the header and the indentation of a block of text.
func (e *editor) literal(n *node, want string) splice {
	header := lineEnd(e.Text, n.body)
	first := len(e.Text) - len(strings.TrimLeft(e.Text[header:], " \r\n"))
	own := strings.TrimLeft(n.Value, "\n")
	indent := strings.Repeat(" ", max(e.column(first)-(len(own)-len(strings.TrimLeft(own, " "))), 0))
	lines := indented(indent, strings.Split(strings.TrimRight(want, "\n"), "\n"))
	return splice{from: header, to: n.end, text: e.eol + strings.Join(lines, e.eol)}
}

// linesAt returns lines, each after a line end, that are indented as far as a place.
func (e *editor) linesAt(at int, lines []string) string {
	return e.eol + strings.Join(indented(strings.Repeat(" ", e.column(at)), lines), e.eol)
}
