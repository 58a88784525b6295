package migrate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/plugin/migrate/differences"
)

// checkDifferences warns of each Service and Ingress that Tailspan would serve otherwise, and edits it where that helps.
func (r *Result) checkDifferences() {
	var (
		checked []*unit
		placed  []*unstructured.Unstructured
	)
	for _, u := range r.units {
		if kind := kinds.Named(u.GetKind()); kind.AsksForRoutes() && !kind.IsOwn() && u.GroupVersionKind().Group == kind.Group {
			obj := &unstructured.Unstructured{Object: clone(u.fields)}
			if namespaces := r.namespacesOf(u); len(namespaces) > 0 {
				obj.SetNamespace(namespaces[0])
			}
			checked, placed = append(checked, u), append(placed, obj)
		}
	}
	all := make(map[string][]*unstructured.Unstructured)
	for i, u := range checked {
		all[placed[i].GetNamespace()] = append(all[placed[i].GetNamespace()], placed[i])
		if u.patch && asksForTailnet.MatchString(u.part.Text) {
			r.Unchecked = append(r.Unchecked, u.part.file.name)
		}
	}
	installations := map[string]differences.Installation{}
	for namespace, objects := range all {
		installations[namespace] = differences.Installation{
			Ingresses: differences.Ingresses(objects...), DefaultLoadBalancer: r.old.defaultLoadBalancer,
		}
	}
	groups := r.unitsOf(KindProxyGroup)
	for i, u := range checked {
		// A patch shows too little of its object to judge by.
		if u.patch {
			continue
		}
		c := conversion{r, u}
		for _, finding := range append(differences.Check(placed[i], installations[placed[i].GetNamespace()]), c.checkTags(groups)...) {
			c.applyFinding(finding)
		}
	}
}

// checkTags finds a Tailscale Service that would take its pool's tags in place of the default ones.
func (c conversion) checkTags(groups []*unit) []differences.Finding {
	pool := annotation.Get(c.Document, annotation.ProxyGroup)
	if pool == "" || annotation.Get(c.Document, annotation.Tags) != "" {
		return nil
	}
	for _, group := range c.named(groups, pool) {
		var tags []string
		for _, tag := range listAt(group.Object, keySpec, "tags") {
			tags = append(tags, textAt(tag))
		}
		usual := strings.Split(c.old.tags(), ",")
		slices.Sort(tags)
		if textAt(group.Object, keySpec, "type") != typeIngress || len(tags) == 0 ||
			slices.Equal(tags, slices.Sorted(slices.Values(usual))) {
			continue
		}
		finding := differences.Finding{ID: differences.ServiceTags, Field: annotation.Path(annotation.Tags).String(),
			Effect: "its Tailscale Service gets the pool's " + strings.Join(tags, ",") + " in place of the official operator's default tags",
			Advice: "set this to those, which are usually " + usualTag}
		// A guess could open the Service to others.
		if len(c.old.defaultTags) == 1 {
			finding.Advice = "set this to " + c.old.tags()
			finding.Edits = []differences.Edit{{Path: []string{keyMetadata, "annotations", annotation.Tags}, Value: c.old.tags()}}
		}
		return []differences.Finding{finding}
	}
	return nil
}

func (c conversion) applyFinding(finding differences.Finding) {
	applied := len(finding.Edits) > 0
	for _, edit := range finding.Edits {
		applied = edit.Apply(c.current()) == nil && applied
	}
	switch {
	case !applied:
		note := c.note(finding.Field, "%s", finding.Message())
		note.Lost, note.Differs = finding.Lost, true
	case c.isOfficial() && !c.options.Write:
		c.differs(finding.Field, "%s; the converted object has this change", finding.Message())
	default:
		c.edited(finding.Field, "%s", finding.Message())
	}
}
