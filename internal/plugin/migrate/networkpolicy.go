package migrate

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/plugin/migrate/differences"
	"github.com/tailspan/tailspan/internal/plugin/migrate/source"
)

const keyPodSelector = "podSelector"

// checkPeers prints the change for each network policy that goes by the official Pods or their namespace. Whom a
// workload admits is for its owner to decide, so nothing is edited.
func (c conversion) checkPeers() {
	walk(c.fields, "", func(s spot) bool {
		peers := listAt(s.value)
		switch {
		case (s.key == "from" || s.key == "to") && slices.ContainsFunc(peers, hasSelector):
			for i, peer := range peers {
				c.checkPeer(item(s.path, i), objectAt(peer), peers)
			}
		case peers != nil && (s.key == "fromEndpoints" || s.key == "toEndpoints"):
			for i, peer := range peers {
				moved := clone(objectAt(peer))
				if translate(moved, c.translateCilium) && !slices.ContainsFunc(peers, equals(moved)) {
					c.shutsOut(item(s.path, i), differences.Namespace, moved)
				}
			}
		case (s.path == "spec.podSelector" || s.key == "endpointSelector") && strings.HasSuffix(c.GetKind(), "NetworkPolicy"):
			c.checkSubject(s)
		default:
			return true
		}
		c.handled = append(c.handled, s.path)
		return false
	})
}

func hasSelector(peer any) bool {
	return objectAt(peer, keyPodSelector) != nil || objectAt(peer, keyNamespaceSelector) != nil
}

func equals(value any) func(any) bool {
	return func(other any) bool { return reflect.DeepEqual(value, other) }
}

func (c conversion) checkPeer(path string, peer object, peers []any) {
	pods, namespaces := clone(objectAt(peer, keyPodSelector)), objectAt(peer, keyNamespaceSelector)
	byLabel := translate(pods, translatePod) || namesOfficial.MatchString(source.Inline(pods))
	if namespaces == nil && !byLabel {
		return
	}
	ours := c.selects(namespaces, c.options.Namespace)
	i := slices.IndexFunc(c.old.namespaces, func(name string) bool { return c.selects(namespaces, name) })
	moved := object{keyNamespaceSelector: object{keyMatchLabels: object{corev1.LabelMetadataName: c.options.Namespace}}}
	selectsAll := len(pods) == 0
	if !selectsAll {
		c.keepCarriedLabels(pods)
		moved[keyPodSelector] = pods
	}
	covers := func(other any) bool {
		selected := objectAt(other, keyPodSelector)
		return c.selects(objectAt(other, keyNamespaceSelector), c.options.Namespace) && (len(selected) == 0 || reflect.DeepEqual(selected, pods))
	}
	switch text := source.Inline(peer); {
	case ours && (strings.Contains(text, "NotIn") || strings.Contains(text, "DoesNotExist")) && (byLabel || i < 0):
		c.differs(path, "%s", differences.Finding{ID: differences.Namespace,
			Effect: "leaves out the official operator's Pods, but will admit Tailspan's proxies",
			Advice: "leave out the namespace " + c.options.Namespace + " too"}.Message())
	case slices.ContainsFunc(peers, covers):
	case byLabel:
		c.shutsOut(path, differences.PodLabels, moved)
	// In a namespace that the operator shares, other labels are likely another workload's.
	case i >= 0 && (selectsAll || strings.Contains(c.old.namespaces[i], usualNamespace)):
		c.shutsOut(path, differences.Namespace, moved)
	}
}

// keepCarriedLabels takes out of a selector the labels that no Pod of Tailspan's will have.
func (r *Result) keepCarriedLabels(selector object) {
	classes := r.unitsOf(kinds.ProxyClass)
	for key := range objectAt(selector, keyMatchLabels) {
		sets := func(u *unit) bool { return valueAt(u.fields, keySpec, "statefulSet", "pod", "labels", key) != nil }
		if key != kube.LabelManagedBy && !strings.HasPrefix(key, "tailspan.dev/") && !slices.ContainsFunc(classes, sets) {
			remove(selector, keyMatchLabels, key)
		}
	}
	if len(selector) == 0 {
		selector[keyMatchLabels] = object{kube.LabelManagedBy: kube.ManagedBy}
	}
}

func (c conversion) shutsOut(path string, id differences.ID, peer object) {
	effect := "selects the official operator's Pods, so the policy will shut out Tailspan's proxies"
	denies := strings.Contains(path, "Deny")
	if denies {
		effect = "selects the official operator's Pods, so the policy will not hold Tailspan's proxies back"
	}
	advice := "before the move, add beside it " + source.Inline(peer)
	note := c.note(path, "%s", differences.Finding{ID: id, Effect: effect, Advice: advice}.Message())
	note.Differs, note.ShutsOut = true, !denies
}

// checkSubject warns of a policy that guards the official Pods themselves.
func (c conversion) checkSubject(s spot) {
	selector := clone(objectAt(s.value))
	inTheirs := slices.ContainsFunc(c.namespacesOf(c.unit), func(name string) bool {
		return slices.Contains(c.old.namespaces, name) && strings.Contains(name, usualNamespace)
	})
	isEmpty := len(objectAt(selector, keyMatchLabels))+len(listAt(selector, keyExpressions)) == 0
	if translate(selector, c.translateCilium) || (inTheirs && isEmpty) {
		c.differs(s.path, "%s", differences.Finding{ID: differences.PodLabels,
			Effect: "applies to the official operator's Pods, and will not to Tailspan's proxies",
			Advice: "copy the policy to the namespace " + c.options.Namespace + " with " + source.Inline(selector) +
				", or install Tailspan's own policies"}.Message())
	}
}

// translateCilium is for Cilium's selectors, which have a namespace's labels too, and may say where each label is from.
func (c conversion) translateCilium(key string, values []any) (string, []any) {
	const ofNamespace = "io.cilium.k8s.namespace.labels."
	prefix := key[:strings.Index(key, ":")+1]
	key = key[len(prefix):]
	if label, ok := strings.CutPrefix(key, ofNamespace); ok {
		prefix += ofNamespace
		key, values = c.translateNamespace(label, values)
	} else if key != "io.kubernetes.pod.namespace" {
		key, values = translatePod(key, values)
	} else {
		values = c.moveNamespaces(values)
		if values == nil {
			key = ""
		}
	}
	if key == "" {
		return "", nil
	}
	return prefix + key, values
}

// selects reports whether a selector matches a namespace, by its name and by the labels that the input gives it.
func (r *Result) selects(fields object, namespace string) bool {
	var selector metav1.LabelSelector
	data, _ := json.Marshal(fields)
	if fields == nil || json.Unmarshal(data, &selector) != nil {
		return false
	}
	have := labels.Set{corev1.LabelMetadataName: namespace}
	// Older policies go by this label, which an admin sets by hand.
	if namespace != r.options.Namespace {
		have[keyName] = namespace
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	return err == nil && parsed.Matches(labels.Merge(have, r.namespaceLabels[namespace]))
}
