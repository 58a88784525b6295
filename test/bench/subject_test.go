//go:build bench

package bench

import (
	"fmt"

	"github.com/tailspan/tailspan/test/bed"
)

// operator is all that the benchmarks know of the one that they measure. The rest of the work uses Kubernetes' own
// kinds, and the annotations and conditions that Tailspan shares with the official operator, so measuring that one
// takes only another value here.
type operator struct {
	name string
	// managerUser is who its manager is to the API server.
	managerUser string
	// egressPool describes a pool for the tailscale.com/proxy-group annotation.
	egressPool func(name string, replicas int) manifest
}

// manifest is one object in YAML, and the condition that is true once it works.
type manifest struct{ yaml, ready string }

var subject = operator{
	name:        "Tailspan",
	managerUser: bed.ManagerUser,
	egressPool: func(name string, replicas int) manifest {
		return manifest{ready: "Ready", yaml: fmt.Sprintf(
			"{apiVersion: egress.tailspan.dev/v1alpha1, kind: EgressPool, metadata: {name: %s}, spec: {replicas: %d}}", name, replicas)}
	},
}
