package egress

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/destination"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/names"
)

// sliceManager keeps Kubernetes' own controllers off the slices.
const sliceManager = "egress.tailspan.dev"

var families = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}

func (f *fronts) sliceKey(ref kube.Ref, family corev1.IPFamily) client.ObjectKey {
	key := f.keyOf(ref)
	key.Name = names.Child(key.Name+"-"+strings.ToLower(string(family)), names.MaxLabel, ref.RouteID(), string(family))
	return key
}

// syncSlices keeps one EndpointSlice for each family in which the front has had an endpoint. It reports whether the
// front has just lost its last one.
func (f *fronts) syncSlices(
	ctx context.Context, ref kube.Ref, front *corev1.Service, d *destination.Destination, o *outcome,
) (emptied bool, err error) {
	var before, after int
	for _, family := range front.Spec.IPFamilies {
		key, endpoints := f.sliceKey(ref, family), f.endpoints(o.pods, family)
		slice, err := find[discoveryv1.EndpointSlice](ctx, f.store, key)
		switch {
		case err != nil:
			return false, err
		case slice == nil && (o.changing || len(endpoints) == 0):
			continue
		case slice == nil:
			slice = &discoveryv1.EndpointSlice{
				ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, AddressType: discoveryv1.AddressType(family),
			}
		}
		before += len(slice.Endpoints)
		err = f.store.save(ctx, slice, func() {
			slice.Labels = merged(slice.Labels, labelsFor(ref))
			slice.Labels[discoveryv1.LabelServiceName], slice.Labels[discoveryv1.LabelManagedBy] = front.Name, sliceManager
			slice.OwnerReferences = ownedBy("v1", destination.ServiceKind, front)
			if o.changing {
				slice.Endpoints = alreadyIn(slice, endpoints)
			} else {
				slice.Endpoints, slice.Ports = endpoints, slicePorts(d, o)
			}
		})
		if err != nil {
			return false, err
		}
		after += len(slice.Endpoints)
	}
	return before > 0 && after == 0, nil
}

func alreadyIn(slice *discoveryv1.EndpointSlice, endpoints []discoveryv1.Endpoint) []discoveryv1.Endpoint {
	return slices.DeleteFunc(endpoints, func(e discoveryv1.Endpoint) bool {
		return !slices.ContainsFunc(slice.Endpoints, func(old discoveryv1.Endpoint) bool {
			return old.TargetRef != nil && old.TargetRef.UID == e.TargetRef.UID
		})
	})
}

// endpoints are in the order of the replicas.
func (f *fronts) endpoints(pods []pod, family corev1.IPFamily) []discoveryv1.Endpoint {
	var endpoints []discoveryv1.Endpoint
	for _, p := range pods {
		for _, address := range p.addresses {
			if address.Is4() != (family == corev1.IPv4Protocol) {
				continue
			}
			endpoints = append(endpoints, discoveryv1.Endpoint{
				Addresses:  []string{address.String()},
				Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
				NodeName:   new(p.node),
				TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: f.fleets.Namespace, Name: p.name, UID: types.UID(p.uid)},
			})
		}
	}
	return endpoints
}

// slicePorts leaves out the ports that the route lacks, as when the pool is full.
func slicePorts(d *destination.Destination, o *outcome) []discoveryv1.EndpointPort {
	var ports []discoveryv1.EndpointPort
	for _, p := range d.Ports {
		if listen := listenOf(o.ports, p.Protocol, p.Port); listen != 0 {
			ports = append(ports, discoveryv1.EndpointPort{Name: new(p.Name), Protocol: new(corev1.Protocol(p.Protocol)), Port: new(int32(listen))})
		}
	}
	return ports
}

func (f *fronts) removeSlices(ctx context.Context, ref kube.Ref) (errs error) {
	for _, family := range families {
		slice, err := find[discoveryv1.EndpointSlice](ctx, f.store, f.sliceKey(ref, family))
		if slice != nil {
			err = f.store.remove(ctx, slice)
		}
		errs = errors.Join(errs, err)
	}
	return errs
}
