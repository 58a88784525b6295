// Package adopt takes over the devices and Tailscale Services of a stopped official operator, so that their names,
// addresses and approvals stay the same.
package adopt

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"tailscale.com/kube/kubetypes"

	apiserverv1alpha1 "github.com/tailspan/tailspan/api/apiserver/v1alpha1"
	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/fleet/records"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/plugin/cluster"
	"github.com/tailspan/tailspan/internal/plugin/migrate"
	"github.com/tailspan/tailspan/internal/proxy/certs"
)

// Options say where the official operator is.
type Options struct {
	// OperatorNamespace defaults to that of the operator's Deployment, or else to "tailscale".
	OperatorNamespace string
	// OperatorID defaults to the ID in the operator's state Secret.
	OperatorID string
	// Server is the host through which the cluster is reached.
	Server string
	// SkipTailnet leaves out what needs the Tailscale API. AllowUnserved goes on without a Service or an Ingress that is not served.
	SkipTailnet, AllowUnserved bool
	// Timeout bounds each wait.
	Timeout  time.Duration
	Progress io.Writer
}

// Plan is what an adoption would do.
type Plan struct {
	Steps []*Step        `json:"steps"`
	Edits []Edit         `json:"edits,omitempty"`
	Notes []migrate.Note `json:"notes"`
	// Blockers must be mended before anything is changed.
	Blockers []string `json:"blockers"`

	cluster  *cluster.Cluster
	options  Options
	official *official
	fleets   map[fleetid.ID]*cluster.Fleet
	objects  []cluster.Object
	edits    map[kube.Ref]*edited
	// manager is nil if there is none. sites are by the Tailnet's name.
	manager *appsv1.Deployment
	sites   map[string]*site
	// begun counts the steps that Run has come to, and attention is what they have found.
	begun     int
	attention []string
	// restricted is set if the manager, or its namespace, allows no privileged Pod.
	restricted bool
}

// Step moves one object, with its devices.
type Step struct {
	Object string `json:"object"`
	// From names the official objects, unless they are the object itself.
	From    []string `json:"from,omitempty"`
	Creates bool     `json:"creates,omitempty"`
	Devices []Device `json:"devices,omitempty"`
	// Carries names the Services and Ingresses that move with a pool.
	Carries []string `json:"carries,omitempty"`
	// Certificates names those that are carried over.
	Certificates []string `json:"certificates,omitempty"`
	// OneAtATime is set if the other replicas carry the traffic while each moves.
	OneAtATime bool `json:"oneAtATime,omitempty"`

	target cluster.Object
	// replicas is 0 for any object but one of Tailspan's own that runs devices.
	replicas int
	members  []*member
	// site is nil for a step that has no devices of its own.
	site *site
	// certificateSecrets are the old ones of a pool.
	certificates       []*certs.Carried
	certificateSecrets []client.Object
	// nameserver is the address of the old one, if the step takes that over.
	nameserver string
	// parents are the owners of the old children, and held the objects with the old finalizers.
	parents []kube.Ref
	held    []client.Object
	// manifest and credentials are created unless they are nil.
	manifest    *unstructured.Unstructured
	credentials *corev1.Secret
	// operatorID is set for a pool that takes over Tailscale Services.
	operatorID string
	// begun is set once Run has come to the step.
	begun bool
	// leavesServices is set if some of those stay the official operator's for now.
	leavesServices bool
	// ownState is set for the step that takes over the operator's own device.
	ownState *corev1.Secret
}

// Device is one device that keeps its identity.
type Device struct {
	Replica   int      `json:"replica"`
	ID        string   `json:"id"`
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
	// Replaces is a device that Tailspan has already made for the replica, and removes.
	Replaces string `json:"replaces,omitempty"`

	secret client.ObjectKey
	data   map[string][]byte
	// recorded is what an earlier run noted of it, before that changed anything.
	recorded string
	state    records.State
	// moved is set if Tailspan already runs it, and relays if it has had a load balancer.
	moved, relays bool
	// tags and routes are empty unless the tailnet has told them.
	tags, routes []string
}

