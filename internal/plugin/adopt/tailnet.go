package adopt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	ingresscontroller "github.com/tailspan/tailspan/internal/controller/ingress"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/annotation"
	ingressmodel "github.com/tailspan/tailspan/internal/model/ingress"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/plugin/cluster"
	"github.com/tailspan/tailspan/internal/tailnet"
)

// site is a tailnet as the manager's credentials show it, before anything has moved.
type site struct {
	object *configv1alpha1.Tailnet
	// api is nil if the tailnet is not asked.
	api      *tailnet.Client
	devices  []tailnet.Device
	services map[string]tailnet.Service
}

// hostsServices reports whether a step's members are Tailscale Services.
func (s *Step) hostsServices() bool {
	return s.target.Kind == kinds.IngressPool || (s.target.Kind == kinds.APIServerProxy && s.ownState == nil)
}

// siteOf takes a Tailnet that exists or will.
func (p *Plan) siteOf(ctx context.Context, t *configv1alpha1.Tailnet) (*site, error) {
	if known := p.sites[t.Name]; known != nil {
		return known, nil
	}
	s := &site{object: t}
	p.sites[t.Name] = s
	if p.options.SkipTailnet {
		p.note(kinds.RefTo(t), "is not asked, so its scopes, its Tailscale Services' owners and its devices' tags are not checked")
		return s, nil
	}
	registry, err := p.registry(ctx, t)
	if err != nil {
		return nil, err
	}
	scopes := []string{tailnet.ScopeKeys, tailnet.ScopeDevices}
	if slices.ContainsFunc(p.Steps, func(step *Step) bool {
		return step.hostsServices() && common.TailnetName(step.target.Settings.Tailnet) == t.Name
	}) {
		scopes = append(scopes, tailnet.ScopeServices)
	}
	switch err := s.read(ctx, registry, scopes); {
	case tailnet.Is(err, tailnet.Unavailable):
		p.block("Tailnet %s cannot be checked from this machine: %v; run the command where its API answers, or add --skip-tailnet-checks",
			t.Name, err)
	case err != nil:
		p.block("Tailnet %s: %v", t.Name, err)
	}
	return s, nil
}

// registry holds the credentials that the manager has, or will be given.
func (p *Plan) registry(ctx context.Context, t *configv1alpha1.Tailnet) (*tailnet.Registry, error) {
	name, memory := t.Spec.Credentials.SecretName, cluster.NewMemory(t)
	secret, err := kube.Find[corev1.Secret](ctx, p.cluster.Client, p.cluster.Namespace, name)
	for _, step := range p.Steps {
		if step.credentials != nil && step.credentials.Name == name {
			secret = step.credentials
		}
	}
	if secret != nil {
		memory.Add(secret)
	}
	identity := &tailnet.Identity{Client: p.cluster.Client, ServiceAccount: client.ObjectKey{Namespace: p.cluster.Namespace}}
	if p.manager != nil {
		identity.ServiceAccount.Name = p.manager.Spec.Template.Spec.ServiceAccountName
	}
	return tailnet.NewRegistry(memory, p.cluster.Namespace, identity), err
}

func (s *site) read(ctx context.Context, registry *tailnet.Registry, scopes []string) error {
	api, err := registry.Client(ctx, s.object.Name)
	if err != nil {
		return err
	}
	// Reading works with the read-only forms of the scopes too, and the manager must write.
	if lacking, err := api.Lacks(ctx, scopes...); err != nil {
		return err
	} else if len(lacking) > 0 {
		return fmt.Errorf("its OAuth client lacks scopes; give it %s, with the right to write", strings.Join(lacking, " and "))
	}
	if s.devices, err = api.Devices(ctx); err == nil && slices.Contains(scopes, tailnet.ScopeServices) {
		s.services, err = api.Services(ctx, 0)
	}
	if err == nil {
		s.api = api
	}
	return err
}

// checkOnTailnet compares a step's devices with what the tailnet has, and takes their names and tags from there.
func (p *Plan) checkOnTailnet(ctx context.Context, step *Step) {
	for i := 0; step.site.api != nil && i < len(step.Devices); i++ {
		d := &step.Devices[i]
		at := slices.IndexFunc(step.site.devices, func(live tailnet.Device) bool { return live.ID == d.ID })
		if at < 0 || d.state.Contradicts(step.site.devices[at]) || step.site.devices[at].Expired {
			p.block("device %s of %s is logged out or not on Tailnet %s; correct the Tailnet, or delete Secret %s to start with a new device",
				d.Name, step.Object, step.site.object.Name, d.secret)
			continue
		}
		live := step.site.devices[at]
		d.tags = sorted(live.Tags)
		// Headscale gives a name without its domain.
		if strings.Contains(live.Name, ".") {
			d.Name = live.Name
		}
		if want := tailnet.Tags(step.site.object, step.target.Settings.Tags); !slices.Equal(d.tags, want) {
			p.block("device %s would be retagged from %s to %s; %s, or retag it in the admin console",
				d.Name, list(d.tags), list(want), step.howToTag(d.tags))
		}
		if step.target.Kind == kinds.Connector {
			// The scope for this is optional.
			routes, _ := step.site.api.Routes(ctx, d.ID)
			d.routes = inUse(routes)
		}
	}
}

// checkRoutes finds a Connector's replica for which the others cannot stand in.
func (p *Plan) checkRoutes(step *Step) {
	for _, d := range step.Devices {
		if !slices.Equal(d.routes, step.Devices[0].routes) {
			p.note(step.target.Ref, "its replicas have different approved routes, and a route that only one has is down while that moves")
		}
	}
}

