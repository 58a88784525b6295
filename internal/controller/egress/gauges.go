package egress

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	"github.com/tailspan/tailspan/internal/annotation"
	"github.com/tailspan/tailspan/internal/kube"
)

var (
	egressPools   = prometheus.NewDesc("tailspan_egress_pools", "EgressPools in the cluster.", nil, nil)
	egressTargets = prometheus.NewDesc("tailspan_egress_targets",
		"EgressTargets and annotated Services, by what they ask to be carried by: pool, device or kernel.", []string{"mode"}, nil)
	freePorts = prometheus.NewDesc("tailspan_egress_pool_free_ports", "Further ports that a pool can carry.", []string{"pool"}, nil)
)

func addGauges(mgr ctrl.Manager) error {
	return kube.AddGauges(mgr, func(ctx context.Context, gauge kube.Gauge) error {
		var (
			pools    egressv1alpha1.EgressPoolList
			targets  egressv1alpha1.EgressTargetList
			services corev1.ServiceList
		)
		for _, list := range []client.ObjectList{&pools, &targets, &services} {
			if err := mgr.GetCache().List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
				return err
			}
		}
		gauge(egressPools, float64(len(pools.Items)))
		for i := range pools.Items {
			if free := pools.Items[i].Status.FreePorts; free != nil {
				gauge(freePorts, float64(*free), pools.Items[i].Name)
			}
		}
		var pooled, dedicated, kernel float64
		count := func(pool string, ports int) {
			switch {
			case pool != "":
				pooled++
			case ports > 0:
				dedicated++
			default:
				kernel++
			}
		}
		for i := range targets.Items {
			count(targets.Items[i].Spec.Pool, len(targets.Items[i].Spec.Ports))
		}
		for i := range services.Items {
			if svc := &services.Items[i]; annotation.WantsEgress(svc) {
				count(annotation.Get(svc, annotation.ProxyGroup), len(svc.Spec.Ports))
			}
		}
		gauge(egressTargets, pooled, "pool")
		gauge(egressTargets, dedicated, "device")
		gauge(egressTargets, kernel, "kernel")
		return nil
	}, egressPools, egressTargets, freePorts)
}
