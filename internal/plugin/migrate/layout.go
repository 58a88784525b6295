package migrate

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

const (
	kindKustomization = "Kustomization"
	keyTarget         = "target"
	keyMergePatches   = "patchesStrategicMerge"
)

// layout is how kustomizations put a repository's files together. Its paths are absolute and have no symbolic links.
type layout struct {
	// patches has the files that are patches, each with the name in its target, and targeted those that have a target.
	patches  map[string]string
	targeted map[string]bool
	// targets has the kinds that patches and replacements are aimed at.
	targets []string
	// includers has the directories of the kustomizations that list a file or a directory.
	includers map[string][]string
	// namespaces has the one that the kustomization in a directory sets.
	namespaces map[string]string
	// synced has the namespaces into which Flux or Argo CD apply each path. That is relative to a root that is not known.
	synced []sync
}

type sync struct {
	path, namespace string
	// overrides is set for Flux. Argo CD gives its namespace only to objects that have none.
	overrides bool
}

func isKustomization(name string) bool {
	return slices.Contains([]string{"kustomization.yaml", "kustomization.yml", kindKustomization}, filepath.Base(name))
}

func layoutOf(documents []Document) *layout {
	l := &layout{patches: map[string]string{}, targeted: map[string]bool{}, includers: map[string][]string{}, namespaces: map[string]string{}}
	for i := range documents {
		doc := &documents[i]
		spec := objectAt(doc.Object, keySpec)
		switch {
		case doc.file() == "":
			continue
		case isKustomization(doc.file()):
			l.addKustomization(filepath.Dir(doc.file()), doc.Object)
		case doc.GetKind() == kindKustomization:
			l.addSync(textAt(spec, "path"), textAt(spec, "targetNamespace"), true)
		case doc.GetKind() == "Application":
			for _, from := range append(slices.Clone(listAt(spec, "sources")), spec["source"]) {
				set := textAt(from, "kustomize", keyNamespace)
				l.addSync(textAt(from, "path"), cmp.Or(set, textAt(spec, "destination", keyNamespace)), set != "")
			}
		default:
			continue
		}
		walk(doc.Object, "", func(s spot) bool {
			if s.key == keyTarget || s.key == "select" {
				l.targets = append(l.targets, textAt(s.value, keyKind))
			}
			return true
		})
	}
	return l
}

func (l *layout) addKustomization(dir string, fields object) {
	l.namespaces[dir] = textAt(fields, keyNamespace)
	resolve := func(name any) string {
		if textAt(name) == "" {
			return ""
		}
		return realPath(filepath.Join(dir, textAt(name)))
	}
	for _, name := range slices.Concat(listAt(fields, "resources"), listAt(fields, "bases"), listAt(fields, "components")) {
		if path := resolve(name); path != "" {
			l.includers[path] = append(l.includers[path], dir)
		}
	}
	for _, patch := range slices.Concat(listAt(fields, "patches"), listAt(fields, keyMergePatches), listAt(fields, "patchesJson6902")) {
		if path := resolve(textAt(patch) + textAt(patch, "path")); path != "" {
			l.patches[path], l.targeted[path] = textAt(patch, keyTarget, keyName), objectAt(patch, keyTarget) != nil
		}
	}
}

func (l *layout) addSync(path, namespace string, overrides bool) {
	path = filepath.Clean(string(filepath.Separator) + path)
	if filepath.Dir(path) != path {
		l.synced = append(l.synced, sync{path, namespace, overrides})
	}
}

func (l *layout) hasTarget(u *unit) bool {
	return l.targeted[u.file()] || (u.inText && u.GetName() != u.target)
}

// place returns the namespaces that an object at a path ends up in, given the one that it has so far. "" is none.
func (l *layout) place(path, namespace string, through []string) (found []string) {
	if set := l.namespaces[path]; set != "" {
		namespace = set
	}
	for _, s := range l.synced {
		// Without a kustomization, both tools take the directory's files.
		if strings.HasSuffix(path, s.path) || (len(through)+len(l.includers[path]) == 0 && strings.HasSuffix(filepath.Dir(path), s.path)) {
			if s.overrides {
				found = append(found, cmp.Or(s.namespace, namespace))
			} else {
				found = append(found, cmp.Or(namespace, s.namespace))
			}
		}
	}
	for _, dir := range l.includers[path] {
		if !slices.Contains(through, dir) {
			found = append(found, l.place(dir, namespace, append(slices.Clip(through), dir))...)
		}
	}
	if len(found) == 0 {
		return []string{namespace}
	}
	return found
}

// namespacesOf returns the namespaces into which an object is applied, as far as they are known.
func (r *Result) namespacesOf(u *unit) []string {
	found := []string{u.GetNamespace()}
	if u.host == nil && u.file() != "" {
		found = r.layout.place(u.file(), u.GetNamespace(), nil)
	}
	found = slices.DeleteFunc(found, func(name string) bool { return name == "" })
	if len(found) == 0 && r.options.DefaultNamespace != "" {
		return []string{r.options.DefaultNamespace}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// scopeOf returns the directory of one cluster or overlay that a file is in, by the usual names, or "" for one that is shared.
func scopeOf(path string) string {
	steps := strings.Split(filepath.Dir(path), string(filepath.Separator))
	for i := len(steps) - 2; i >= 0; i-- {
		if slices.Contains([]string{"clusters", "overlays", "environments", "envs", "sites"}, steps[i]) {
			return filepath.Join(steps[:i+2]...)
		}
	}
	return ""
}

func sameDirectory(a, b string) bool { return filepath.Dir(a) == filepath.Dir(b) }

// nearness is higher the more directories two files are both in, and highest for two in the same one.
func nearness(a, b string) (count int) {
	as, bs := strings.Split(filepath.Dir(a), string(filepath.Separator)), strings.Split(filepath.Dir(b), string(filepath.Separator))
	for count < min(len(as), len(bs)) && as[count] == bs[count] {
		count++
	}
	if sameDirectory(a, b) {
		count++
	}
	return count
}

// nearest returns those of some objects that are nearest to a file.
func nearest(units []*unit, to string) []*unit {
	most := 0
	for _, u := range units {
		most = max(most, nearness(u.file(), to))
	}
	return slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return nearness(u.file(), to) < most })
}
