// Package destination reads the two ways to ask for egress, an EgressTarget and an annotated Service, into one
// checked model. Admission and the reconcilers share it.
package destination

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/annotation"
	"github.com/tailspan/tailspan/internal/claims"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/validate"
)

// The kinds that take part in egress.
const (
	PoolKind    = "EgressPool"
	TargetKind  = "EgressTarget"
	ServiceKind = "Service"
)

// Destination is a place on the tailnet that the cluster is to reach, and what is to carry the traffic.
type Destination struct {
	// Target is an IP address, or a lower-case name with no final dot.
	Target string `json:"target"`
	// Ports is empty if every port is forwarded.
	Ports []Port `json:"ports,omitempty"`
	// Exactly one of Pool and Device is set.
	Pool   string  `json:"pool,omitempty"`
	Device *Device `json:"device,omitempty"`
}

// Device is a dedicated device.
type Device struct {
	common.DeviceSettings
	Hostname string `json:"hostname"`
}

// Port is one port that clients in the cluster connect to.
type Port struct {
	Name     string          `json:"name"`
	Protocol routes.Protocol `json:"protocol"`
	Port     uint16          `json:"port"`
	Target   uint16          `json:"target"`
}

// AllPorts reports whether the destination needs a device in kernel mode.
func (d *Destination) AllPorts() bool { return len(d.Ports) == 0 }

// Address returns the target's address, unless the target is a name that must be looked up.
func (d *Destination) Address() (netip.Addr, bool) {
	if address, err := netip.ParseAddr(d.Target); err == nil {
		return address, true
	}
	return routes.ViaAddress(d.Target, "")
}

// Names returns the name that the destination's dedicated device wants, if it has one.
func (d *Destination) Names() []claims.Name {
	if d.Device == nil {
		return nil
	}
	return claims.On(d.Device.Tailnet, []string{d.Device.Hostname})
}

// OfTarget reads and checks an EgressTarget.
func OfTarget(t *egressv1alpha1.EgressTarget) (Destination, field.ErrorList) {
	spec := field.NewPath("spec")
	d, errs := carrier(t, spec.Child("pool"), t.Spec.Pool)
	errs = append(errs, d.setTarget(spec.Child("target", "fqdn"), t.Spec.Target.FQDN, spec.Child("target", "ip"), t.Spec.Target.IP)...)
	for _, p := range t.Spec.Ports {
		errs = append(errs, d.addPort(p.Name, p.Protocol, p.Port, cmp.Or(p.TargetPort, p.Port))...)
	}
	return d, errs
}

// OfService reads and checks a Service for which annotation.WantsEgress holds.
func OfService(svc *corev1.Service) (Destination, field.ErrorList) {
	spec := field.NewPath("spec")
	d, errs := carrier(svc, annotation.Path(annotation.ProxyGroup), annotation.Get(svc, annotation.ProxyGroup))
	ipKey := annotation.TailnetIP
	if annotation.Get(svc, ipKey) == "" {
		ipKey = annotation.LegacyTailnetIP
	}
	errs = append(errs, d.setTarget(annotation.Path(annotation.TailnetFQDN), annotation.Get(svc, annotation.TailnetFQDN),
		annotation.Path(ipKey), annotation.Get(svc, ipKey))...)
	if svc.Spec.Type != corev1.ServiceTypeExternalName {
		errs = append(errs, field.Invalid(spec.Child("type"), svc.Spec.Type,
			"a Service that names a tailnet target must be of type ExternalName; for a ClusterIP Service, create an EgressTarget"))
	}
	switch count := len(svc.Spec.Ports); {
	case count > egressv1alpha1.MaxPorts:
		return d, append(errs, field.TooMany(spec.Child("ports"), count, egressv1alpha1.MaxPorts))
	case count == 0 && d.Pool != "":
		errs = append(errs, field.Required(spec.Child("ports"), "a pool forwards only the ports that are listed; list them"))
	}
	// The official operator dials port, whatever targetPort says.
	for _, p := range svc.Spec.Ports {
		errs = append(errs, d.addPort(p.Name, p.Protocol, p.Port, p.Port)...)
	}
	return d, errs
}

func carrier(obj client.Object, poolPath *field.Path, pool string) (Destination, field.ErrorList) {
	if pool != "" {
		return Destination{Pool: pool}, validate.ObjectName(poolPath, pool, "pool")
	}
	settings, hostname, errs := annotation.Device(obj)
	return Destination{Device: &Device{DeviceSettings: settings, Hostname: hostname}}, errs
}

func (d *Destination) setTarget(namePath *field.Path, name string, addressPath *field.Path, address string) (errs field.ErrorList) {
	switch {
	case name != "" && address != "":
		errs = field.ErrorList{field.Forbidden(addressPath, fmt.Sprintf("cannot be set together with %s; remove one of them", namePath))}
	case name != "":
		d.Target, errs = validate.TargetName(namePath, name)
	default:
		d.Target, errs = validate.TargetAddress(addressPath, address)
	}
	return errs
}

func (d *Destination) addPort(name string, protocol corev1.Protocol, port, target int32) (errs field.ErrorList) {
	path := field.NewPath("spec", "ports").Index(len(d.Ports))
	p := Port{Protocol: routes.Protocol(cmp.Or(protocol, corev1.ProtocolTCP)), Port: uint16(port), Target: uint16(target)}
	p.Name = cmp.Or(name, fmt.Sprintf("%s-%d", p.Protocol.Network(), port))
	if p.Protocol != routes.TCP && p.Protocol != routes.UDP {
		errs = append(errs, field.NotSupported(path.Child("protocol"), protocol, []routes.Protocol{routes.TCP, routes.UDP}))
	}
	if i := slices.IndexFunc(d.Ports, func(other Port) bool { return other.Name == p.Name }); i >= 0 {
		errs = append(errs, field.Invalid(path.Child("name"), p.Name, fmt.Sprintf("is also the name of entry %d; give each port its own", i)))
	}
	d.Ports = append(d.Ports, p)
	return errs
}

// Encode returns the destination as it is recorded.
func (d *Destination) Encode() string {
	// These types always encode.
	data, _ := json.Marshal(d)
	return string(data)
}

// Decode reads a record. One in a user's namespace can be edited, so it reports false for any that Encode could not
// have written and that could burden a pool.
func Decode(record string) (d Destination, ok bool) {
	if json.Unmarshal([]byte(record), &d) != nil || (d.Pool == "") == (d.Device == nil) || len(d.Ports) > egressv1alpha1.MaxPorts {
		return d, false
	}
	name, _ := validate.TargetName(nil, d.Target)
	address, _ := validate.TargetAddress(nil, d.Target)
	unknown := func(p Port) bool { return p.Protocol != routes.TCP && p.Protocol != routes.UDP }
	return d, d.Target != "" && cmp.Or(name, address) == d.Target && !slices.ContainsFunc(d.Ports, unknown) &&
		len(validate.ObjectName(nil, d.Pool, "pool")) == 0
}
