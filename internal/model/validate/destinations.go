package validate

import (
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"tailscale.com/net/tsaddr"

	"github.com/tailspan/tailspan/internal/model"
	"github.com/tailspan/tailspan/internal/routes"
)

// Domain checks a full name or a wildcard, and returns it in lower case with no final dot.
func Domain(path *field.Path, text string) (routes.Domain, field.ErrorList) {
	name := strings.ToLower(strings.TrimSuffix(text, "."))
	// Some letters outside ASCII have their lower case in it, so the text is checked as it was written.
	example := strings.TrimSuffix(text, ".")
	if below, wild := strings.CutPrefix(example, "*."); wild {
		example = "a." + below
	}
	if address, isVia := routes.ViaAddress(name, ""); isVia {
		return "", field.ErrorList{field.Invalid(path, text, "is a 4via6 name, which counts as its address; list the range "+
			netip.PrefixFrom(address, address.BitLen()).String())}
	}
	if text != "*" && (len(name) > maxDNSName || !fullNamePattern.MatchString(example)) {
		return "", field.ErrorList{field.Invalid(path, text,
			"write a full DNS name such as db.example.ts.net, *.example.ts.net for every name below that, or * for any name")}
	}
	return routes.Domain(name), nil
}

// Destination checks an entry of a TenantPolicy's destinations.
func Destination(path *field.Path, text string) (model.Place, field.ErrorList) {
	if address, err := netip.ParseAddr(text); err == nil {
		return model.Place{}, field.ErrorList{field.Invalid(path, text,
			"write a range, as in "+netip.PrefixFrom(address, address.BitLen()).String())}
	}
	if !strings.Contains(text, "/") {
		domain, errs := Domain(path, text)
		return model.Place{Domain: domain}, errs
	}
	prefix, fault := parseRoute(text)
	if fault != "" {
		return model.Place{}, field.ErrorList{field.Invalid(path, text, fault)}
	}
	return model.Place{Range: prefix}, nil
}

// ExitNode checks an EgressPool's, which may be blank, and returns it in the form of routes.Settings.
func ExitNode(text string) (string, field.ErrorList) {
	name := strings.TrimSuffix(text, ".")
	if address, err := netip.ParseAddr(text); err == nil && tsaddr.IsTailscaleIP(address) {
		return address.String(), nil
	}
	if text == "" || isTag(text) || fullNamePattern.MatchString(name) ||
		(!strings.Contains(name, ".") && fullNamePattern.MatchString(name+".a")) {
		return strings.ToLower(name), nil
	}
	return "", field.ErrorList{field.Invalid(field.NewPath("spec", "exitNode"), text,
		"write a tag such as tag:exit, a device's name such as exit-1 or exit-1.example.ts.net, or its tailnet address")}
}
