package migrate

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailspan/tailspan/internal/plugin/migrate/source"
)

const maxInputBytes = 64 << 20

// Document is one Kubernetes object of any kind.
type Document struct {
	unstructured.Unstructured
	// Source says where it was read, for messages.
	Source string

	// part is nil for an object of the cluster.
	part *part
	// loose is set for a value that is no object, but may hold some, as a chart's values do. Object is then the part's root.
	loose bool
}

// file is what was read from one place.
type file struct {
	name string
	// path is absolute and has no symbolic links. It is blank for a stream.
	path  string
	raw   []byte
	parts []*part
}

// part is one top-level value of a file.
type part struct {
	source.Part
	file *file
	// root has the value under the key "". Its documents' objects are parts of it, and not copies.
	root object
}

// ReadPath reads a file, or every YAML and JSON file in and below a directory. All must hold only objects.
func ReadPath(path string) ([]Document, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return readFile(path)
	}
	var documents []Document
	root := filepath.Clean(path) + string(filepath.Separator)
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != root && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir() || !isManifest(name):
			return nil
		}
		found, err := readFile(name)
		documents = append(documents, found...)
		return err
	})
	return documents, err
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) || isKustomization(name)
}

func readFile(name string) ([]Document, error) {
	f, err := openFile(name)
	if err != nil {
		return nil, err
	}
	return f.objects()
}

// Read returns the objects in YAML or JSON, with every List and array opened.
func Read(name string, r io.Reader) ([]Document, error) {
	f, err := newFile(name, r)
	if err != nil {
		return nil, err
	}
	return f.objects()
}

func openFile(name string) (*file, error) {
	opened, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	f, err := newFile(name, opened)
	if err != nil {
		return nil, err
	}
	// A pipe, as from a shell's <( ), has no path.
	if info, err := opened.Stat(); err == nil && info.Mode().IsRegular() {
		f.path = realPath(name)
	}
	return f, nil
}

// realPath returns "" for what does not exist.
func realPath(name string) string {
	path, _ := filepath.Abs(name)
	path, _ = filepath.EvalSymlinks(path)
	return path
}

func newFile(name string, r io.Reader) (*file, error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxInputBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(raw) > maxInputBytes {
		return nil, fmt.Errorf("%s: is larger than %d MiB; split it", name, maxInputBytes>>20)
	}
	text, err := source.EncodingOf(raw).NewDecoder().Bytes(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	f := &file{name: name, raw: raw}
	for _, p := range source.Split(string(text)) {
		f.parts = append(f.parts, &part{Part: p, file: f})
	}
	return f, nil
}

func (f *file) objects() (documents []Document, _ error) {
	for _, p := range f.parts {
		where, err := p.parse()
		if err == nil {
			documents, err = p.appendObjects(documents, where, p.root[""])
		}
		if err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// parse sets the root, and returns the place of its value for messages.
func (p *part) parse() (where string, _ error) {
	value, line, err := p.Parse()
	if err != nil {
		return "", fmt.Errorf("%s: %w", p.file.name, err)
	}
	p.root = object{"": value}
	return fmt.Sprintf("%s:%d", p.file.name, line), nil
}

func (p *part) appendObjects(documents []Document, where string, content any) ([]Document, error) {
	items, isArray := content.([]any)
	fields, _ := content.(object)
	doc := Document{Unstructured: unstructured.Unstructured{Object: fields}, Source: where, part: p}
	itemKind, isList := strings.CutSuffix(doc.GetKind(), "List")
	_, hasItems := fields["items"]
	// kubectl takes anything that has items for a list, so a misspelt kind must not hide them.
	isList = isList || doc.GetName() == ""
	switch {
	case content == nil:
		return documents, nil
	case isArray:
	case doc.GetKind() == "" || doc.GetAPIVersion() == "":
		return nil, fmt.Errorf("%s: is not a Kubernetes object; give it an apiVersion and a kind, or take it out", where)
	case isList && hasItems:
		items, isArray = fields["items"].([]any)
		if !isArray && fields["items"] != nil {
			return nil, fmt.Errorf("%s: items is not a list; start each object with a dash", where)
		}
	default:
		return append(documents, doc), nil
	}
	for i, content := range items {
		// The items of a typed list need not repeat its kind.
		if entry, ok := content.(object); ok && entry[keyKind] == nil && itemKind != "" {
			entry[keyAPIVersion], entry[keyKind] = doc.GetAPIVersion(), itemKind
		}
		var err error
		if documents, err = p.appendObjects(documents, fmt.Sprintf("%s, item %d", where, i+1), content); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// file returns the path of the document's file, or "" if it has none.
func (d *Document) file() string {
	if d.part == nil {
		return ""
	}
	return d.part.file.path
}
