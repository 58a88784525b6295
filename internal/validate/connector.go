package validate

import (
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	connectorv1alpha1 "github.com/tailspan/tailspan/api/connector/v1alpha1"
	"github.com/tailspan/tailspan/internal/names"
)

// Connector checks a Connector, and returns its valid subnet routes.
func Connector(c *connectorv1alpha1.Connector) ([]netip.Prefix, field.ErrorList) {
	spec := field.NewPath("spec")
	errs := DeviceSettings(spec, &c.Spec.DeviceSettings)
	if c.Spec.SubnetRouter == nil && !c.Spec.ExitNode {
		errs = append(errs, field.Required(spec, "has no role; set subnetRouter.advertiseRoutes, exitNode: true, or both"))
	}
	if hostname := string(c.Spec.Hostname); hostname != "" {
		path := spec.Child("hostname")
		errs = append(errs, Hostname(path, hostname)...)
		if ptr.Deref(c.Spec.Replicas, 1) > 1 {
			errs = append(errs, field.Invalid(path, hostname, "names one device, but there are several replicas; use hostnamePrefix"))
		}
		if c.Spec.HostnamePrefix != "" {
			errs = append(errs, field.Invalid(path, hostname, "cannot be set with hostnamePrefix; remove one of them"))
		}
	}
	if c.Spec.SubnetRouter == nil {
		return nil, errs
	}
	path, routes := spec.Child("subnetRouter", "advertiseRoutes"), c.Spec.SubnetRouter.AdvertiseRoutes
	if len(routes) == 0 {
		errs = append(errs, field.Required(path, "add at least one route, or remove subnetRouter"))
	}
	for i, route := range routes {
		if strings.HasSuffix(string(route), "/0") {
			errs = append(errs, field.Invalid(path.Index(i), route, "is a default route; remove it and set exitNode: true"))
		}
	}
	prefixes, routeErrs := Routes(path, routes)
	return prefixes, append(errs, routeErrs...)
}

// ConnectorHostnames returns each replica's name on the tailnet. Scaling renames none.
func ConnectorHostnames(c *connectorv1alpha1.Connector) []string {
	hostnames := names.Replicas(c.Name+"-connector", string(c.Spec.HostnamePrefix), ptr.Deref(c.Spec.Replicas, 1))
	switch {
	case len(hostnames) == 0 || c.Spec.HostnamePrefix != "":
	case c.Spec.Hostname != "":
		hostnames[0] = string(c.Spec.Hostname)
	default:
		hostnames[0] = names.Label(c.Name, "-connector")
	}
	return hostnames
}
