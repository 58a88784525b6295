package ingress

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"

	"github.com/tailspan/tailspan/internal/proxy/plane"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// approvalPatience is how long an advertised Service may go unapproved before that is worth a warning.
const approvalPatience = 10 * time.Second

// services hosts Tailscale Services.
type services struct {
	served map[tailcfg.ServiceName]*ipn.ServiceConfig
	// waiting is since when each Service has been advertised without approval.
	waiting map[string]time.Time
	again   reapplication
}

// hostedServices returns the addresses of the Services that the tailnet lets the device host.
func hostedServices(self *ipnstate.PeerStatus) map[string][]netip.Addr {
	hosted := map[string][]netip.Addr{}
	// A grant that does not parse grants nothing.
	grants, _ := tailcfg.UnmarshalNodeCapJSON[map[string][]netip.Addr](self.CapMap, tailcfg.NodeAttrServiceHost)
	for _, grant := range grants {
		maps.Copy(hosted, grant)
	}
	return hosted
}

// apply opens the Services' ports and returns the names to advertise. A port whose handler is empty is let in by
// tailscaled but not served by it, so its connections reach the plane as they are, with no loopback hop.
func (s *services) apply(
	ctx context.Context, env plane.Env, table *routes.Table, hosted map[string][]netip.Addr, failures routes.Failures,
) ([]string, error) {
	var (
		names   []string
		served  map[tailcfg.ServiceName]*ipn.ServiceConfig
		waiting = map[string]time.Time{}
	)
	for _, route := range table.Routes {
		if _, failed := failures[route.ID]; failed || route.Ingress == nil || route.Ingress.Service == "" {
			continue
		}
		name := route.Ingress.Service
		config := &ipn.ServiceConfig{TCP: map[uint16]*ipn.TCPPortHandler{}}
		for _, port := range route.Ingress.Ports {
			if port.Protocol == routes.TCP {
				config.TCP[port.Port] = &ipn.TCPPortHandler{}
			}
		}
		if served == nil {
			served = map[tailcfg.ServiceName]*ipn.ServiceConfig{}
		}
		names, served[tailcfg.ServiceName(name)] = append(names, name), config
		if len(hosted[name]) == 0 {
			waiting[name] = s.waitingSince(name, env.Refresh)
			failures[route.ID] = routes.Failure{
				Reason: reasons.ServiceNotApproved, Pending: time.Since(waiting[name]) < approvalPatience,
				Message: "the tailnet has not approved the pool as a host of the Tailscale Service; " +
					"approve it in the admin console, or add it to autoApprovers.services in the policy file",
			}
		}
	}
	s.waiting = waiting
	slices.Sort(names)
	return s.again.advertised(names, waiting, env.Refresh), s.serve(ctx, env, served)
}

func (s *services) waitingSince(name string, refresh func()) time.Time {
	if since, ok := s.waiting[name]; ok {
		return since
	}
	now := time.Now()
	time.AfterFunc(approvalPatience, refresh)
	return now
}

// checkService says why a route that is on a Tailscale Service cannot be.
func checkService(in *routes.Ingress) error {
	if in.Service == "" {
		return nil
	}
	for _, port := range in.Ports {
		if port.Port == routes.AnyPort {
			return fmt.Errorf("a Tailscale Service cannot carry port %d/%s", port.Port, port.Protocol)
		}
	}
	return tailcfg.ServiceName(in.Service).Validate()
}

// serve replaces the Services in the serve config in one call, and keeps the rest of it.
func (s *services) serve(ctx context.Context, env plane.Env, served map[tailcfg.ServiceName]*ipn.ServiceConfig) error {
	if reflect.DeepEqual(served, s.served) {
		return nil
	}
	for name := range s.served {
		if served[name] == nil {
			// Clients drop a device's packets from a Service that it no longer hosts, and would wait for ever.
			env.Flows.ResetDropped()
			env.Streams.FlushResets()
			break
		}
	}
	config, err := env.Local.GetServeConfig(ctx)
	if err != nil {
		return err
	}
	if config == nil {
		config = &ipn.ServeConfig{}
	}
	config.Services = served
	if err := env.Local.SetServeConfig(ctx, config); err != nil {
		return err
	}
	s.served = served
	return nil
}
