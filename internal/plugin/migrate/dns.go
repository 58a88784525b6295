package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/model/kinds"
)

// dnsConfig makes the nearest egress pool the nameserver, or makes a pool if there is none.
func (c conversion) dnsConfig() error {
	dns, err := c.nameserver()
	if err != nil {
		return err
	}
	if c.patch {
		return c.dnsPatch(dns)
	}
	for _, other := range c.unitsOf(KindDNSConfig) {
		if other.isOfficial() && other.host == c.host && sameDirectory(c.file(), other.file()) && other.GetName() < c.GetName() {
			return fmt.Errorf("a cluster has one nameserver, and DNSConfig %s is it already; remove one", other.GetName())
		}
	}
	pools := c.poolsForDNS()
	name := c.GetName()
	for _, pool := range pools {
		name, c.movedTo = pool.GetName(), pool.GetName()
		if len(pool.absorbed) > 0 && !reflect.DeepEqual(valueAt(pool.fields, keySpec, "dns"), dns) {
			return fmt.Errorf("is also at %s, and differs; remove one", pool.absorbed[0].Source)
		}
		ensure(pool.fields, keySpec)["dns"], pool.absorbed = clone(dns), append(pool.absorbed, c.Document)
		if typed, ok := pool.typed.(*egressv1alpha1.EgressPool); ok {
			typed.Spec.DNS = &egressv1alpha1.DNS{ClusterIP: textAt(dns, "clusterIP")}
		}
	}
	c.note("", "is spec.dns of EgressPool %s, which answers for every egress target, Ingress and Gateway; "+
		"put its status.coreDNSStub in the Corefile", name)
	if len(pools) > 0 {
		return nil
	}
	c.fields[keySpec] = object{"dns": dns}
	return c.become(kinds.EgressPool)
}

// nameserver returns the part of a DNSConfig that Tailspan has a place for.
func (c conversion) nameserver() (object, error) {
	const kept = "spec.nameserver.service.clusterIP"
	dns := object{}
	var err error
	walk(object{keySpec: c.fields[keySpec]}, "", func(s spot) bool {
		switch text := textAt(s.value); {
		case s.path == kept:
			if _, fault := netip.ParseAddr(text); fault != nil && s.value != nil && s.value != "" && !variable.MatchString(text) {
				err = field.Invalid(field.NewPath(kept), s.value, "write an IP address")
			}
			dns[s.key] = s.value
		case within(kept, s.path):
			return true
		case strings.HasPrefix(s.path, "spec.nameserver."):
			c.lose(s.path, "the pool's own proxies answer DNS, so set its replicas and proxyClass instead")
		default:
			c.lose(s.path, "Tailspan has no such field")
		}
		return false
	})
	return dns, err
}

// poolsForDNS returns the first of the egress groups that are nearest, with its twins. It passes over those that belong to
// another cluster, or to another DNSConfig.
func (c conversion) poolsForDNS() []*unit {
	configs := slices.DeleteFunc(c.unitsOf(KindDNSConfig), func(u *unit) bool { return !u.isOfficial() })
	pools := slices.DeleteFunc(c.unitsOf(KindProxyGroup), func(pool *unit) bool {
		return c.host != nil || pool.typed == nil || pool.host != nil || pool.current().GetKind() != kinds.EgressPool ||
			scopeOf(pool.file()) != scopeOf(c.file()) || slices.ContainsFunc(configs, func(other *unit) bool {
			return !sameDirectory(other.file(), c.file()) && nearness(other.file(), pool.file()) >= nearness(c.file(), pool.file())
		})
	})
	pools = nearest(pools, c.file())
	if len(pools) == 0 {
		return nil
	}
	first := slices.MinFunc(pools, func(a, b *unit) int { return strings.Compare(a.GetName(), b.GetName()) })
	return slices.DeleteFunc(pools, func(pool *unit) bool { return pool.GetName() != first.GetName() })
}

func (c conversion) dnsPatch(dns object) error {
	bases := c.successors(KindDNSConfig, cmp.Or(c.target, c.GetName()))
	if len(bases) == 0 {
		return errors.New("it is a patch for a DNSConfig that is not in the input; write it for spec.dns of the EgressPool")
	}
	if bases[0].movedTo != "" && c.fields["$patch"] != nil {
		return fmt.Errorf("it would now replace or delete all of EgressPool %s; write it for that pool's spec.dns", bases[0].movedTo)
	}
	ensure(c.fields, keyMetadata)[keyName] = bases[0].newName()
	c.fields[keySpec] = object{"dns": maps.Clone(dns)}
	return c.become(kinds.EgressPool)
}
