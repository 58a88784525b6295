package ingress

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/tailspan/tailspan/internal/validate"
)

// Class is the IngressClass that Tailspan serves.
const Class = "tailscale"

// The annotations that only an Ingress takes.
const (
	AnnotationFunnel       = "tailscale.com/funnel"
	AnnotationHTTPEndpoint = "tailscale.com/http-endpoint"
	AnnotationHTTPRedirect = "tailscale.com/http-redirect"
)

var (
	spec        = field.NewPath("spec")
	annotations = field.NewPath("metadata", "annotations")

	yes = []string{"true", "enabled"}
	no  = []string{"", "false", "disabled"}
)

// IsOurs reports whether an Ingress asks for Tailspan.
func IsOurs(ingress *networkingv1.Ingress) bool {
	return ptr.Deref(ingress.Spec.IngressClassName, "") == Class
}

func enabled(ingress *networkingv1.Ingress, annotation string) bool {
	return slices.Contains(yes, strings.ToLower(ingress.Annotations[annotation]))
}

// Validate checks what the API server and the annotations common to all exposed objects leave unchecked.
func Validate(ingress *networkingv1.Ingress) field.ErrorList {
	var errs field.ErrorList
	for _, key := range []string{AnnotationFunnel, AnnotationHTTPEndpoint, AnnotationHTTPRedirect} {
		if value := ingress.Annotations[key]; !enabled(ingress, key) && !slices.Contains(no, strings.ToLower(value)) {
			errs = append(errs, field.Invalid(annotations.Key(key), value, `write "true" or "false"`))
		}
	}
	if i, host := namingHost(ingress); host != "" {
		errs = append(errs, validate.Hostname(spec.Child("tls").Index(i).Child("hosts").Index(0), firstLabel(host))...)
	}
	return errs
}

// Name returns the label that spec.tls gives the Ingress on the tailnet, or "" if it gives none.
func Name(ingress *networkingv1.Ingress) string {
	_, host := namingHost(ingress)
	return firstLabel(host)
}

// namingHost finds the first host of the first TLS entry that is not for a domain of the user's own.
func namingHost(ingress *networkingv1.Ingress) (entry int, host string) {
	for i, tls := range ingress.Spec.TLS {
		if len(tls.Hosts) > 0 && !strings.HasPrefix(tls.Hosts[0], "*") && (tls.SecretName == "" || isTailnetName(tls.Hosts[0])) {
			return i, tls.Hosts[0]
		}
	}
	return 0, ""
}

// isOwn reports whether host is a way to write the Ingress's own name.
func isOwn(ingress *networkingv1.Ingress, host string) bool {
	_, own := namingHost(ingress)
	return own != "" && (host == own || (isTailnetName(host) && firstLabel(host) == firstLabel(own)))
}

func isTailnetName(host string) bool {
	return !strings.Contains(host, ".") || strings.HasSuffix(host, ".ts.net")
}

func firstLabel(host string) string {
	label, _, _ := strings.Cut(host, ".")
	return label
}
