package migrate

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/plugin/migrate/differences"
	"github.com/tailspan/tailspan/internal/plugin/migrate/source"
)

// The labels of the official operator's Pods.
const (
	labelManaged         = "tailscale.com/managed"
	labelParentName      = "tailscale.com/parent-resource"
	labelParentNamespace = "tailscale.com/parent-resource-ns"
	labelParentType      = "tailscale.com/parent-resource-type"
)

const (
	keyMatchLabels       = "matchLabels"
	keyExpressions       = "matchExpressions"
	keyNamespaceSelector = "namespaceSelector"
	keyNamespaces        = "namespaces"
	keyLabelSelector     = "labelSelector"
	keyOperator          = "operator"
	keyValues            = "values"
)

var (
	podLabels = map[string]string{
		labelManaged: kube.LabelManagedBy, labelParentName: fleetid.LabelParentName,
		labelParentNamespace: fleetid.LabelParentNamespace, labelParentType: fleetid.LabelParentKind,
	}
	parentKinds = map[string][]any{
		"svc": {kinds.Service}, "ingress": {kinds.Ingress}, "connector": {kinds.Connector}, "peerrelay": {kinds.PeerRelay},
		"proxygroup": {kinds.IngressPool, kinds.EgressPool, kinds.APIServerProxy},
	}
)

// translation returns the key and the values that stand for a label's in Tailspan, or no key to leave it as it is.
// The values are nil where only the key is asked for.
type translation func(key string, values []any) (string, []any)

func translatePod(key string, values []any) (string, []any) {
	switch key {
	case labelManaged:
		return podLabels[key], []any{kube.ManagedBy}
	case labelParentType:
		var found []any
		for _, value := range values {
			if variable.MatchString(textAt(value)) {
				return "", nil
			}
			found = append(found, parentKinds[textAt(value)]...)
		}
		if len(found) == 0 && len(values) > 0 {
			return "", nil
		}
		return podLabels[key], found
	}
	return podLabels[key], values
}

// translateNamespace is for the label that has a namespace's name.
func (r *Result) translateNamespace(key string, values []any) (string, []any) {
	moved := r.moveNamespaces(values)
	if moved == nil || (key != corev1.LabelMetadataName && (key != keyName || len(values) > 1)) {
		return "", nil
	}
	return corev1.LabelMetadataName, moved
}

// moveNamespaces returns names with Tailspan's in place of the official operator's, or nil if that is not among them.
func (r *Result) moveNamespaces(names []any) []any {
	isOld := func(name any) bool { return slices.Contains(r.old.namespaces, textAt(name)) }
	i := slices.IndexFunc(names, isOld)
	if i < 0 || slices.Contains(names, any(r.options.Namespace)) {
		return nil
	}
	names = slices.Clone(names)
	names[i] = r.options.Namespace
	return slices.DeleteFunc(names, isOld)
}

// translate rewrites a label selector, and reports whether that changed it.
func translate(selector object, with translation) (changed bool) {
	for _, entry := range listAt(selector, keyExpressions) {
		rule := objectAt(entry)
		key, values := with(textAt(rule, "key"), listAt(rule, keyValues))
		if key == "" {
			continue
		}
		changed, rule["key"] = true, key
		if len(values) > 0 {
			rule[keyValues] = values
			// Other tools' Pods have the new key too.
			if operator := map[string]string{"Exists": "In", "DoesNotExist": "NotIn"}[textAt(rule, keyOperator)]; operator != "" {
				rule[keyOperator] = operator
			}
		}
	}
	labels := objectAt(selector, keyMatchLabels)
	// A Connector's Pods named the operator's own namespace here, and Tailspan's name none.
	if kind := textAt(labels, labelParentType); kind == "connector" {
		delete(labels, labelParentNamespace)
	}
	for _, old := range slices.Sorted(maps.Keys(labels)) {
		key, values := with(old, []any{labels[old]})
		if key == "" {
			continue
		}
		changed = true
		if len(values) == 1 {
			delete(labels, old)
			labels[key] = values[0]
			continue
		}
		remove(selector, keyMatchLabels, old)
		selector[keyExpressions] = append(listAt(selector, keyExpressions), object{"key": key, keyOperator: "In", keyValues: values})
	}
	return changed
}

// moveAffinities has the spread rules and the affinities that select the official Pods select Tailspan's.
func (c conversion) moveAffinities() {
	isClass := c.GetKind() == kinds.ProxyClass
	walk(c.fields, "", func(s spot) bool {
		term := objectAt(s.value)
		if term["topologyKey"] == nil || !c.moveTerm(term, isClass) {
			// An embedded class is converted by itself.
			return term[keyAPIVersion] != Official.String()
		}
		finding := differences.Finding{ID: differences.PodLabels, Effect: "selects the official operator's Pods"}
		finding.Advice = "write " + source.Inline(term)
		if isClass && c.isOfficial() {
			finding.Effect, finding.Advice = "selected the official operator's Pods", "it now selects Tailspan's"
			c.adjusted(s.path, "%s", finding.Message())
		} else {
			c.edited(s.path, "%s", finding.Message())
		}
		return false
	})
}

func (c conversion) moveTerm(term object, isClass bool) bool {
	isSpread := term["maxSkew"] != nil
	// A spread rule counts only the Pods of its own namespace, so another workload's cannot follow the proxies.
	if isSpread && !isClass && c.GetKind() != "" && c.GetKind() != kindHelmRelease {
		return false
	}
	selectsPods := translate(objectAt(term, keyLabelSelector), translatePod)
	changed := selectsPods
	for _, list := range []string{"matchLabelKeys", "mismatchLabelKeys"} {
		for i, key := range listAt(term, list) {
			if moved := podLabels[textAt(key)]; moved != "" {
				listAt(term, list)[i], changed = moved, true
			}
		}
	}
	if selectsPods || c.mayMeanProxies(term, isClass) {
		if moved := c.moveNamespaces(listAt(term, keyNamespaces)); moved != nil {
			term[keyNamespaces], changed = moved, true
		}
		changed = translate(objectAt(term, keyNamespaceSelector), c.translateNamespace) || changed
	}
	if selectsPods && !isClass && !isSpread && term[keyNamespaces] == nil && term[keyNamespaceSelector] == nil {
		term[keyNamespaces] = []any{c.options.Namespace}
	}
	return changed
}

// mayMeanProxies is for a term that has none of the official labels. The operator may share its namespace with other things.
func (c conversion) mayMeanProxies(term object, isClass bool) bool {
	wanted := objectAt(term, keyLabelSelector, keyMatchLabels)
	for key, value := range wanted {
		if isClass && equals(value)(valueAt(c.fields, keySpec, "statefulSet", "pod", "labels", key)) {
			return true
		}
	}
	selectsAll := len(wanted)+len(listAt(term, keyLabelSelector, keyExpressions)) == 0
	return (isClass || selectsAll) && strings.Contains(source.Inline([]any{term[keyNamespaces], term[keyNamespaceSelector]}), usualNamespace)
}
