package migrate

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/plugin/migrate/source"
)

// unit is a document, or an object inside one, on its way to what it is to be.
type unit struct {
	// Document is what it was.
	*Document
	fields object
	// typed is set once it has been converted. It lacks the values that have variables.
	typed client.Object

	// host is the document that it is inside of, and inText is set if it is YAML in one of that one's strings.
	host   *unit
	inText bool
	guests []*unit
	// finishers put the guests' changes back into those strings.
	finishers []func()

	// patch is set if it has only some fields of another object. target is that one's name, if a kustomization gives it.
	patch  bool
	target string

	// absorbed are the DNSConfigs that have become part of it. One of those has the name of its pool in movedTo.
	absorbed []*Document
	movedTo  string
	// handled has the paths that have a note already.
	handled []string
}

func (u *unit) name() string {
	if u.GetKind() == "" || u.GetName() == "" {
		return u.Source
	}
	return u.Ref().String()
}

func (u *unit) family() []*unit { return append([]*unit{u}, u.guests...) }

// current returns the object as it is by now.
func (u *unit) current() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: u.fields}
}

func (r *Result) addDocument(doc *Document) {
	// Its schema has examples of anything, and it may be very large.
	if doc.GetKind() == "CustomResourceDefinition" {
		r.Others++
		return
	}
	if doc.GetKind() == kindNamespace {
		r.namespaceLabels[doc.GetName()] = labels.Merge(r.namespaceLabels[doc.GetName()], doc.GetLabels())
	}
	u := &unit{Document: doc, fields: clone(doc.Object)}
	u.target, u.patch = r.layout.patches[doc.file()]
	r.units = append(r.units, u)
	if doc.part != nil && doc.GroupVersionKind().Group != Official.Group {
		conversion{r, u}.findGuests(u.fields, unit{patch: u.patch})
	}
}

// findGuests finds the objects in a document, as in a chart's values, a playbook or a kustomization's patches.
func (c conversion) findGuests(fields object, like unit) {
	walk(fields, "", func(s spot) bool {
		if text, ok := s.value.(string); ok && strings.Contains(text, Official.String()) && strings.Contains(text, keyKind) {
			c.findInText(s, text)
		}
		inner := objectAt(s.value)
		if textAt(inner, keyAPIVersion) == "" || textAt(inner, keyKind) == "" || objectAt(inner, keyMetadata) == nil {
			return true
		}
		guest := like
		guest.Document = &Document{Unstructured: unstructured.Unstructured{Object: clone(inner)}, Source: c.Source, part: c.part}
		guest.fields, guest.host = inner, c.unit
		c.units, c.guests = append(c.units, &guest), append(c.guests, &guest)
		return guest.GroupVersionKind().Group != Official.Group
	})
}

func (c conversion) findInText(s spot, text string) {
	like := unit{inText: true, patch: s.key == "patch" || s.key == keyMergePatches, target: textAt(s.parent, keyTarget, keyName)}
	parts := source.Split(text)
	before, after := make([]object, len(parts)), make([]object, len(parts))
	for i, p := range parts {
		// What cannot be read stays, and is named as a leftover.
		value, _, _ := p.Parse()
		before[i] = object{"": value}
		after[i] = clone(before[i])
		c.findGuests(after[i], like)
	}
	c.finishers = append(c.finishers, func() {
		texts := make([]string, len(parts))
		for i, p := range parts {
			texts[i] = p.Text
			if reflect.DeepEqual(before[i], after[i]) {
				continue
			}
			if edited, err := p.Edit(after[i][""]); err == nil {
				texts[i] = edited
			}
		}
		s.set(strings.Join(texts, ""))
	})
}

// unitsOf returns the whole objects that were of some kinds.
func (r *Result) unitsOf(kind ...string) []*unit {
	return slices.DeleteFunc(slices.Clone(r.units), func(u *unit) bool { return u.patch || !slices.Contains(kind, u.GetKind()) })
}
