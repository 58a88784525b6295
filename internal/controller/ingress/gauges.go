package ingress

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	"github.com/tailspan/tailspan/internal/annotation"
	"github.com/tailspan/tailspan/internal/expose"
	"github.com/tailspan/tailspan/internal/kube"
)

var (
	ingressPools    = prometheus.NewDesc("tailspan_ingress_pools", "IngressPools in the cluster.", nil, nil)
	exposedServices = prometheus.NewDesc("tailspan_exposed_services",
		"Services that ask to be exposed, by how they get an address: device, zone or service.", []string{"mode"}, nil)
	freeAddresses = prometheus.NewDesc("tailspan_ingress_pool_free_addresses",
		"Further objects that a pool's zone has addresses for.", []string{"pool"}, nil)
)

func addGauges(mgr ctrl.Manager, defaultLoadBalancer bool) error {
	return kube.AddGauges(mgr, func(ctx context.Context, gauge kube.Gauge) error {
		var (
			pools    ingressv1alpha1.IngressPoolList
			services corev1.ServiceList
		)
		c := mgr.GetCache()
		err := errors.Join(c.List(ctx, &pools, client.UnsafeDisableDeepCopy), c.List(ctx, &services, client.UnsafeDisableDeepCopy))
		if err != nil {
			return err
		}
		modeOf := map[string]expose.Mode{"": expose.ModeDevice}
		for i := range pools.Items {
			pool := &pools.Items[i]
			if modeOf[pool.Name] = expose.ModeService; pool.Spec.Zone != nil {
				modeOf[pool.Name] = expose.ModeZone
			}
			if free := pool.Status.FreeAddresses; free != nil {
				gauge(freeAddresses, float64(*free), pool.Name)
			}
		}
		counts := map[expose.Mode]float64{}
		for i := range services.Items {
			if svc := &services.Items[i]; annotation.WantsIngress(svc, defaultLoadBalancer) {
				counts[modeOf[annotation.Get(svc, annotation.ProxyGroup)]]++
			}
		}
		for _, mode := range []expose.Mode{expose.ModeDevice, expose.ModeZone, expose.ModeService} {
			gauge(exposedServices, counts[mode], string(mode))
		}
		gauge(ingressPools, float64(len(pools.Items)))
		return nil
	}, ingressPools, exposedServices, freeAddresses)
}
