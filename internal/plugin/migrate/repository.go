package migrate

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailspan/tailspan/internal/plugin/migrate/source"
)

// largeFile is the size above which a file in a directory is parsed only if it has one of the official operator's words.
const largeFile = 2 << 20

// Why something in a directory is skipped.
const (
	skipNoObject  = "not Kubernetes objects"
	skipNoYAML    = "templates, or not valid YAML or JSON"
	skipEncrypted = "encrypted with SOPS"
	skipHidden    = "in hidden directories"
	skipLarge     = "very large"
	skipLink      = "links that lead nowhere or outside, or not files"
)

var (
	// tools' own directories hold nothing that a person wrote.
	toolDirectories = []string{".git", ".hg", ".svn", ".jj", ".terraform", ".venv", ".direnv", "node_modules"}
	prose           = []string{".md", ".mdx", ".markdown", ".rst", ".adoc", ".txt"}

	hidden       = regexp.MustCompile(`(^|/)\.[^/]*/`)
	officialLine = regexp.MustCompile(`(?m)^[^#\n]*\bapiVersion\W+tailscale\.com\b`)
	templated    = regexp.MustCompile(`\{\{|\{%|%\{|<%|#@|(?m:^\s*\$\{)`)
)

// Input is what files and directories hold. A file that is named must hold only objects; a directory may hold anything.
type Input struct {
	Documents []Document
	// Notes name what was skipped although it may concern the official operator.
	Notes []Note
	// Exclude has patterns of the files and directories to pass over, by their names or their paths below a directory.
	Exclude []string
	// Write keeps to the files that are inside the directories.
	Write bool

	skipped   map[string][]string
	unchecked []string
	// seen has the paths that were read, and passed the name of each that was not.
	seen   map[string]bool
	passed map[string]string
}

// Add reads a file, or a directory and all below it.
func (in *Input) Add(path string) error {
	if in.seen == nil {
		in.seen, in.passed, in.skipped = map[string]bool{}, map[string]string{}, map[string][]string{}
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return in.addDirectory(path)
	}
	f, err := openFile(path)
	if err != nil || in.seen[f.path] {
		return err
	}
	in.markRead(f.path)
	if isKustomization(path) || f.isEncrypted() {
		return in.addLeniently(f)
	}
	found, err := f.objects()
	in.Documents = append(in.Documents, found...)
	return err
}

func (in *Input) addDirectory(path string) error {
	var faults error
	root, inside := filepath.Clean(path)+string(filepath.Separator), realPath(path)
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		below, _ := filepath.Rel(root, name)
		below = filepath.ToSlash(below)
		switch {
		case name == root:
			return err
		case err != nil:
			in.warn(name, "was not read: %v", err)
		case entry.IsDir() && (in.excludes(below) || slices.Contains(toolDirectories, entry.Name())):
			return fs.SkipDir
		case !entry.IsDir() && !in.excludes(below):
			faults = errors.Join(faults, in.addEntry(name, below, inside))
		}
		return nil
	})
	return errors.Join(err, faults)
}

func (in *Input) excludes(below string) bool {
	return slices.ContainsFunc(in.Exclude, func(pattern string) bool {
		byPath, _ := filepath.Match(filepath.Clean(pattern), filepath.FromSlash(below))
		byName, _ := filepath.Match(filepath.Clean(pattern), filepath.Base(below))
		return byPath || byName
	})
}

func (in *Input) addEntry(name, below, root string) error {
	path := realPath(name)
	info, err := os.Stat(name)
	within, _ := filepath.Rel(root, path)
	outside := !filepath.IsLocal(within)
	switch {
	case err != nil || (!info.IsDir() && !info.Mode().IsRegular()):
		in.skip(skipLink, name)
	case info.IsDir() && outside:
		in.warn(name, "is a link to a directory outside, and was not followed; name it with another -f if it has manifests")
	case info.IsDir() || in.seen[path] || slices.Contains(prose, strings.ToLower(filepath.Ext(name))):
	case hidden.MatchString(below):
		in.passed[path] = name
		if isManifest(name) {
			in.skip(skipHidden, name)
		}
		in.search(name, "is in a hidden directory; name that with another -f")
	case !isManifest(name):
		in.passed[path] = name
		in.search(name, "is not a YAML or JSON file; "+renderIt)
	case outside && in.Write:
		in.passed[path] = name
		in.skip(skipLink, name)
		in.search(name, "is a link to a file outside; name that with another -f")
	case info.Size() > maxInputBytes:
		in.skip(skipLarge, name)
		in.search(name, fmt.Sprintf("is larger than %d MiB; split it", maxInputBytes>>20))
	case info.Size() > largeFile && !in.contains(name, "tailscale"):
		in.skip(skipLarge, name)
	default:
		in.markRead(path)
		f, err := openFile(name)
		if err != nil {
			in.warn(name, "was not read: %v", err)
			return nil
		}
		return in.addLeniently(f)
	}
	return nil
}

