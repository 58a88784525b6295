package bundle

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

const (
	redacted = "REDACTED"
	// minSecretBytes keeps a value such as "true" from being blanked wherever it stands.
	minSecretBytes = 8
)

var (
	// secretShapes are Tailscale's and Headscale's keys, private keys, tokens, login links and passwords in URLs.
	secretShapes = regexp.MustCompile(`(?:tskey|hskey)-[\w-]+|(?:privkey|nlpriv):[0-9a-f]+|` +
		`-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?|eyJ[\w-]+\.[\w-]+\.[\w-]*|(?i:bearer) [\w.~+/=-]+|` +
		`https?://[^\s/"]+/(?:a|register)/[\w:-]+|[^\s/:@"]+:[^\s/@"]+@[\w.-]+:\d+|//[^\s/:@"]+:[^\s/@"]+@`)
	// ownVariables are the ones whose values Tailspan sets, or that only switch something on.
	ownVariables = regexp.MustCompile(`^(TAILSPAN_\w+|TS_(KUBE_SECRET|USERSPACE|ENABLE_\w+|EXPERIMENTAL_\w+|DEBUG_\w+|NO_LOGS_NO_SUPPORT)|` +
		`PORT|PROXY_IMAGE|CONNECTOR_IMAGE|TAILSCALE_IMAGE|PROXY_DEFAULT_CLASS)$`)
	secretNames = regexp.MustCompile(`(?i)secret|token|passw|key|credential`)
)

// redactor takes secrets out by their place, their shape and their value.
type redactor struct{ known []string }

func (r *redactor) learn(secret string) {
	secret = strings.TrimSpace(secret)
	if len(secret) >= minSecretBytes && !slices.Contains(r.known, secret) {
		r.known = append(r.known, secret)
	}
}

func (r *redactor) redactText(text []byte) []byte {
	for _, secret := range r.known {
		text = bytes.ReplaceAll(text, []byte(secret), []byte(redacted))
	}
	return secretShapes.ReplaceAllLiteral(text, []byte(redacted))
}

// redactFields blanks the places in a manifest where users put anything at all: variables and annotations.
func (r *redactor) redactFields(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			r.redactFields(item)
		}
	case map[string]any:
		delete(v, "managedFields")
		annotations, _ := v["annotations"].(map[string]any)
		for key := range annotations {
			if !strings.HasPrefix(key, "tailscale.com/") && !strings.HasPrefix(key, "tailspan.dev/") {
				annotations[key] = redacted
			}
		}
		variables, _ := v["env"].([]any)
		for _, item := range variables {
			r.redactVariable(item)
		}
		for _, item := range v {
			r.redactFields(item)
		}
	}
}

func (r *redactor) redactVariable(item any) {
	variable, _ := item.(map[string]any)
	name, _ := variable["name"].(string)
	if value, _ := variable["value"].(string); value != "" && !ownVariables.MatchString(name) {
		variable["value"] = redacted
		if secretNames.MatchString(name) {
			r.learn(value)
		}
	}
}
