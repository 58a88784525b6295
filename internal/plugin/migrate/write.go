package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/tailspan/tailspan/internal/plugin/migrate/source"
)

// PoliciesFile is where --write puts the TenantPolicies that objects need.
const PoliciesFile = "tailspan-tenant-policies.yaml"

// Change is a file's new content.
type Change struct {
	// Name is the file as it was given.
	Name string
	path string
	// before is nil for a new file.
	before, after []byte
}

// Changes returns the files that conversion alters. It uses up the documents that were converted.
func (r *Result) Changes() (changes []Change, err error) {
	var files []*file
	// edited has a comment for each part that has lost its object.
	edited := map[*part]string{}
	for _, u := range r.units {
		if u.host != nil || u.part == nil || (u.movedTo == "" && reflect.DeepEqual(u.fields, u.Object)) {
			continue
		}
		if !slices.Contains(files, u.part.file) {
			files = append(files, u.part.file)
		}
		edited[u.part] = ""
		if u.movedTo != "" {
			edited[u.part] = fmt.Sprintf("%s is now spec.dns of EgressPool %s.", u.Ref(), u.movedTo)
			u.fields = nil
		}
		overwrite(u.Object, u.fields)
	}
	for _, f := range files {
		change, fault := f.change(edited)
		changes, err = append(changes, change), errors.Join(err, fault)
	}
	return changes, err
}

func (f *file) change(edited map[*part]string) (Change, error) {
	if f.path == "" {
		return Change{}, fmt.Errorf("%s: is not a file, so --write cannot change it", f.name)
	}
	var read, text strings.Builder
	for _, p := range f.parts {
		read.WriteString(p.Text)
		comment, changes := edited[p]
		after, err := p.Text, error(nil)
		if value, isGone := tidy(p.root[""]); changes && isGone {
			after, err = p.Blank(comment, object{keyAPIVersion: "v1", keyKind: "List", "items": []any{}})
		} else if changes {
			after, err = p.Edit(value)
		}
		if err != nil {
			return Change{}, fmt.Errorf("%s:%d: %w", f.name, p.Line, err)
		}
		text.WriteString(after)
	}
	encoder := source.EncodingOf(f.raw).NewEncoder()
	if again, _ := encoder.String(read.String()); again != string(f.raw) {
		return Change{}, fmt.Errorf("%s: is not valid UTF-16; save the file as UTF-8", f.name)
	}
	after, err := encoder.String(text.String())
	return Change{Name: f.name, path: f.path, before: f.raw, after: []byte(after)}, err
}

// tidy takes the objects that have been emptied out of an array or a List, and reports whether the value is itself one.
func tidy(value any) (_ any, isGone bool) {
	switch v := value.(type) {
	case []any:
		kept := []any{}
		for _, entry := range v {
			if entry, isGone := tidy(entry); !isGone {
				kept = append(kept, entry)
			}
		}
		return kept, false
	case object:
		if listAt(v, "items") != nil && textAt(v, keyKind) != "" {
			v["items"], _ = tidy(v["items"])
			if v[keyAPIVersion] == Official.String() {
				v[keyAPIVersion], v[keyKind] = "v1", "List"
			}
		}
		return v, len(v) == 0
	}
	return value, false
}

// AppendTo adds documents to a file, which is made if there is none. It takes the changes so far, and returns all.
func AppendTo(changes []Change, name, documents string) ([]Change, error) {
	path := filepath.Join(realPath(filepath.Dir(name)), filepath.Base(name))
	before, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return append(changes, Change{Name: name, path: path, after: []byte(documents)}), nil
	} else if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(changes, func(c Change) bool { return c.path == realPath(name) })
	if i < 0 {
		i, changes = len(changes), append(changes, Change{Name: name, path: realPath(name), before: before, after: before})
	}
	encoding := source.EncodingOf(before)
	text, err := encoding.NewDecoder().String(string(changes[i].after))
	if err != nil {
		return nil, err
	}
	eol := source.LineBreak(text)
	text = strings.TrimSuffix(text, eol) + strings.ReplaceAll("\n---\n"+documents, "\n", eol)
	changes[i].after, err = encoding.NewEncoder().Bytes([]byte(text))
	return changes, err
}

// Write makes all the changes or none. Each file is replaced at once, by one with the same mode and owner.
func Write(changes []Change) (err error) {
	staged := make([]string, len(changes))
	defer func() {
		for _, name := range staged {
			_ = os.Remove(name)
		}
	}()
	for i, change := range changes {
		if now, _ := os.ReadFile(change.path); !bytes.Equal(now, change.before) {
			return fmt.Errorf("%s has changed since it was read; nothing was written", change.Name)
		}
		if staged[i], err = stage(change.path, change.after); err != nil {
			return fmt.Errorf("%s: %w; nothing was written", change.Name, err)
		}
	}
	for i, change := range changes {
		if err := os.Rename(staged[i], change.path); err != nil {
			return errors.Join(fmt.Errorf("%s: %w; the other files are put back", change.Name, err), undo(changes[:i]))
		}
	}
	return nil
}

func undo(changes []Change) (faults error) {
	for _, change := range changes {
		if change.before == nil {
			faults = errors.Join(faults, os.Remove(change.path))
			continue
		}
		staged, err := stage(change.path, change.before)
		if err == nil {
			err = os.Rename(staged, change.path)
		}
		faults = errors.Join(faults, err)
	}
	return faults
}

// stage writes a file beside another, to take its place.
func stage(path string, content []byte) (string, error) {
	staged, err := os.CreateTemp(filepath.Dir(path), ".tailspan-*")
	if err != nil {
		return "", err
	}
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode()
		keepOwner(staged, info)
	}
	_, err = staged.Write(content)
	return staged.Name(), errors.Join(err, staged.Chmod(mode), staged.Sync(), staged.Close())
}
