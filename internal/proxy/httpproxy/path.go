package httpproxy

import (
	"net/url"
	"strings"

	"github.com/tailspan/tailspan/internal/routes"
)

// cleanPath is a path with no empty or dot segments, in two spellings that have the same segments.
type cleanPath struct {
	// escaped keeps the client's escapes, and is what the backend gets.
	escaped string
	// key is what rules are compared with. It is decoded, but for slashes and percent signs inside a segment.
	key string
}

var keyEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// normalize cleans an escaped path. It fails for one that a backend could take to lead somewhere else than it
// seems to, which no cleaning makes safe.
func normalize(escaped string) (cleanPath, bool) {
	if !strings.HasPrefix(escaped, "/") {
		return cleanPath{"/", "/"}, escaped == ""
	}
	if !strings.ContainsAny(escaped, `%\`) && !strings.Contains(escaped, "//") && !strings.Contains(escaped, "/.") {
		return cleanPath{escaped, escaped}, true
	}
	var raw, keys []string
	directory := false
	for segment := range strings.SplitSeq(escaped[1:], "/") {
		decoded, err := url.PathUnescape(segment)
		directory = decoded == "" || decoded == "." || decoded == ".."
		switch {
		case err != nil:
			return cleanPath{}, false
		case decoded == ".." && len(raw) > 0:
			raw, keys = raw[:len(raw)-1], keys[:len(keys)-1]
		case directory:
		case hidesTraversal(decoded):
			return cleanPath{}, false
		default:
			raw, keys = append(raw, segment), append(keys, keyEscaper.Replace(decoded))
		}
	}
	if directory {
		raw, keys = append(raw, ""), append(keys, "")
	}
	return cleanPath{"/" + strings.Join(raw, "/"), "/" + strings.Join(keys, "/")}, true
}

// hidesTraversal reports whether a segment holds ".." for a backend that splits at escaped slashes or at
// backslashes, or that drops ";parameters".
func hidesTraversal(segment string) bool {
	for part := range strings.FieldsFuncSeq(segment, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(part, ";"); name == ".." {
			return true
		}
	}
	return strings.ContainsRune(segment, 0)
}

// escapeLiteral escapes what a user left bare in a path, and keeps their escapes.
func escapeLiteral(path string) string {
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		decoded, err := url.PathUnescape(segment)
		if err != nil {
			decoded = segment
		}
		segments[i] = strings.ReplaceAll((&url.URL{Path: decoded}).EscapedPath(), "/", "%2F")
	}
	return strings.Join(segments, "/")
}

// rewritePath applies a rewrite to an escaped path, of which the rule matched the first depth segments.
func rewritePath(path string, depth int, rewrite *routes.Rewrite) string {
	switch {
	case rewrite.Path != "":
		return escapeLiteral(rewrite.Path)
	case rewrite.Prefix == "":
		return path
	}
	for range depth {
		next := strings.IndexByte(path[1:], '/')
		if next < 0 {
			path = ""
			break
		}
		path = path[next+1:]
	}
	if path = strings.TrimSuffix(escapeLiteral(rewrite.Prefix), "/") + path; path == "" {
		return "/"
	}
	return path
}

func setPath(u *url.URL, escaped string) {
	// Every caller's path comes from normalize or escapeLiteral, so it decodes.
	u.Path, _ = url.PathUnescape(escaped)
	u.RawPath = escaped
}
