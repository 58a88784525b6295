package egress

import (
	"fmt"
	"strings"

	"github.com/tailspan/tailspan/internal/fleet/workload"
	"github.com/tailspan/tailspan/internal/routes"
)

// everyPortWorkload is what forwards every port: the kernel where an admin has allowed that, since it carries more than TCP.
func (d direction) everyPortWorkload(target string) workload.Workload {
	if d.kernelMode {
		return workload.Forwarder{Target: forwardedTo(target)}
	}
	return workload.EveryPort{Proxy: workload.Proxy{AcceptRoutes: true}, Target: target}
}

// everyTCPPort returns the ports on which such a proxy may listen for its target. The canary's is closed to all.
func everyTCPPort() []span {
	return []span{
		{routes.TCP, 1, routes.DebugPort - 1}, {routes.TCP, routes.HealthPort + 1, routes.CanaryPort - 1},
		{routes.TCP, routes.CanaryPort + 1, lastPort},
	}
}

// besideEveryPort returns the ports of such a proxy that stay open to every client while its target is restricted.
func (s surroundings) besideEveryPort() []span {
	wireGuard := span{routes.UDP, 1, lastPort}
	switch {
	case len(s) == 0:
		return []span{{routes.TCP, routes.DebugPort, routes.HealthPort}, wireGuard}
	case s.delegate():
		return []span{wireGuard}
	}
	return nil
}

// describeCoverage ends a condition's message.
func describeCoverage(c *routes.Coverage) string {
	runs := make([]string, len(c.LeftOut))
	for i, run := range c.LeftOut {
		runs[i] = fmt.Sprint(run[0])
		if run[1] != run[0] {
			runs[i] += fmt.Sprint("-", run[1])
		}
	}
	text := " on every TCP port but " + strings.Join(runs, ", ")
	if c.Limit != "" {
		text += " (" + c.Limit + " allows no more)"
	}
	return fmt.Sprintf("%s, for up to %d connections at once; for those ports or for UDP, list the ports in spec.ports", text, c.Connections)
}