// NewPlan reads the cluster and changes nothing.
func NewPlan(ctx context.Context, c *cluster.Cluster, o Options) (*Plan, error) {
	p := &Plan{cluster: c, options: o, sites: map[string]*site{}, edits: map[kube.Ref]*edited{}}
	var err error
	if p.objects, err = c.Objects(ctx, ""); err != nil {
		return nil, err
	}
	if p.official, err = findOfficial(ctx, c, o.OperatorNamespace); err != nil {
		return nil, err
	}
	if p.fleets, err = c.Fleets(ctx); err != nil {
		return nil, err
	}
	if p.manager, err = c.Manager(ctx); err != nil {
		return nil, err
	}
	if p.restricted, err = p.refusesPrivileges(ctx); err != nil {
		return nil, err
	}
	objects, err := p.convert(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.addInProcess(ctx); err != nil {
		return nil, err
	}
	for _, converted := range objects {
		if err := p.addConverted(ctx, converted); err != nil {
			return nil, fmt.Errorf("%s: %w", converted.Ref(), err)
		}
	}
	if err := p.planEdits(ctx); err != nil {
		return nil, err
	}
	p.addBuiltIn()
	slices.SortStableFunc(p.Steps, func(a, b *Step) int { return a.turn() - b.turn() })
	p.noteLeftovers()
	err = p.check(ctx)
	slices.SortFunc(p.Notes, func(a, b migrate.Note) int { return strings.Compare(a.String(), b.String()) })
	p.Notes = slices.Compact(p.Notes)
	return p, err
}

// convert also notes what else in the cluster depends on the official Pods.
func (p *Plan) convert(ctx context.Context) ([]migrate.Converted, error) {
	documents, err := migrate.ReadCluster(ctx, p.cluster.Client)
	bystanders, unread, bystandersErr := migrate.ReadBystanders(ctx, p.cluster.Client)
	if err = cmp.Or(err, bystandersErr); err != nil {
		return nil, err
	}
	documents = slices.DeleteFunc(documents, func(d migrate.Document) bool { return p.isGoing(d.Ref(), &d) })
	// The adoption sees to these itself.
	bystanders = slices.DeleteFunc(bystanders, func(d migrate.Document) bool {
		isOperator := p.official.deployment != nil && d.GetUID() == p.official.deployment.UID
		return isOperator || d.GetKind() == kinds.Service || d.GetKind() == kinds.Ingress
	})
	options := migrate.Options{OperatorNamespace: p.official.namespace, Namespace: p.cluster.Namespace}
	result, err := options.Convert(append(documents, bystanders...))
	if err != nil {
		return nil, err
	}
	for _, note := range append(result.Notes, unread...) {
		switch {
		case note.ShutsOut:
			p.shutsOut(note)
		case note.Field != migrate.FieldCredentials && note.Field != migrate.FieldMode:
			// The credentials are copied here, and the right to impersonate is checked.
			p.Notes = append(p.Notes, note)
		}
	}
	return result.Objects, nil
}

// turn orders the steps.
func (s *Step) turn() int {
	return slices.Index([]bool{
		// The rest refer to these.
		s.target.Direction == "",
		// It has been down since the operator stopped.
		s.ownState != nil,
		// The old nameserver's answer for an egress fails once that has moved, and the new one has none until it has.
		s.hasNameserver(), s.target.Direction == cluster.Egress,
		true,
	}, true)
}

func (p *Plan) note(ref kube.Ref, format string, args ...any) {
	p.Notes = append(p.Notes, migrate.Note{Object: ref.String(), Message: fmt.Sprintf(format, args...)})
}

func (p *Plan) block(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.Blockers, text) {
		p.Blockers = append(p.Blockers, text)
	}
}

