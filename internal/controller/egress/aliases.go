package egress

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/kube/names"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	// forName is the value of labelFor on an alias. indexAlias has it for an alias, and for its EndpointSlices the alias's name.
	forName    = "TailnetName"
	indexAlias = "egress.alias"
	// aliasPrefix starts the name of an alias and of its EndpointSlices.
	aliasPrefix = "name-"

	// handOver is how long a new alias has to get its endpoints, before it takes over from an answer that works.
	handOver = 15 * time.Second
)

// alias is a Service whose addresses the nameservers give. It is in Tailspan's namespace. One for a target's name has the ports of
// all the targets with that name. One for an ingress pool or device selects its Pods, and serves for all of its names.
type alias struct {
	name     string
	carriers []carrier
	selector map[string]string
	ports    []routes.ClusterPort

	saved
}

// saved is what came of writing an alias. It has no addresses if the alias does not exist.
type saved struct {
	addresses []netip.Addr
	created   time.Time
	notes     map[kube.Ref]string
	err       error
}

// aliasOf returns the name of the alias that an object in Tailspan's namespace is or belongs to, or "".
func aliasOf(obj client.Object) string {
	switch has := obj.GetLabels(); {
	case has[discoveryv1.LabelManagedBy] == sliceManager && strings.HasPrefix(has[discoveryv1.LabelServiceName], aliasPrefix):
		return has[discoveryv1.LabelServiceName]
	case has[labelFor] == forName && has[discoveryv1.LabelServiceName] == "":
		return obj.GetName()
	}
	return ""
}

func indexAliases(ctx context.Context, indexer client.FieldIndexer) error {
	index := func(obj client.Object) []string {
		if name := aliasOf(obj); name != "" {
			return []string{forName, name}
		}
		return nil
	}
	return errors.Join(indexer.IndexField(ctx, &corev1.Service{}, indexAlias, index),
		indexer.IndexField(ctx, &discoveryv1.EndpointSlice{}, indexAlias, index))
}

func (r *registrar) listAliases(ctx context.Context, list client.ObjectList) error {
	return r.client.List(ctx, list, client.InNamespace(r.namespace), client.MatchingFields{indexAlias: forName}, client.UnsafeDisableDeepCopy)
}

// nameAfter returns a DNS label that starts like readable. Tenants choose the identity, so a short hash of it would not do.
func nameAfter(readable, identity string) string {
	hash := digest(identity)
	readable = strings.ReplaceAll(aliasPrefix+readable, ".", "-")
	return readable[:min(len(readable), names.MaxLabel-len(hash)-1)] + "-" + hash
}

// aliasFor returns nil for a name that leads straight to a Pod, or nowhere.
func (r *registrar) aliasFor(e *entitled) *alias {
	switch {
	case len(e.listed) > 0:
		return &alias{name: nameAfter(e.name, e.name), carriers: e.listed}
	case len(e.everyPort) > 0 || e.hole:
		return nil
	}
	// No target's name has a space in it.
	return &alias{
		name: nameAfter(e.site.Name(), "fleet "+e.site.Name()), selector: e.site.Selector(), ports: r.sites[e.site].table.ClusterPorts,
	}
}

// hasAlias reports whether targets that list their ports have a name that one with no ports wants too.
func (r *registrar) hasAlias(ctx context.Context, e *entitled) bool {
	if len(e.listed) == 0 || len(e.everyPort) == 0 {
		return false
	}
	svc, _ := kube.Find[corev1.Service](ctx, r.store, r.namespace, nameAfter(e.name, e.name))
	return svc != nil || slices.ContainsFunc(e.listed, func(c carrier) bool { return len(c.ClusterIPs) > 0 })
}