func (s *Step) howToTag(tags []string) string {
	switch {
	case s.ownState != nil:
		return "set OPERATOR_INITIAL_TAGS of the official operator to " + strings.Join(tags, ",")
	case s.target.IsOwnKind():
		return fmt.Sprintf("set spec.tags of the official %s to [%s]", s.From[0], list(tags))
	}
	return fmt.Sprintf("annotate %s with %s: %s", s.Object, annotation.Tags, strings.Join(tags, ","))
}

// checkServices finds the Tailscale Services that the manager would not take over, or would give other tags.
func (p *Plan) checkServices(ctx context.Context, step *Step) error {
	origin, err := p.cluster.Origin(ctx)
	for i := 0; step.site.api != nil && i < len(step.members); i++ {
		m := step.members[i]
		service, exists := step.site.services[ingressmodel.ServicePrefix+m.name]
		own, official := ingresscontroller.Owners(&service)
		switch {
		case !exists:
			p.note(m.Ref, "has no Tailscale Service %s%s yet, and gets a new one", ingressmodel.ServicePrefix, m.name)
			m.awaited = false
		case slices.Contains(own, origin.Installation) || (len(own) == 0 && slices.Equal(official, []string{step.operatorID})):
			m.service = &service
			p.checkServiceTags(step, m)
		case p.options.AllowUnserved:
			p.note(m.Ref, "is not served until its Tailscale Service %s belongs to this cluster alone", service.Name)
			m.awaited, step.leavesServices = false, true
		default:
			p.block("Tailscale Service %s of %s belongs to %s, and not to the official operator %s alone; remove it from the other clusters, "+
				"correct --operator-id, or add --allow-unserved to go on without it",
				service.Name, m, cmp.Or(list(slices.Concat(official, own)), "no operator"), step.operatorID)
		}
	}
	return err
}

func (p *Plan) checkServiceTags(step *Step, m *member) {
	have := sorted(m.service.Tags)
	settings, _, _ := annotation.Device(m.Live)
	switch {
	case len(settings.Tags) > 0 && !m.IsOwnKind():
		if want := tailnet.Tags(step.site.object, settings.Tags); !slices.Equal(have, want) {
			p.block("Tailscale Service %s would be retagged from %s to %s; set the annotation %s of %s to %s",
				m.service.Name, list(have), list(want), annotation.Tags, m, strings.Join(have, ","))
		}
	case !m.IsOwnKind() && !slices.Equal(have, tailnet.Tags(step.site.object, step.target.Settings.Tags)):
		p.note(m.Ref, "its Tailscale Service keeps the tags %s. One that is made anew gets its pool's, unless the object has %s",
			list(have), annotation.Tags)
	}
}

// tryTags makes and revokes a key for each set of tags, which is the only way to learn that the client may give them out.
func (p *Plan) tryTags(ctx context.Context) error {
	tried := map[string]bool{}
	for _, step := range p.Steps {
		if step.site == nil || step.site.api == nil {
			continue
		}
		sets := [][]string{tailnet.Tags(step.site.object, step.target.Settings.Tags)}
		for _, m := range step.members {
			if m.service != nil && len(m.service.Tags) > 0 {
				sets = append(sets, sorted(m.service.Tags))
			}
		}
		for _, tags := range sets {
			if id := step.site.object.Name + " " + list(tags); !tried[id] {
				tried[id] = true
				key, err := step.site.api.CreateKey(ctx, "tailspan adoption check", tags)
				if err == nil {
					err = step.site.api.RevokeKey(context.WithoutCancel(ctx), key.ID)
				}
				if err != nil {
					return fmt.Errorf("%s needs the tags %s of Tailnet %s: %w", step.Object, list(tags), step.site.object.Name, err)
				}
			}
		}
	}
	return nil
}

// awaitServices returns once the manager has marked the Tailscale Services as its own. The pool then loses its right to take
// over any, so that no namespace can come by one that the official operator has left behind.
func (p *Plan) awaitServices(ctx context.Context, step *Step) error {
	if step.operatorID == "" {
		return nil
	}
	err := cluster.Await(ctx, p.options.Timeout, func() (string, error) {
		if step.site.api == nil {
			step.leavesServices = true
			return "", nil
		}
		services, err := step.site.api.Services(ctx, 0)
		if err != nil {
			return fmt.Sprintf("the tailnet's API (%v)", err), nil
		}
		for _, m := range step.members {
			if m.service == nil {
				continue
			}
			if own, _ := ingresscontroller.Owners(new(services[m.service.Name])); len(own) == 0 && m.awaited {
				return "the manager to take over Tailscale Service " + m.service.Name, nil
			} else if len(own) == 0 {
				step.leavesServices = true
			}
		}
		return "", nil
	})
	if err != nil {
		return err
	}
	if step.leavesServices {
		p.say("  any object on it can take over a Tailscale Service of the official operator's, until you run: kubectl annotate %s %s %s-",
			strings.ToLower(step.target.Kind), step.target.Name, annotation.AdoptServices)
		return nil
	}
	return p.cluster.Merge(ctx, step.target.Live, `{"metadata":{"annotations":{%q:null}}}`, annotation.AdoptServices)
}

// inUse returns the routes that a device advertises and the tailnet has approved.
func inUse(r tailnet.Routes) []string {
	approved := kube.Strings(r.Approved)
	return sorted(slices.DeleteFunc(kube.Strings(r.Advertised), func(route string) bool { return !slices.Contains(approved, route) }))
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

func list(texts []string) string { return strings.Join(texts, ", ") }
