package kinds

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"
	gwv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	apiserverv1alpha1 "github.com/tailspan/tailspan/api/apiserver/v1alpha1"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	connectorv1alpha1 "github.com/tailspan/tailspan/api/connector/v1alpha1"
	egressv1alpha1 "github.com/tailspan/tailspan/api/egress/v1alpha1"
	ingressv1alpha1 "github.com/tailspan/tailspan/api/ingress/v1alpha1"
	peerrelayv1alpha1 "github.com/tailspan/tailspan/api/peerrelay/v1alpha1"
)

// Scheme returns a scheme with the API groups that Tailspan reads or writes.
func Scheme() *runtime.Scheme {
	groups := runtime.NewSchemeBuilder(
		admissionregistrationv1.AddToScheme, appsv1.AddToScheme, authenticationv1.AddToScheme, authorizationv1.AddToScheme,
		batchv1.AddToScheme, coordinationv1.AddToScheme, corev1.AddToScheme, discoveryv1.AddToScheme, eventsv1.AddToScheme,
		networkingv1.AddToScheme, policyv1.AddToScheme, rbacv1.AddToScheme,
		gwv1.Install, gwv1beta1.Install,
		apiserverv1alpha1.AddToScheme, configv1alpha1.AddToScheme, connectorv1alpha1.AddToScheme, egressv1alpha1.AddToScheme,
		ingressv1alpha1.AddToScheme, peerrelayv1alpha1.AddToScheme,
	)
	scheme := runtime.NewScheme()
	utilruntime.Must(groups.AddToScheme(scheme))
	return scheme
}