// saveAlias writes an alias and its endpoints, unless it is the same as last, which may be nil.
func (r *registrar) saveAlias(ctx context.Context, a, last *alias) {
	if last != nil && last.err == nil && reflect.DeepEqual(a.carriers, last.carriers) && slices.Equal(a.ports, last.ports) {
		a.saved = last.saved
		return
	}
	have, err := kube.Find[corev1.Service](ctx, r.store, r.namespace, a.name)
	a.err = err
	if err != nil {
		return
	}
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: a.name}}
	if have != nil {
		svc, a.addresses, a.created = have, addressesOf(have), have.CreationTimestamp.Time
	}
	var ports []corev1.ServicePort
	ports, a.notes = shareName(a.carriers, svc.Spec.Ports)
	for _, p := range a.ports {
		ports = append(ports, corev1.ServicePort{
			Name: fmt.Sprint("tcp-", p.Port), Protocol: corev1.ProtocolTCP, Port: int32(p.Port), TargetPort: intstr.FromInt32(int32(p.Listen)),
		})
	}
	if a.err = r.store.Save(ctx, svc, func() {
		svc.Labels = labels.Merge(svc.Labels, labels.Set{kube.LabelManagedBy: kube.ManagedBy, labelFor: forName})
		svc.Spec.Selector, svc.Spec.Ports, svc.Spec.IPFamilyPolicy = a.selector, ports, new(corev1.IPFamilyPolicyPreferDualStack)
	}); a.err == nil {
		a.addresses, a.created = addressesOf(svc), svc.CreationTimestamp.Time
		a.err = r.feed(ctx, svc, a.carriers)
	}
}

func (r *registrar) feedKey(alias string, c *carrier) func(kube.Ref, corev1.IPFamily) client.ObjectKey {
	return func(ref kube.Ref, family corev1.IPFamily) client.ObjectKey {
		identity := strings.Join([]string{alias, string(c.fleet.Role), c.fleet.Parent.RouteID(), ref.RouteID(), string(family)}, " ")
		return client.ObjectKey{Namespace: r.namespace, Name: nameAfter(ref.Namespace+"-"+ref.Name, identity)}
	}
}

// feed gives an alias the EndpointSlices of each route to its name, and no others.
func (r *registrar) feed(ctx context.Context, svc *corev1.Service, carriers []carrier) error {
	var have discoveryv1.EndpointSliceList
	errs := r.client.List(ctx, &have, client.InNamespace(r.namespace), client.MatchingFields{indexAlias: svc.Name})
	wanted := map[string]bool{}
	for i := range carriers {
		c := &carriers[i]
		set := sliceSet{key: r.feedKey(svc.Name, c), service: svc, families: svc.Spec.IPFamilies}
		for _, p := range c.Ports {
			set.ports = append(set.ports, discoveryv1.EndpointPort{
				Name: new(portName(c, p)), Protocol: new(corev1.Protocol(p.Protocol)), Port: new(int32(p.Listen)),
			})
		}
		for _, family := range set.families {
			wanted[set.key(c.ref, family).Name] = true
		}
		_, err := r.syncSlices(ctx, c.ref, set, &c.delivery)
		errs = errors.Join(errs, err)
	}
	for i := range have.Items {
		if !wanted[have.Items[i].Name] {
			errs = errors.Join(errs, r.store.Remove(ctx, &have.Items[i]))
		}
	}
	return errs
}

// prune removes the aliases that are not wanted, and counts all that there were. One stays until no table has its addresses, so
// that no stored answer leads to an address that another Service can be given. Its endpoints go at once.
func (r *registrar) prune(ctx context.Context) (count int, _ error) {
	var (
		services  corev1.ServiceList
		endpoints discoveryv1.EndpointSliceList
		idle      []client.Object
	)
	if err := errors.Join(r.listAliases(ctx, &services), r.listAliases(ctx, &endpoints)); err != nil {
		return 0, err
	}
	given := map[netip.Addr]bool{}
	for _, s := range r.sites {
		s.answers(func(_ string, addresses []netip.Addr) {
			for _, address := range addresses {
				given[address] = true
			}
		})
	}
	for i := range services.Items {
		svc := &services.Items[i]
		if r.aliases[svc.Name] == nil && !slices.ContainsFunc(addressesOf(svc), func(a netip.Addr) bool { return given[a] }) {
			idle = append(idle, svc.DeepCopy())
		}
	}
	for i := range endpoints.Items {
		if slice := &endpoints.Items[i]; r.aliases[aliasOf(slice)] == nil {
			idle = append(idle, slice.DeepCopy())
		}
	}
	errs := make([]error, len(idle))
	inParallel(len(idle), func(i int) { errs[i] = r.store.Remove(ctx, idle[i]) })
	return len(services.Items) + len(endpoints.Items), errors.Join(errs...)
}

func addressesOf(svc *corev1.Service) (addresses []netip.Addr) {
	for _, text := range svc.Spec.ClusterIPs {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
