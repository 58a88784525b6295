package kubeapi

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	forwardedHeader   = "X-Forwarded-For"
	subprotocolHeader = "Sec-Websocket-Protocol"
	// tokenSubprotocol starts the subprotocol in which a WebSocket client can send a bearer token.
	tokenSubprotocol = "base64url.bearer.authorization.k8s.io."
)

// upgradeOf returns the protocol that a message switches to, or asks to.
func upgradeOf(h http.Header) string {
	if httpguts.HeaderValuesContainsToken(h["Connection"], "Upgrade") {
		return h.Get("Upgrade")
	}
	return ""
}

// copyEndToEnd copies the headers that are not about one connection.
func copyEndToEnd(to, from http.Header) {
	listed := from["Connection"]
	for name, values := range from {
		switch name {
		case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer",
			"Transfer-Encoding", "Upgrade":
		default:
			if !httpguts.HeaderValuesContainsToken(listed, name) {
				to[name] = values
			}
		}
	}
}

// headers returns those for the API server. The proxy's own come last, so that a client cannot have them dropped by naming
// them in Connection.
func (x *exchange) headers() http.Header {
	h := make(http.Header, len(x.r.Header)+8)
	copyEndToEnd(h, x.r.Header)
	// The audit log takes the client's addresses from these two.
	delete(h, "X-Real-Ip")
	h[forwardedHeader] = []string{x.who.Address.String()}
	if h["User-Agent"] == nil {
		h["User-Agent"] = []string{""}
	}
	if x.upgrade != "" {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{x.upgrade}
	}
	if x.recorded != nil {
		// Compression would hide the output.
		delete(h, "Sec-Websocket-Extensions")
	}
	if x.settings.Impersonate {
		dropCredentials(h)
		x.identity.stamp(h, x.who)
		if x.as.user != "" {
			x.as.stamp(h)
		}
	}
	return h
}

func dropCredentials(h http.Header) {
	for name := range h {
		if name == "Authorization" || strings.HasPrefix(name, impersonatePrefix) || strings.HasPrefix(name, "X-Remote-") {
			delete(h, name)
		}
	}
	if offered := h[subprotocolHeader]; offered != nil {
		kept := slices.DeleteFunc(strings.Split(strings.Join(offered, ","), ","), func(protocol string) bool {
			return strings.HasPrefix(strings.TrimSpace(protocol), tokenSubprotocol)
		})
		h[subprotocolHeader] = nil
		if len(kept) > 0 {
			h.Set(subprotocolHeader, strings.Join(kept, ","))
		}
	}
}
