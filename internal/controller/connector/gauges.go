package connector

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	connectorv1alpha1 "github.com/tailspan/tailspan/api/connector/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube"
)

var (
	connectors    = prometheus.NewDesc("tailspan_connectors", "Connectors in the cluster.", nil, nil)
	subnetRouters = prometheus.NewDesc("tailspan_connector_subnet_routers", "Connectors that are subnet routers.", nil, nil)
	exitNodes     = prometheus.NewDesc("tailspan_connector_exit_nodes", "Connectors that are exit nodes.", nil, nil)
	appConnectors = prometheus.NewDesc("tailspan_connector_app_connectors", "Connectors that are app connectors.", nil, nil)
)

func addGauges(mgr ctrl.Manager) error {
	return kube.AddGauges(mgr, func(ctx context.Context, gauge kube.Gauge) error {
		var list connectorv1alpha1.ConnectorList
		if err := mgr.GetCache().List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		var routers, exits, apps float64
		for i := range list.Items {
			if list.Items[i].Spec.SubnetRouter != nil {
				routers++
			}
			if list.Items[i].Spec.ExitNode {
				exits++
			}
			if list.Items[i].Spec.AppConnector != nil {
				apps++
			}
		}
		gauge(connectors, float64(len(list.Items)))
		gauge(subnetRouters, routers)
		gauge(exitNodes, exits)
		gauge(appConnectors, apps)
		return nil
	}, connectors, subnetRouters, exitNodes, appConnectors)
}
