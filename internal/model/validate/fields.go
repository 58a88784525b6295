// Package validate holds the checks that admission and the reconcilers share. Each error has the field's path
// and the fix. What CEL can express is also in the CRDs, in the same words.
package validate

import (
	"fmt"
	"net/netip"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"tailscale.com/net/tsaddr"

	"github.com/tailspan/tailspan/api/common"
)

const maxTags, maxTagBytes = 32, 128

var (
	tagPattern    = regexp.MustCompile(`^tag:[a-zA-Z][a-zA-Z0-9-]*$`)
	prefixPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)
)

// Tags checks a list of tags.
func Tags(path *field.Path, tags []common.Tag) field.ErrorList {
	var errs field.ErrorList
	if len(tags) > maxTags {
		errs = append(errs, field.TooMany(path, len(tags), maxTags))
	}
	for i, tag := range tags {
		errs = append(errs, oneTag(path.Index(i), tag)...)
	}
	return errs
}

func isTag(text string) bool { return len(text) <= maxTagBytes && tagPattern.MatchString(text) }

func oneTag(path *field.Path, tag common.Tag) field.ErrorList {
	if isTag(string(tag)) {
		return nil
	}
	return field.ErrorList{field.Invalid(path, tag,
		"write tag:<name>, where the name starts with a letter and has only letters, digits and dashes")}
}

// Hostname checks a name on the tailnet.
func Hostname(path *field.Path, name string) field.ErrorList {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, name,
		"use lower-case letters, digits and dashes, starting and ending with a letter or digit, and at most 63 of them")}
}

// ObjectName checks a reference to a cluster-scoped object. Blank is valid.
func ObjectName(path *field.Path, name, kind string) field.ErrorList {
	if name == "" || len(validation.IsDNS1123Subdomain(name)) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, name, fmt.Sprintf("write the name of a %s: lower-case letters, digits, dashes and dots", kind))}
}

// DeviceSettings checks the fields of every kind that runs devices.
func DeviceSettings(spec *field.Path, s *common.DeviceSettings) field.ErrorList {
	errs := Tags(spec.Child("tags"), s.Tags)
	if s.HostnamePrefix != "" && !prefixPattern.MatchString(string(s.HostnamePrefix)) {
		errs = append(errs, field.Invalid(spec.Child("hostnamePrefix"), s.HostnamePrefix,
			"use lower-case letters, digits and dashes, starting with a letter or digit"))
	}
	errs = append(errs, ObjectName(spec.Child("proxyClass"), s.ProxyClass, "ProxyClass")...)
	return append(errs, ObjectName(spec.Child("tailnet"), s.Tailnet, "Tailnet")...)
}

// Selector checks a label selector. nil is valid.
func Selector(path *field.Path, selector *metav1.LabelSelector) field.ErrorList {
	return metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)
}

// Routes checks a list of ranges, and returns the valid ones in order.
func Routes(path *field.Path, routes []common.Route) ([]netip.Prefix, field.ErrorList) {
	var (
		prefixes []netip.Prefix
		errs     field.ErrorList
	)
	first := map[netip.Prefix]int{}
	for i, route := range routes {
		prefix, fault := parseRoute(string(route))
		if j, seen := first[prefix]; fault == "" && seen {
			fault = fmt.Sprintf("is the same route as entry %d; remove the duplicate", j)
		}
		if fault != "" {
			errs = append(errs, field.Invalid(path.Index(i), route, fault))
			continue
		}
		first[prefix] = i
		prefixes = append(prefixes, prefix)
	}
	return prefixes, errs
}

func parseRoute(text string) (prefix netip.Prefix, fault string) {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil || prefix.Addr().Is4In6():
		return prefix, "write a range in CIDR notation, such as 10.40.0.0/24"
	case prefix != prefix.Masked():
		return prefix, "has host bits set; use " + prefix.Masked().String()
	case tsaddr.IsViaPrefix(prefix) && prefix.Bits() < 96:
		return prefix, "is a 4via6 route, which must be /96 or longer; make it with `tailscale debug via SITE CIDR`"
	case tsaddr.IsViaPrefix(prefix) && (prefix.Addr().As16()[8] != 0 || prefix.Addr().As16()[9] != 0):
		return prefix, "is a 4via6 route with a site ID above 65535; use a lower one"
	}
	return prefix, ""
}
