package tailnet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"tailscale.com/types/key"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/kube/names"
)

// The two names of Tailscale's own control server. Package ipn has them too, and would bring some fifty others into the manager.
const hostedControl, hostedLogin = "controlplane.tailscale.com", "login.tailscale.com"

const (
	// searchMemory is how long a failed search for the users' devices stands.
	searchMemory = 3 * time.Second
	// searchPatience is how long a search may keep other callers waiting.
	searchPatience = 2 * time.Second
)

// Home says which tailnet something was made on. The API has no name for a tailnet that Headscale gives too, but an
// OAuth client belongs to one tailnet for life.
type Home struct {
	URL      string `json:"url,omitempty"`
	ClientID string `json:"clientID,omitempty"`
	// Domain is the MagicDNS suffix, once a device has told it.
	Domain string `json:"domain,omitempty"`
}

// HomeURL returns a control server's URL in the one spelling that a Home uses.
func HomeURL(controlURL string) string {
	controlURL = strings.TrimRight(controlURL, "/")
	if controlURL == "" || controlURL == "https://"+hostedLogin {
		return "https://" + hostedControl
	}
	return controlURL
}

// Footprint is what one user of a Tailnet has made there.
type Footprint struct {
	Home Home
	// Devices holds the machine key of each device by its ID. The key is zero if it is not known.
	Devices map[string]key.MachinePublic
}

// Footprints returns one Footprint for each user that has made something on the named Tailnet.
type Footprints func(ctx context.Context, name string) ([]Footprint, error)

// UseFootprints has the registry refuse a client that leads to another tailnet than the one that holds the
// footprints. Call it before the registry is used.
func (r *Registry) UseFootprints(f Footprints) { r.footprints = f }

// homecoming is what is known of whether a client leads to the tailnet that its Tailnet's users are on.
type homecoming struct {
	mu sync.Mutex
	// confirmed is set once it is known to, and unused if there was nothing to compare it with.
	confirmed, unused bool
	// searching is closed when the search that began at searched has ended.
	searching chan struct{}
	searched  time.Time
	failure   error
}

// IsHome reports whether the client has the URL and the OAuth client of a Home.
func (c *Client) IsHome(h Home) bool {
	return h.URL == HomeURL(c.controlURL) && h.ClientID == c.credentials.ClientID
}

// Home returns where the client leads, less the domain.
func (c *Client) Home() Home {
	return Home{URL: HomeURL(c.controlURL), ClientID: c.credentials.ClientID}
}

// homeToken names a client in the annotation that accepts it, so that one left in place accepts no later change.
func (c *Client) homeToken() string { return names.Hash(c.Home().URL, c.Home().ClientID) }

// confirm fails unless c leads to the tailnet that t's users are on. own are footprints that may not be stored yet.
func (r *Registry) confirm(ctx context.Context, t *configv1alpha1.Tailnet, c *Client, own []Footprint) error {
	h := &c.homecoming
	h.mu.Lock()
	h.confirmed = h.confirmed || t.Annotations[common.AnnotationAcceptTailnet] == c.homeToken()
	if h.confirmed || (h.unused && len(own) == 0) || r.footprints == nil {
		h.mu.Unlock()
		return nil
	}
	if h.searching == nil && (h.failure == nil || time.Since(h.searched) > searchMemory) {
		h.searching, h.searched = make(chan struct{}), time.Now()
		go r.search(context.WithoutCancel(ctx), t.Name, c, own)
	}
	searching, left := h.searching, searchPatience-time.Since(h.searched)
	h.mu.Unlock()
	if searching != nil {
		select {
		case <-searching:
		case <-time.After(left):
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.confirmed || (h.unused && len(own) == 0) {
		return nil
	}
	return cmp.Or[error](h.failure, &Error{Kind: Throttled, Op: "list devices", Message: "the API is slow to answer", RetryAfter: time.Second})
}

func (r *Registry) search(ctx context.Context, name string, c *Client, own []Footprint) {
	prints, err := r.footprints(ctx, name)
	prints = append(prints, own...)
	if err == nil && len(prints) > 0 {
		err = c.findFootprints(ctx, name, prints)
	}
	h := &c.homecoming
	h.mu.Lock()
	defer h.mu.Unlock()
	h.confirmed = h.confirmed || (err == nil && len(prints) > 0)
	h.unused, h.failure, h.searched = err == nil && len(prints) == 0, err, time.Now()
	close(h.searching)
	h.searching = nil
}

func (c *Client) findFootprints(ctx context.Context, name string, prints []Footprint) error {
	if slices.ContainsFunc(prints, func(p Footprint) bool { return c.IsHome(p.Home) }) {
		return nil
	}
	devices, err := c.Devices(ctx)
	if err != nil {
		return err
	}
	for _, p := range prints {
		if slices.ContainsFunc(devices, func(d Device) bool { return p.includes(d) || p.Home.neighbours(d, c.Home().URL) }) {
			return nil
		}
	}
	was := prints[0].Home
	return &Error{Kind: Elsewhere, Message: fmt.Sprintf(
		"Tailnet %q now leads to a tailnet that has none of its users' devices, which joined %s; nothing is changed until its loginURL "+
			"and credentials are put back. To give up those devices and start anew where it now leads, run: kubectl annotate "+
			"tailnets.config.tailspan.dev %s --overwrite %s=%s",
		name, cmp.Or(was.Domain, was.URL, "another"), name, common.AnnotationAcceptTailnet, c.homeToken())}
}

// includes compares machine keys where it can, since every Headscale server numbers its devices from 1.
func (p Footprint) includes(d Device) bool {
	machine, found := p.Devices[d.ID]
	return found && (d.MachineKey.IsZero() || d.MachineKey == machine)
}

// neighbours reports whether a device that the server at url lists shows that to be the same tailnet, even if the
// users' own devices have all been deleted. Headscale has one tailnet, and gives names with no domain.
func (h Home) neighbours(d Device, url string) bool {
	_, domain, _ := strings.Cut(d.Name, ".")
	return h.URL == url && (domain == "" || domain == h.Domain)
}