// markRead takes back what was said of a file that another -f has now named.
func (in *Input) markRead(path string) {
	in.seen[path] = path != ""
	if name := in.passed[path]; name != "" {
		in.Notes = slices.DeleteFunc(in.Notes, func(n Note) bool { return n.Object == name })
		for why, names := range in.skipped {
			in.skipped[why] = slices.DeleteFunc(names, func(skipped string) bool { return skipped == name })
		}
		maps.DeleteFunc(in.skipped, func(_ string, names []string) bool { return len(names) == 0 })
	}
}

const renderIt = "edit it by hand, after what `kubectl tailspan migrate -f -` prints for its output"

func (in *Input) addLeniently(f *file) (faults error) {
	if f.isEncrypted() {
		in.skip(skipEncrypted, f.name)
		if slices.ContainsFunc(f.parts, func(p *part) bool { return mayHideOfficial.MatchString(p.Text) }) {
			in.warn(f.name, "may hold the official operator's objects, but is encrypted; decrypt it, convert it and encrypt it again")
		}
		return nil
	}
	for _, p := range f.parts {
		where, err := p.parse()
		if err != nil {
			faults = errors.Join(faults, in.addUnparsed(p, err))
			continue
		}
		found, err := p.appendObjects(nil, where, p.root[""])
		if fields, ok := p.root[""].(object); err != nil && ok && isKustomization(f.name) {
			found = []Document{{Unstructured: unstructured.Unstructured{Object: fields}, Source: where, part: p}}
		} else if err != nil {
			found = []Document{{Unstructured: unstructured.Unstructured{Object: p.root}, Source: where, part: p, loose: true}}
			in.skip(skipNoObject, f.name)
		}
		in.Documents = append(in.Documents, found...)
	}
	return faults
}

// addUnparsed fails only for an official object with a mistake in it.
func (in *Input) addUnparsed(p *part, cause error) error {
	isTemplate := templated.MatchString(p.Text) || slices.Contains(strings.Split(filepath.ToSlash(p.file.name), "/"), "templates")
	where := fmt.Sprintf("%s:%d", p.file.name, p.Line)
	switch {
	case !isTemplate && officialLine.MatchString(p.Text):
		return cause
	case isTemplate && (namesOfficial.MatchString(p.Text) || officialKind.MatchString(p.Text)):
		in.warn(where, "names the official operator's objects or Pods, but is a template; "+renderIt)
	case namesOfficial.MatchString(p.Text):
		in.warn(where, "names the official operator's objects or Pods, but cannot be read: %v", cause)
	case asksForTailnet.MatchString(p.Text):
		in.unchecked = append(in.unchecked, p.file.name)
	}
	in.skip(skipNoYAML, p.file.name)
	return nil
}

var (
	sopsKey = regexp.MustCompile(`\bmac"?: *"?ENC\[`)
	// SOPS leaves the keys readable, and may encrypt the kind.
	mayHideOfficial = regexp.MustCompile(`tailscale\.com/|(?s:\bkind"?: *"?ENC\[.*\bspec"?:)`)
	officialKind    = regexp.MustCompile(`\bkind\W+(ProxyGroup|ProxyGroupPolicy)\b`)
)

// isEncrypted reports whether SOPS has signed the file, so that any edit would make it unreadable.
func (f *file) isEncrypted() bool {
	return slices.ContainsFunc(f.parts, func(p *part) bool {
		if !sopsKey.MatchString(p.Text) {
			return false
		}
		value, _, _ := p.Parse()
		return textAt(value, "sops", "mac") != ""
	})
}

// search warns of a file that is not read, if it names the official API.
func (in *Input) search(name, why string) {
	if in.contains(name, Official.String()) {
		in.warn(name, "names %s, but %s", Official, why)
	}
}

// contains looks through a text file of any size.
func (in *Input) contains(name, word string) bool {
	opened, err := os.Open(name)
	if err != nil {
		in.warn(name, "was not read: %v", err)
		return false
	}
	defer func() { _ = opened.Close() }()
	raw := bufio.NewReader(opened)
	start, _ := raw.Peek(2)
	text := transform.NewReader(raw, source.EncodingOf(start).NewDecoder())
	for window, kept := make([]byte, 64<<10), 0; ; kept = copy(window, window[len(window)-len(word):]) {
		n, err := io.ReadFull(text, window[kept:])
		if kept == 0 && bytes.IndexByte(window[:n], 0) >= 0 && !isManifest(name) {
			return false
		}
		if found := bytes.Contains(window[:kept+n], []byte(word)); found || err != nil {
			return found
		}
	}
}

func (in *Input) warn(where, format string, args ...any) {
	in.Notes = append(in.Notes, Note{Object: where, Message: fmt.Sprintf(format, args...), Lost: true})
}

func (in *Input) skip(why, name string) { in.skipped[why] = append(in.skipped[why], name) }

// Skipped has a line for each reason why files, or some of their documents, were skipped.
func (in *Input) Skipped() []string {
	lines := make([]string, 0, len(in.skipped))
	for _, why := range slices.Sorted(maps.Keys(in.skipped)) {
		names := slices.Compact(in.skipped[why])
		lines = append(lines, fmt.Sprintf("Skipped, as %s: %d of the files (%s).", why, len(names), some(names)))
	}
	return lines
}

// Unchecked names the templates that may make a Service or an Ingress for the tailnet.
func (in *Input) Unchecked() []string { return in.unchecked }

// some lists the first few of some names.
func some(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
