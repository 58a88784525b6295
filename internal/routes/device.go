package routes

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"time"
)

// DeviceKey holds a proxy's Device in its config Secret.
const DeviceKey = "device.json"

// The environment that the manager gives a proxy, beside POD_NAMESPACE, POD_UID and POD_IPS.
const (
	EnvFleet        = "TAILSPAN_FLEET"
	EnvConfigSecret = "TAILSPAN_CONFIG_SECRET"
	EnvStateSecret  = "TS_KUBE_SECRET"
	EnvMemoryLimit  = "TAILSPAN_MEMORY_LIMIT"
	// EnvGracePeriod is the Pod's termination grace period in seconds.
	EnvGracePeriod = "TAILSPAN_GRACE_PERIOD"
	// EnvLogVerbosity is 0 by default. Each step up logs more, and below 0 only errors are logged.
	EnvLogVerbosity = "LOG_VERBOSITY"
	EnvDebugAddr    = "TS_DEBUG_ADDR_PORT"
	// EnvWireGuardPort is also the stock image's.
	EnvWireGuardPort = "PORT"
	// EnvACMEDirectory is the URL of the server that issues ts.net certificates. The stock image reads it too.
	EnvACMEDirectory = "TS_DEBUG_ACME_DIRECTORY_URL"
	// EnvACMEServerCA is the PEM of the authority behind a private ACME server's own HTTPS certificate.
	EnvACMEServerCA = "ACME_SERVER_CA"
	// EnvACMEWeeklyLimit is how many new certificates that server issues in a week, so that they can be shared out.
	EnvACMEWeeklyLimit = "ACME_WEEKLY_LIMIT"
)

// The ports of every device's Pod.
const (
	// HealthPort serves /healthz and /metrics, and on Tailspan's proxy /livez too.
	HealthPort = 9002
	DebugPort  = 9001
)

// Device is one proxy's own settings. All but ControlURL change without a restart.
type Device struct {
	Replica    int    `json:"replica"`
	Hostname   string `json:"hostname"`
	ControlURL string `json:"controlURL,omitempty"`
	// AuthKey is present only until the device has logged in.
	AuthKey      string         `json:"authKey,omitempty"`
	AcceptRoutes bool           `json:"acceptRoutes,omitempty"`
	Routes       []netip.Prefix `json:"routes,omitempty"`
	// StaticEndpoints are advertised beside the ones that the device finds by itself.
	StaticEndpoints []netip.AddrPort `json:"staticEndpoints,omitempty"`
	// Router is set for a device that forwards to every address in its routes, and has no table.
	Router *Router `json:"router,omitempty"`
}

// Router is the role of a Connector's device.
type Router struct {
	// AppConnector advertises the routes that it learns too.
	AppConnector bool `json:"appConnector,omitempty"`
	// Replicated is as in Settings.
	Replicated bool `json:"replicated,omitempty"`
}

// RouterRoute stands for all of a router's traffic, in its metrics and its acknowledgement.
var RouterRoute = Route{ID: "router", Ingress: &Ingress{}}

// Table returns what a router serves in place of a stored table.
func (r *Router) Table() *Table {
	return &Table{Settings: Settings{Replicated: r.Replicated}, Routes: []Route{RouterRoute}}
}

// OldPathTime is how long a Tailscale client may go on sending only to the address of a Pod that has stopped.
const OldPathTime = 6500 * time.Millisecond

// FailoverTime is how long a device that leaves goes on serving for another to take over. The hosted control server
// takes up to 15 s to choose one, and its choice a few more to reach the clients.
const FailoverTime = 20 * time.Second

// Digest identifies the settings, less the key, in an acknowledgement.
func (d Device) Digest() string {
	d.AuthKey = ""
	return Digest(d.Encode())
}

// Encode returns the settings as they are stored.
func (d Device) Encode() []byte { return mustJSON(d) }

// DecodeDevice parses stored settings.
func DecodeDevice(data []byte) (Device, error) {
	var d Device
	if err := json.Unmarshal(data, &d); err != nil {
		return Device{}, fmt.Errorf("device settings: %w", err)
	}
	return d, nil
}

// EnvDeadPeerTimeout replaces DefaultDeadPeerTimeout in a proxy. It is a duration such as 90s.
const EnvDeadPeerTimeout = "TAILSPAN_DEAD_PEER_TIMEOUT"

// DefaultDeadPeerTimeout is how long one end of a connection may leave every packet unanswered.
const DefaultDeadPeerTimeout = 90 * time.Second

// KeepAlive returns when to send the first keepalive and how often to repeat it, so that the stock image, which
// always sends nine, gives up after the timeout.
func KeepAlive(deadPeerTimeout time.Duration) (idle, interval time.Duration) {
	const probes = 9
	idle = deadPeerTimeout / 2
	return idle, (idle / probes).Truncate(time.Millisecond)
}
