// Package v1alpha1 holds the egress.tailspan.dev API: proxies that carry cluster traffic to the tailnet.
// +kubebuilder:object:generate=true
// +groupName=egress.tailspan.dev
package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tailspan/tailspan/api/common"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "egress.tailspan.dev", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
var AddToScheme = common.Register(GroupVersion, &EgressPool{}, &EgressPoolList{}, &EgressTarget{}, &EgressTargetList{})
