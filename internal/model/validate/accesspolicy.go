package validate

import (
	"maps"
	"regexp"
	"slices"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailspan/tailspan/api/common"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
)

// targetKinds are those that an AccessPolicy attaches to.
var targetKinds = map[string]struct {
	group    string
	hasPaths bool
}{
	"Service": {corev1.GroupName, false}, "Ingress": {networkingv1.GroupName, true},
	"Gateway": {gwv1.GroupName, true}, "ListenerSet": {gwv1.GroupName, true},
	"HTTPRoute": {gwv1.GroupName, true}, "GRPCRoute": {gwv1.GroupName, true},
	"TLSRoute": {gwv1.GroupName, false}, "TCPRoute": {gwv1.GroupName, false}, "UDPRoute": {gwv1.GroupName, false},
}

// TargetGroup returns the API group of a kind that an AccessPolicy attaches to.
func TargetGroup(kind string) string { return targetKinds[kind].group }

// textRule is what a kind of text must look like.
type textRule struct {
	limit   int
	pattern *regexp.Regexp
	fix     string
}

var (
	nameRule = textRule{253, regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`),
		"write one name from this namespace, in lower-case letters, digits, dashes and dots"}
	pathRule = textRule{256, regexp.MustCompile(`^/[^*?#%;\\[:space:][:cntrl:]]*$`),
		"write a plain path such as /admin, which covers all below it: no wildcard, query, escape, space, or empty or dot segment"}
	userRule = textRule{254, regexp.MustCompile(`^([*]@[^@*:,[:space:][:cntrl:]]+|[^*:,[:space:][:cntrl:]]+)$`),
		"write one login name, such as dev@example.com, or *@example.com; for a group, grant it a capability"}
	tagRule = textRule{maxTagBytes, tagPattern,
		"write tag:<name>, where the name starts with a letter and has only letters, digits and dashes"}
	capabilityRule = textRule{253, regexp.MustCompile(`^([a-zA-Z0-9-]+[.])+[a-zA-Z0-9-]+/[a-zA-Z0-9._/-]+$`),
		"write <domain>/<name>, such as example.com/cap/billing"}

	oddSegment = regexp.MustCompile(`//|/[.][.]?(/|$)`)
)

func (r textRule) check(path *field.Path, text string) field.ErrorList {
	switch {
	case utf8.RuneCountInString(text) > r.limit:
		return field.ErrorList{field.TooLong(path, "", r.limit)}
	case !r.pattern.MatchString(text):
		return field.ErrorList{field.Invalid(path, text, r.fix)}
	}
	return nil
}

// eachOf checks the items of a list, unless there are too many.
func eachOf[T any](path *field.Path, items []T, limit int, check func(*field.Path, T) field.ErrorList) (errs field.ErrorList) {
	if len(items) > limit {
		return field.ErrorList{field.TooMany(path, len(items), limit)}
	}
	for i, item := range items {
		errs = append(errs, check(path.Index(i), item)...)
	}
	return errs
}

func fitting[S ~string](r textRule) func(*field.Path, S) field.ErrorList {
	return func(path *field.Path, text S) field.ErrorList { return r.check(path, string(text)) }
}

// Capability checks the name of an app capability.
func Capability(path *field.Path, name string) field.ErrorList {
	return capabilityRule.check(path, name)
}

// AccessPolicy checks a policy by itself.
func AccessPolicy(p *ingressv1alpha1.AccessPolicy) field.ErrorList {
	spec := field.NewPath("spec")
	errs := slices.Concat(
		eachOf(spec.Child("targetRefs"), p.Spec.TargetRefs, ingressv1alpha1.MaxTargetRefs, targetRef),
		eachOf(spec.Child("paths"), p.Spec.Paths, ingressv1alpha1.MaxPaths, urlPath),
		eachOf(spec.Child("allow"), p.Spec.Allow, ingressv1alpha1.MaxAllowEntries, allowEntry))
	if len(p.Spec.TargetRefs) == 0 {
		errs = append(errs, field.Required(spec.Child("targetRefs"), "name at least one object"))
	}
	pathless := func(t ingressv1alpha1.TargetRef) bool { return !targetKinds[t.Kind].hasPaths }
	if len(p.Spec.Paths) > 0 && slices.ContainsFunc(p.Spec.TargetRefs, pathless) {
		errs = append(errs, field.Forbidden(spec.Child("paths"),
			"only HTTP has paths; remove them, or give the Services and the TLS, TCP and UDP routes a policy of their own"))
	}
	return errs
}

func targetRef(path *field.Path, t ingressv1alpha1.TargetRef) field.ErrorList {
	errs := nameRule.check(path.Child("name"), string(t.Name))
	switch kind, known := targetKinds[t.Kind]; {
	case !known:
		errs = append(errs, field.NotSupported(path.Child("kind"), t.Kind, slices.Sorted(maps.Keys(targetKinds))))
	case t.Group != kind.group:
		errs = append(errs, field.Invalid(path.Child("group"), t.Group,
			`write "" for a Service, networking.k8s.io for an Ingress, and gateway.networking.k8s.io for the other kinds`))
	}
	switch {
	case t.SectionName == "":
	case t.Kind == "Ingress":
		errs = append(errs, field.Forbidden(path.Child("sectionName"), "an Ingress has no sections; remove it, and use spec.paths"))
	default:
		errs = append(errs, nameRule.check(path.Child("sectionName"), string(t.SectionName))...)
	}
	return errs
}

func urlPath(path *field.Path, text ingressv1alpha1.Path) field.ErrorList {
	errs := pathRule.check(path, string(text))
	if errs == nil && oddSegment.MatchString(string(text)) {
		return field.ErrorList{field.Invalid(path, text, pathRule.fix)}
	}
	return errs
}

func allowEntry(path *field.Path, a ingressv1alpha1.Allow) field.ErrorList {
	errs := slices.Concat(
		eachOf(path.Child("users"), a.Users, ingressv1alpha1.MaxCallers, fitting[ingressv1alpha1.User](userRule)),
		eachOf(path.Child("tags"), a.Tags, ingressv1alpha1.MaxCallers, fitting[common.Tag](tagRule)))
	if a.Capability != "" {
		errs = append(errs, Capability(path.Child("capability"), string(a.Capability))...)
	}
	given := slices.DeleteFunc([]bool{len(a.Users) > 0, len(a.Tags) > 0, a.Capability != "", a.Funnel}, func(set bool) bool { return !set })
	if len(given) != 1 {
		errs = append(errs, field.Forbidden(path, "set exactly one of users, tags, capability and funnel: true; add an entry for each"))
	}
	return errs
}
