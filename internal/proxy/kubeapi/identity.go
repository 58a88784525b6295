package kubeapi

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"k8s.io/client-go/transport"
	"tailscale.com/kube/kubetypes"
	"tailscale.com/tailcfg"

	"github.com/tailspan/tailspan/internal/proxy/caller"
	"github.com/tailspan/tailspan/internal/proxy/recording"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	userHeader  = transport.ImpersonateUserHeader
	groupHeader = transport.ImpersonateGroupHeader
	uidHeader   = transport.ImpersonateUIDHeader

	// oldCapability counts only for groups, and only for a caller with no rule under the new name.
	oldCapability = "https://" + tailcfg.PeerCapabilityKubernetes
)

var deviceHeader, callerHeader = extraHeader(routes.ExtraDevice), extraHeader(routes.ExtraCaller)

func extraHeader(key string) string {
	return http.CanonicalHeaderKey(transport.ImpersonateUserExtraHeaderPrefix + url.PathEscape(key))
}

// identity is what the tailnet and its grants make of a caller.
type identity struct {
	// user and groups are set only if the proxy impersonates.
	user      string
	groups    []string
	recording recording.Terms
	// events is set if each request is to be reported to the recorders.
	events bool
}

// isName reports whether a header carries the text as it is. One that is trimmed to nothing would impersonate nobody.
func isName(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func identify(who *caller.Caller, api *routes.KubeAPI) (id identity, refusal *failure) {
	if !who.Known() {
		return id, &failure{http.StatusUnauthorized, who.String() + " is no device on the tailnet", ruleIdentity}
	}
	rules, err := tailcfg.UnmarshalCapJSON[kubetypes.KubernetesCapRule](who.Capabilities, tailcfg.PeerCapabilityKubernetes)
	id.recording.Own = api.Recording
	for _, rule := range rules {
		id.noteRecording(rule)
	}
	if err == nil && len(rules) == 0 {
		rules, err = tailcfg.UnmarshalCapJSON[kubetypes.KubernetesCapRule](who.Capabilities, oldCapability)
	}
	switch terms := id.recording; {
	case err != nil:
		return id, forbid(ruleGrant, "a %s grant for %s does not parse; correct it in the tailnet's policy file: %v",
			tailcfg.PeerCapabilityKubernetes, who, err)
	case terms.Enforced && terms.Own == nil && len(terms.Recorders) == 0:
		return id, forbid(ruleRecording, "a grant for %s has enforceRecorder, but there is no recorder; set spec.recording on the proxy", who)
	case !api.Impersonate:
		return id, nil
	}
	refusal = id.name(who, rules)
	return id, refusal
}

func (id *identity) noteRecording(rule kubetypes.KubernetesCapRule) {
	terms := &id.recording
	terms.Recorders = append(terms.Recorders, rule.RecorderAddrs...)
	terms.Enforced = terms.Enforced || rule.EnforceRecorder
	terms.Wanted = terms.Wanted || terms.Enforced || len(rule.Recorders)+len(rule.RecorderAddrs) > 0
	id.events = id.events || rule.EnableEvents
}

func (id *identity) name(who *caller.Caller, rules []kubetypes.KubernetesCapRule) *failure {
	for _, rule := range rules {
		if rule.Impersonate == nil {
			continue
		}
		for _, group := range rule.Impersonate.Groups {
			if !isName(group) {
				return forbid(ruleGrant, "a grant for %s names the group %q; correct it in the tailnet's policy file", who, group)
			}
			if !slices.Contains(id.groups, group) {
				id.groups = append(id.groups, group)
			}
		}
	}
	id.user = who.User.Login
	if len(who.Tags) > 0 {
		id.user = who.Device
		if len(id.groups) == 0 {
			id.groups = who.Tags
		}
	}
	// Some control servers let users choose their names, and Kubernetes binds roles to its own.
	if !isName(id.user) || strings.HasPrefix(id.user, "system:") {
		return forbid(ruleIdentity, "%q cannot be the name of a Kubernetes user", id.user)
	}
	return nil
}

// keeps reports whether the identity has all the rights of an earlier one.
func (id *identity) keeps(earlier *identity) bool {
	return id.user == earlier.user && !slices.ContainsFunc(earlier.groups, func(g string) bool { return !slices.Contains(id.groups, g) })
}

// stamp has a request made as the caller.
func (id *identity) stamp(h http.Header, who *caller.Caller) {
	h[userHeader], h[groupHeader], h[deviceHeader] = []string{id.user}, id.groups, []string{who.Device}
}

// crossOrigin reports whether a browser made the request for another site's page, which would borrow the device's identity.
func crossOrigin(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origins := r.Header["Origin"]
		if len(origins) == 0 {
			return false
		}
		origin, err := url.Parse(origins[0])
		return err != nil || origin.Host == "" || origin.Host != r.Host
	}
	return true
}
