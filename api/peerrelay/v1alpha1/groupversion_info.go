// Package v1alpha1 holds the peerrelay.tailspan.dev API: relay servers for devices that cannot connect directly.
// +kubebuilder:object:generate=true
// +groupName=peerrelay.tailspan.dev
package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tailspan/tailspan/api/common"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "peerrelay.tailspan.dev", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
var AddToScheme = common.Register(GroupVersion, &PeerRelay{}, &PeerRelayList{})