func (p *Plan) isGoing(ref kube.Ref, obj client.Object) bool {
	if obj.GetDeletionTimestamp() != nil {
		p.note(ref, "is being deleted, and is not adopted; let the official operator finish that first, or remove its finalizers")
	}
	return obj.GetDeletionTimestamp() != nil
}

func (p *Plan) existing(ref kube.Ref) *cluster.Object {
	if i := slices.IndexFunc(p.objects, func(o cluster.Object) bool { return o.Ref == ref }); i >= 0 {
		return &p.objects[i]
	}
	return nil
}

func (p *Plan) addConverted(ctx context.Context, converted migrate.Converted) (err error) {
	target, _ := cluster.Describe(converted.Object, nil)
	step := &Step{Object: target.String(), target: target}
	for _, doc := range converted.From {
		step.From, step.parents = append(step.From, doc.Ref().String()), append(step.parents, doc.Ref())
		step.held = append(step.held, &doc.Unstructured)
		if target.Kind == kinds.TenantPolicy {
			p.note(doc.Ref(), "is enforced by admission policies that outlast the official operator; afterwards run: kubectl delete "+
				"validatingadmissionpolicies,validatingadmissionpolicybindings ts-ingress-%s ts-egress-%[1]s", doc.GetNamespace())
		}
		// The cluster's Corefile holds the address that the old nameserver happened to get.
		if pool, ok := converted.Object.(*egressv1alpha1.EgressPool); ok && doc.GetKind() == migrate.KindDNSConfig {
			address, _, _ := unstructured.NestedString(doc.Object, "status", "nameserver", "ip")
			pool.Spec.DNS.ClusterIP, step.nameserver = cmp.Or(pool.Spec.DNS.ClusterIP, address), address
		}
	}
	if own := kinds.FleetOf(converted.Object); own != nil {
		step.replicas = len(own.Hostnames)
		p.addDevices(step, step.replicas)
		markRelays(step, converted.From[0])
	}
	if step.credentials, err = p.prepareTailnet(ctx, converted.Object); err != nil {
		return err
	}
	return p.addManifest(step, converted)
}

// markRelays goes by the official object's status, which nothing changes while its Services go.
func markRelays(step *Step, official *migrate.Document) {
	var relay struct {
		Status struct{ Endpoints []struct{ Replica int } }
	}
	if text, err := official.MarshalJSON(); step.target.Kind != kinds.PeerRelay || err != nil || json.Unmarshal(text, &relay) != nil {
		return
	}
	for i := range step.Devices {
		step.Devices[i].relays = slices.Contains(relay.Status.Endpoints, struct{ Replica int }{step.Devices[i].Replica})
	}
}

// addManifest adds a step, which creates its object unless that exists.
func (p *Plan) addManifest(step *Step, converted migrate.Converted) (err error) {
	if step.manifest, err = converted.Manifest(); err != nil {
		return err
	}
	if live := p.existing(step.target.Ref); live != nil {
		p.checkSame(step, live)
		// That one is what will run, and may say more than the converted one.
		step.manifest, step.target = nil, *live
		if own := kinds.FleetOf(live.Live); own != nil {
			step.replicas = len(own.Hostnames)
		}
	}
	step.Creates, step.OneAtATime = step.manifest != nil, len(step.Devices) > 1
	if proxy, ok := step.target.Live.(*apiserverv1alpha1.APIServerProxy); ok {
		step.members = []*member{{Object: step.target, name: kinds.APIServerLabel(proxy), awaited: len(step.Devices) > 0}}
	}
	p.Steps = append(p.Steps, step)
	return nil
}

