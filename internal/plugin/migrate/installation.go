package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	officialChart  = "tailscale-operator"
	usualNamespace = "tailscale"
	usualTag       = "tag:k8s"
	inProcessProxy = "its API server proxy is not carried over; create an APIServerProxy, or keep its URL with --adopt"
)

// installation is what the input says of the official operator. A repository may install it in several clusters.
type installation struct {
	namespaces []string
	// defaultTags has each setting that was found, as tags with commas between them. One that cannot be known is blank.
	defaultTags         []string
	defaultLoadBalancer bool
}

func (i *installation) tags() string { return cmp.Or(append(slices.Clone(i.defaultTags), usualTag)...) }

// chartValues gives Tailspan's name for each value of the official chart that has one.
var chartValues = [][2]string{
	{"nameOverride", "nameOverride"}, {"fullnameOverride", "fullnameOverride"}, {"imagePullSecrets", "imagePullSecrets"},
	{"loginServer", "tailnet.loginURL"}, {"proxyConfig.defaultTags", "tailnet.defaultTags"},
	{"proxyConfig.defaultProxyClass", "defaultProxyClass"}, {"apiServerProxyConfig.allowImpersonation", "apiServerProxy.allowImpersonation"},
}

func (r *Result) findInstallation() (found installation) {
	for _, u := range r.units {
		c := conversion{r, u}
		if u.GetKind() == "Deployment" {
			c.readDeployment(&found)
		} else if u.host == nil {
			c.readChart(&found)
		}
	}
	if r.options.OperatorNamespace != "" {
		found.namespaces = []string{r.options.OperatorNamespace}
	} else if len(found.namespaces) == 0 || slices.ContainsFunc(r.units, func(u *unit) bool { return u.part != nil }) {
		// Files may have only a part of what their clusters run.
		found.namespaces = append(found.namespaces, usualNamespace)
	}
	found.namespaces = slices.DeleteFunc(found.namespaces, func(name string) bool { return name == r.options.Namespace })
	slices.Sort(found.defaultTags)
	found.defaultTags = slices.Compact(found.defaultTags)
	if slices.Contains(found.defaultTags, "") {
		found.defaultTags = nil
	}
	return found
}

func (c conversion) readDeployment(found *installation) {
	var d appsv1.Deployment
	if runtime.DefaultUnstructuredConverter.FromUnstructured(c.Object, &d) != nil {
		return
	}
	if InProcessMode(&d) != "" {
		c.note("", inProcessProxy).Lost = true
	}
	for _, container := range d.Spec.Template.Spec.Containers {
		env := map[string]string{}
		for _, set := range container.Env {
			env[set.Name] = set.Value
		}
		if env["OPERATOR_INITIAL_TAGS"] != "" || env["PROXY_TAGS"] != "" {
			found.namespaces = append(found.namespaces, c.namespacesOf(c.unit)...)
			found.defaultTags = append(found.defaultTags, cmp.Or(env["PROXY_TAGS"], usualTag))
			found.defaultLoadBalancer = found.defaultLoadBalancer || env["OPERATOR_DEFAULT_LOAD_BALANCER"] == "true"
		}
	}
}

// readChart finds the official chart as Flux, Argo CD, kustomize, k3s, Helmfile and a parent chart name it.
func (c conversion) readChart(found *installation) {
	walk(c.fields, "", func(s spot) bool {
		chart := textAt(s.value)
		byName := s.key == keyName && (s.parent["repo"] != nil || s.parent["repository"] != nil || strings.Contains(s.path, "chartRef"))
		if (s.key != "chart" && !byName) || (chart != officialChart && !strings.HasSuffix(chart, "/"+officialChart)) {
			return true
		}
		spec := objectAt(c.fields, keySpec)
		if namespace := cmp.Or(textAt(spec, "targetNamespace"), textAt(spec, "destination", keyNamespace)); namespace != "" {
			found.namespaces = append(found.namespaces, namespace)
		} else if namespace := textAt(s.parent, keyNamespace); namespace != "" && !strings.Contains(s.path, "chartRef") {
			found.namespaces = append(found.namespaces, namespace)
		} else if c.GetKind() == kindHelmRelease {
			found.namespaces = append(found.namespaces, c.namespacesOf(c.unit)...)
		}
		c.readValues(found, s)
		return true
	})
}

func (c conversion) readValues(found *installation, chart spot) {
	spec := objectAt(c.fields, keySpec)
	var values object
	for _, candidate := range []any{spec["values"], valueAt(chart.parent, "helm", "valuesObject"), chart.parent["valuesInline"]} {
		if values == nil {
			values = objectAt(candidate)
		}
	}
	tags := textAt(values, "proxyConfig", "defaultTags")
	if tags == "" && c.GetKind() == kindHelmRelease && spec["valuesFrom"] == nil && valueAt(values, "proxyConfig", "defaultTags") == nil {
		tags = usualTag
	}
	found.defaultTags = append(found.defaultTags, tags)
	var advice strings.Builder
	for _, names := range chartValues {
		if valueAt(values, strings.Split(names[0], ".")...) != nil {
			fmt.Fprintf(&advice, "; give its %s as %s", names[0], names[1])
		}
	}
	c.note(chart.path, "installs the official operator; install Tailspan's chart beside it, and remove this after the move%s", &advice)
	if mode := fmt.Sprint(valueAt(values, "apiServerProxyConfig", "mode")); mode == "true" || mode == "noauth" {
		c.note("", inProcessProxy).Lost = true
	}
}
