// Package expose is what Services, Ingresses and Gateways have in common: each asks for an address and a name on
// the tailnet, with some ports behind them.
package expose

import (
	"maps"
	"net/netip"
	"reflect"

	"github.com/tailspan/tailspan/api/common"
	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/routes"
)

// Exposure is a valid object's wish to be on the tailnet.
type Exposure struct {
	Placement
	Ports []routes.Port
	Early *routes.Early
	// Web and Keys are what the ports' listeners refer to.
	Web  *routes.Web
	Keys map[routes.KeyID]routes.KeyPair
	// Hosts are the names that the listeners answer to. Those inside a pool's zone are made to resolve.
	Hosts []string
}

// Ingress returns the part of the object's route that is the same in every mode.
func (e *Exposure) Ingress() *routes.Ingress {
	return &routes.Ingress{Ports: e.Ports, Web: e.Web, Early: e.Early}
}

// covers takes the end of the early backends for no change, since they lapse by themselves.
func (e *Exposure) covers(want *Exposure) bool {
	posted := *e
	if want.Early == nil {
		posted.Early = nil
	}
	return reflect.DeepEqual(&posted, want)
}

// Keys returns the key pairs of all the entries.
func Keys(entries ...Entry) map[routes.KeyID]routes.KeyPair {
	keys := map[routes.KeyID]routes.KeyPair{}
	for _, entry := range entries {
		if entry.Want != nil {
			maps.Copy(keys, entry.Want.Keys)
		}
	}
	return keys
}

// Placement says where on the tailnet an object goes. It follows from the object's metadata.
type Placement struct {
	// Pool names an IngressPool. Blank asks for a dedicated device.
	Pool string
	// Hostname is the label of the device or the Tailscale Service, and ZoneLabel the label in a zone.
	Hostname  string
	ZoneLabel string
	// Tags are for the device or the Tailscale Service.
	Tags []common.Tag
	// ProxyClass and Tailnet are for a dedicated device.
	ProxyClass string
	Tailnet    string
	// Shared lets other clusters host the same Tailscale Service.
	Shared bool
}

// Mode is a way to get an address.
type Mode string

// The three ways to get an address.
const (
	ModeDevice  Mode = "device"
	ModeZone    Mode = "zone"
	ModeService Mode = "service"
)

// Outcome is what came of an Exposure.
type Outcome struct {
	// Mode is blank if the pool is missing.
	Mode Mode
	// Problem is nil once a live proxy has acknowledged the route.
	Problem *condition.Problem
	// Unsupported says what part of a live exposure its mode cannot carry.
	Unsupported *condition.Problem
	// Hostname is the full name and Addresses are where it answers, as far as they are known.
	Hostname  string
	Addresses []netip.Addr
}