func (p *Plan) addDevices(step *Step, replicas int) {
	states := p.official.states[step.parents[0]]
	for replica := range replicas {
		secret := states[replica]
		if secret == nil {
			if f := p.fleets[step.target.Fleet]; f == nil || replica >= len(f.Replicas) {
				p.note(step.target.Ref, "replica %d has no device in namespace %s, and gets a new one", replica, p.official.namespace)
			}
			continue
		}
		device := Device{
			Replica: replica, ID: string(secret.Data[kubetypes.KeyDeviceID]), secret: client.ObjectKeyFromObject(secret),
			data: secret.Data, state: records.ParseState(secret), recorded: secret.Annotations[annotationBefore],
		}
		device.Name, device.Addresses = device.state.FQDN, kube.Strings(device.state.Addresses)
		if f := p.fleets[step.target.Fleet]; f != nil && replica < len(f.Replicas) {
			device.moved = f.Details[replica].DeviceID == device.ID
			if !device.moved {
				device.Replaces = f.Replicas[replica].FQDN
			}
		}
		step.Devices = append(step.Devices, device)
		delete(states, replica)
	}
}

// addBuiltIn adds the Services and Ingresses, each to its pool's step or as a step of its own. It drops the steps that are done.
func (p *Plan) addBuiltIn() {
	var released []cluster.Object
	for _, o := range p.objects {
		switch started := len(p.official.front[o.Ref])+len(p.official.back[o.Ref]) > 0; {
		case o.Kind != kinds.Service && o.Kind != kinds.Ingress:
		case !annotation.HeldByOfficial(o.Live) && !started:
			released = append(released, o)
		case !p.isGoing(o.Ref, o.Live):
			p.addMember(p.stepFor(o), o)
		}
	}
	p.Steps = slices.DeleteFunc(p.Steps, p.isDone)
	// An interrupted step has released the objects on its pool, and must still wait for them.
	for _, o := range released {
		if pool := p.poolOf(o); pool != nil && !pool.Creates && o.Live.GetDeletionTimestamp() == nil {
			p.addMember(pool, o)
		}
	}
}

func (p *Plan) poolOf(o cluster.Object) *Step {
	if i := slices.IndexFunc(p.Steps, func(s *Step) bool { return o.Pool != "" && s.target.Ref == o.Fleet.Parent }); i >= 0 {
		return p.Steps[i]
	}
	return nil
}

func (p *Plan) stepFor(o cluster.Object) *Step {
	if pool := p.poolOf(o); pool != nil {
		pool.Carries, pool.parents, pool.held = append(pool.Carries, o.String()), append(pool.parents, o.Ref), append(pool.held, o.Live)
		return pool
	}
	step := &Step{Object: o.String(), target: o, parents: []kube.Ref{o.Ref}, held: []client.Object{o.Live}}
	if o.Pool == "" {
		p.addDevices(step, 1)
	}
	p.Steps = append(p.Steps, step)
	return step
}

func (p *Plan) isDone(step *Step) bool {
	return !step.Creates && step.credentials == nil && step.ownState == nil &&
		!slices.ContainsFunc(step.held, annotation.HeldByOfficial) &&
		!slices.ContainsFunc(step.parents, func(ref kube.Ref) bool { return len(p.official.front[ref])+len(p.oldChildren(ref)) > 0 })
}

// oldChildren returns what can be deleted once a parent has moved. A device that is not adopted keeps its Secret.
func (p *Plan) oldChildren(parent kube.Ref) []client.Object {
	kept := slices.Collect(maps.Values(p.official.states[parent]))
	return slices.DeleteFunc(slices.Clone(p.official.back[parent]), func(child client.Object) bool {
		return slices.ContainsFunc(kept, func(secret *corev1.Secret) bool { return secret.UID == child.GetUID() })
	})
}

func (p *Plan) noteLeftovers() {
	for parent, states := range p.official.states {
		for _, secret := range states {
			p.note(parent, "device %s, in Secret %s/%s, is not adopted and stays on the tailnet",
				strings.TrimSuffix(string(secret.Data[kubetypes.KeyDeviceFQDN]), "."), secret.Namespace, secret.Name)
		}
	}
}
