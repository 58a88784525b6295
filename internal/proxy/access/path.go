package access

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A path that needs more decodings, or is loose and has more segments, is not worth reading. It is within every other.
const (
	maxDecodings     = 4
	maxLooseSegments = 64
)

// Path is a request's path with all taken out that some server ignores: case, escapes, parameters, repeated separators,
// control characters, and the dots and spaces that end a name. A backend gets the path as it was sent, so a policy must
// hold for whatever the backend makes of it.
type Path struct {
	// Key is a slash and a name for each segment. It is blank for the root.
	Key string
	// Loose is set if servers would disagree on which segments count, as with "..". Any of them may then be skipped.
	Loose bool
	// unreadable is set beyond the limits.
	unreadable bool
}

// ReadPath takes a path as a client sent it.
func ReadPath(sent string) Path {
	if isPlain(sent) {
		return Path{Key: strings.TrimSuffix(sent, "/")}
	}
	decoded, whole := decode(sent)
	text := strings.Map(fold, decoded)
	// A URL parser takes what follows two slashes for a host. A parameter ends at a separator, so at which one matters.
	loose := strings.HasPrefix(text, "//") || !utf8.ValidString(decoded) ||
		(strings.Contains(text, ";") && strings.Count(text, "/") != strings.Count(sent, "/"))
	for name := range strings.FieldsFuncSeq(text, endsName) {
		loose = loose || (strings.Contains(name, "..") && trim(name) == "")
	}
	key := keyOf(text, loose)
	if !whole || (loose && strings.Count(key, "/") > maxLooseSegments) {
		return Path{Loose: true, unreadable: true}
	}
	return Path{Key: key, Loose: loose}
}

// GuardedPath takes a path that a policy or a rule names.
func GuardedPath(path string) Path {
	if isPlain(path) {
		return ReadPath(path)
	}
	decoded, _ := decode(path)
	return Path{Key: keyOf(strings.Map(fold, decoded), false)}
}

// Within reports whether some server could take the path for the guarded one, or for one below it.
func (p Path) Within(guarded Path) bool {
	if !p.Loose {
		rest, found := strings.CutPrefix(p.Key, guarded.Key)
		return found && (rest == "" || rest[0] == '/')
	}
	wanted := guarded.Key
	for name := range strings.SplitSeq(strings.TrimPrefix(p.Key, "/"), "/") {
		if rest, found := strings.CutPrefix(strings.TrimPrefix(wanted, "/"), name); found && (rest == "" || rest[0] == '/') {
			wanted = rest
		}
	}
	return p.unreadable || wanted == ""
}

// isPlain reports whether a path is its own key, but for a final slash.
func isPlain(path string) bool {
	last := byte(0)
	for _, c := range []byte(path) {
		switch {
		case c == '/' && (last == '/' || last == '.'):
			return false
		case (c < 'a' || c > 'z') && (c < '-' || c > '9') && c != '_':
			return false
		}
		last = c
	}
	return last != '.' && strings.HasPrefix(path, "/")
}

// decode undoes escapes until none is left, and reports whether it got that far. A bad escape stays as it is.
func decode(path string) (string, bool) {
	for range maxDecodings + 1 {
		out := make([]byte, 0, len(path))
		for i := 0; i < len(path); i++ {
			c := [1]byte{path[i]}
			if c[0] == '%' && i+2 < len(path) {
				if _, err := hex.Decode(c[:], []byte(path[i+1:i+3])); err == nil {
					i += 2
				}
			}
			out = append(out, c[0])
		}
		if len(out) == len(path) {
			return path, true
		}
		path = string(out)
	}
	return path, false
}

func fold(r rune) rune {
	switch {
	case r == '\\':
		return '/'
	case r != 0 && unicode.IsControl(r):
		return -1
	}
	// By way of the upper case, a dotless i is an i.
	return unicode.ToLower(unicode.ToUpper(r))
}

func endsName(r rune) bool { return strings.ContainsRune("/;#?\x00", r) || r == utf8.RuneError }

func trim(name string) string { return strings.TrimLeft(strings.TrimRight(name, ". "), " ") }

func keyOf(text string, withParameters bool) string {
	var key strings.Builder
	for segment := range strings.SplitSeq(text, "/") {
		if !withParameters {
			segment, _, _ = strings.Cut(segment, ";")
		}
		for name := range strings.FieldsFuncSeq(segment, endsName) {
			name = trim(name)
			if name != "" {
				key.WriteByte('/')
				key.WriteString(name)
			}
		}
	}
	return key.String()
}
