package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// object is a mapping as it was read. Conversion works on these, since a typed object can hold neither a variable in
// place of a number nor only the fields that a patch has.
type object = map[string]any

const (
	keyAPIVersion = "apiVersion"
	keyKind       = "kind"
	keyMetadata   = "metadata"
	keyName       = "name"
	keyNamespace  = "namespace"
	keySpec       = "spec"
)

func valueAt(value any, path ...string) any {
	for _, key := range path {
		fields, _ := value.(object)
		value = fields[key]
	}
	return value
}

// These return the zero value for a field that is missing or of another type.

func objectAt(value any, path ...string) object {
	found, _ := valueAt(value, path...).(object)
	return found
}

func listAt(value any, path ...string) []any {
	found, _ := valueAt(value, path...).([]any)
	return found
}

func textAt(value any, path ...string) string {
	found, _ := valueAt(value, path...).(string)
	return found
}

// ensure returns the mapping at a path, and makes it if there is none.
func ensure(fields object, path ...string) object {
	for _, key := range path {
		if objectAt(fields, key) == nil {
			fields[key] = object{}
		}
		fields = objectAt(fields, key)
	}
	return fields
}

// remove deletes a field, and the mappings that this leaves empty.
func remove(fields object, path ...string) {
	if len(path) > 1 {
		inner := objectAt(fields, path[0])
		if len(inner) == 0 {
			return
		}
		remove(inner, path[1:]...)
		if len(inner) > 0 {
			return
		}
	}
	delete(fields, path[0])
}

// overwrite gives a mapping another's content, for all who hold it.
func overwrite(fields, with object) {
	clear(fields)
	maps.Copy(fields, with)
}

func child(path, key string) string {
	if path == "" || key == "" {
		return path + key
	}
	return path + "." + key
}

func item(path string, index int) string { return fmt.Sprintf("%s[%d]", path, index) }

// within reports whether a path is another, or leads through it.
func within(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// rewrite returns a deep copy in which a function has replaced each string.
func rewrite(value any, path string, replace func(path, text string) any) any {
	switch v := value.(type) {
	case object:
		fields := make(object, len(v))
		for key, inner := range v {
			fields[key] = rewrite(inner, child(path, key), replace)
		}
		return fields
	case []any:
		list := make([]any, len(v))
		for i, inner := range v {
			list[i] = rewrite(inner, item(path, i), replace)
		}
		return list
	case string:
		return replace(path, v)
	}
	return value
}

func clone(fields object) object {
	return objectAt(rewrite(fields, "", func(_, text string) any { return text }))
}

// spot is a value, and where it is.
type spot struct {
	value any
	// key is the nearest one above it, and parent has that key.
	path, key string
	parent    object
	set       func(any)
}

// walk visits all that a mapping holds, in order. It goes into a value if visit returns true.
func walk(fields object, path string, visit func(spot) bool) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		spot{fields[key], child(path, key), key, fields, func(v any) { fields[key] = v }}.walk(visit)
	}
}

func (s spot) walk(visit func(spot) bool) {
	if !visit(s) {
		return
	}
	walk(objectAt(s.value), s.path, visit)
	list := listAt(s.value)
	for i := range list {
		spot{list[i], item(s.path, i), s.key, s.parent, func(v any) { list[i] = v }}.walk(visit)
	}
}
