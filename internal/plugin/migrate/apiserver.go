package migrate

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	apiserverv1alpha1 "github.com/tailspan/tailspan/api/apiserver/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/workload"
	"github.com/tailspan/tailspan/internal/kube/names"
	"github.com/tailspan/tailspan/internal/model/validate"
)

// FieldMode is where a ProxyGroup says whether it impersonates.
const FieldMode = "spec.kubeAPIServer.mode"

// apiServerGroup takes, for a patch, the groups that it may be for.
func (c conversion) apiServerGroup(bases []*unit) {
	const keySettings = "kubeAPIServer"
	spec := ensure(c.fields, keySpec)
	settings := objectAt(spec, keySettings)
	for _, key := range []string{"mode", "hostname"} {
		if value, ok := settings[key]; ok {
			spec[key] = value
			delete(settings, key)
		}
	}
	for key := range settings {
		c.lose("spec.kubeAPIServer."+key, "Tailspan has no such field")
	}
	if settings != nil || spec[keySettings] == nil {
		delete(spec, keySettings)
	}
	if spec["replicas"] == nil && !c.patch {
		spec["replicas"] = int64(validate.DefaultPoolReplicas)
	}
	c.keepDeviceNames(spec, bases)
	if mode := textAt(spec, "mode"); mode != string(apiserverv1alpha1.ModeNoAuth) && (mode != "" || !c.patch) {
		c.note(FieldMode, "auth needs Tailspan's own right to impersonate; %s", workload.AllowImpersonation)
	}
}

// keepDeviceNames sets a prefix where one is needed. A group is a Tailscale Service even with one replica, and its devices
// are named after the group.
func (c conversion) keepDeviceNames(spec object, bases []*unit) {
	const keyPrefix = "hostnamePrefix"
	count, isNumber := spec["replicas"].(int64)
	mayBeOne := (spec["replicas"] != nil && (!isNumber || count <= 1)) || (!c.patch && slices.Contains(c.layout.targets, KindProxyGroup))
	hasPrefix := func(u *unit) bool { return textAt(u.fields, keySpec, keyPrefix) != "" }
	if (!mayBeOne && textAt(spec, "hostname") == "") || hasPrefix(c.unit) || slices.ContainsFunc(bases, hasPrefix) {
		return
	}
	name := c.GetName()
	if len(bases) > 0 {
		name = bases[0].GetName()
	}
	spec[keyPrefix] = name
	if !variable.MatchString(name) {
		spec[keyPrefix] = strings.TrimSuffix(names.Label(name, "-0"), "-0")
	}
}

// InProcessMode returns the mode of the proxy that runs in the official operator's own Deployment, or "" if there is none.
func InProcessMode(operator *appsv1.Deployment) apiserverv1alpha1.Mode {
	for _, c := range operator.Spec.Template.Spec.Containers {
		for _, env := range c.Env {
			on, _ := strconv.ParseBool(env.Value)
			switch {
			case env.Name == "APISERVER_PROXY" && env.Value == string(apiserverv1alpha1.ModeNoAuth):
				return apiserverv1alpha1.ModeNoAuth
			case on && (env.Name == "APISERVER_PROXY" || env.Name == "AUTH_PROXY"):
				return apiserverv1alpha1.ModeAuth
			}
		}
	}
	return ""
}
