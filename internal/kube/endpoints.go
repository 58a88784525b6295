package kube

import (
	"context"
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const indexService = "service"

// ServiceOf returns the Service that an EndpointSlice belongs to.
func ServiceOf(slice client.Object) (client.ObjectKey, bool) {
	name := slice.GetLabels()[discoveryv1.LabelServiceName]
	return client.ObjectKey{Namespace: slice.GetNamespace(), Name: name}, name != ""
}

// IndexEndpoints adds the index that EndpointsOf reads through.
func IndexEndpoints(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &discoveryv1.EndpointSlice{}, indexService, func(slice client.Object) []string {
		return []string{slice.GetLabels()[discoveryv1.LabelServiceName]}
	})
}

// Endpoints are one Service's EndpointSlices. They are the cache's own and must not be changed.
type Endpoints []discoveryv1.EndpointSlice

// EndpointsOf returns a Service's EndpointSlices.
func EndpointsOf(ctx context.Context, cache client.Reader, service client.ObjectKey) (Endpoints, error) {
	var list discoveryv1.EndpointSliceList
	err := cache.List(ctx, &list, client.InNamespace(service.Namespace), client.MatchingFields{indexService: service.Name},
		client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// Ready returns the sorted addresses of the ready endpoints of the named port. With a nil name it returns every
// ready endpoint, with port 0. A Pod that has two addresses is listed by its IPv4 one.
func (e Endpoints) Ready(portName *string) []netip.AddrPort {
	var all []netip.AddrPort
	seen := map[string]bool{}
	for _, family := range []discoveryv1.AddressType{discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6} {
		for i := range e {
			port, ok := portOf(&e[i], portName)
			if !ok || e[i].AddressType != family {
				continue
			}
			for _, endpoint := range e[i].Endpoints {
				if len(endpoint.Addresses) == 0 || !ptr.Deref(endpoint.Conditions.Ready, true) {
					continue
				}
				identity := endpoint.Addresses[0]
				if endpoint.TargetRef != nil {
					identity = endpoint.TargetRef.Name
				}
				if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && !seen[identity] {
					all, seen[identity] = append(all, netip.AddrPortFrom(address, port)), true
				}
			}
		}
	}
	slices.SortFunc(all, netip.AddrPort.Compare)
	return all
}

func portOf(slice *discoveryv1.EndpointSlice, name *string) (uint16, bool) {
	if name == nil {
		return 0, true
	}
	for _, port := range slice.Ports {
		if ptr.Deref(port.Name, "") == *name && port.Port != nil {
			return uint16(*port.Port), true
		}
	}
	return 0, false
}
