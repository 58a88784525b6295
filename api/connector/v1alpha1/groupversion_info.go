// Package v1alpha1 holds the connector.tailspan.dev API: subnet routers, exit nodes and app connectors.
// +kubebuilder:object:generate=true
// +groupName=connector.tailspan.dev
package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tailspan/tailspan/api/common"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "connector.tailspan.dev", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
var AddToScheme = common.Register(GroupVersion, &Connector{}, &ConnectorList{})
