// Package keys warns of the annotations and labels that do nothing, on every kind that Tailspan defines or serves.
package keys

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/tailspan/tailspan/internal/model/keys"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/status/keycheck"
)

// +kubebuilder:webhook:path=/validate-keys,mutating=false,failurePolicy=ignore,timeoutSeconds=3,sideEffects=None,groups=networking.k8s.io;gateway.networking.k8s.io;apiserver.tailspan.dev;config.tailspan.dev;connector.tailspan.dev;egress.tailspan.dev;ingress.tailspan.dev;peerrelay.tailspan.dev,resources=ingresses;gateways;tailnets;proxyclasses;tenantpolicies;connectors;egresspools;egresstargets;ingresspools;accesspolicies;peerrelays;apiserverproxies,verbs=create;update,versions=v1;v1alpha1,name=keys.tailspan.dev,admissionReviewVersions=v1,patch=`{"matchConditions":[{"name":"has-a-key","expression":"(has(object.metadata.annotations) && object.metadata.annotations.exists(k, k.matches('^(?i)(tailscale[.]com|tailspan[.]dev)/'))) || (has(object.metadata.labels) && object.metadata.labels.exists(k, k.matches('^(tailscale[.]com|tailspan[.]dev)/')))"},{"name":"not-made-by-tailspan","expression":"!has(object.metadata.labels) || !('app.kubernetes.io/managed-by' in object.metadata.labels) || object.metadata.labels['app.kubernetes.io/managed-by'] != 'tailspan'"},{"name":"not-being-deleted","expression":"!has(object.metadata.deletionTimestamp)"}]}`

// Warner returns the warnings about an object's keys.
func Warner(cache client.Reader, defaultLoadBalancer bool) func(context.Context, client.Object) []string {
	return func(ctx context.Context, obj client.Object) (warnings []string) {
		for _, p := range keys.ReviewAll(obj, keycheck.Setting(ctx, cache, defaultLoadBalancer)) {
			warnings = append(warnings, p.Message)
		}
		return warnings
	}
}

// Setup adds the webhook to the manager. It refuses nothing. Each webhook on Services costs the API server time for every
// write of one, so Services get these warnings from the ingress and egress webhooks.
func Setup(mgr ctrl.Manager, warn func(context.Context, client.Object) []string) {
	decoder := admission.NewDecoder(mgr.GetScheme())
	mgr.GetWebhookServer().Register("/validate-keys", &admission.Webhook{
		Handler: admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
			response, kind := admission.Allowed(""), kinds.Named(req.Kind.Kind)
			if kind.Object == nil {
				return response
			}
			obj, _ := kind.Object.DeepCopyObject().(client.Object)
			if err := decoder.Decode(req, obj); err != nil {
				return response.WithWarnings("the annotations and labels were not checked: " + err.Error())
			}
			return response.WithWarnings(warn(ctx, obj)...)
		}),
	})
}
