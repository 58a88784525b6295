package httpproxy

import (
	"iter"
	"net"
	"strings"
)

// hostMap finds values by host name. Its keys are names, "*." and a suffix, or blank for any name.
type hostMap[V any] map[string]V

// matches yields the values that fit host, closest first. With oneLabel, a wildcard stands for exactly one label.
func (m hostMap[V]) matches(host string, oneLabel bool) iter.Seq[V] {
	return func(yield func(V) bool) {
		if v, ok := m[host]; ok && host != "" && !yield(v) {
			return
		}
		for _, suffix, more := strings.Cut(host, "."); more; _, suffix, more = strings.Cut(suffix, ".") {
			if v, ok := m["*."+suffix]; ok && !yield(v) {
				return
			}
			if oneLabel {
				break
			}
		}
		if v, ok := m[""]; ok {
			yield(v)
		}
	}
}

// closest returns the value that fits host best, or the zero value.
func (m hostMap[V]) closest(host string) (v V) {
	for v = range m.matches(host, false) {
		break
	}
	return v
}

const maxHostBytes = 253

// canonicalHost drops the port, the final dot and the case. What cannot be a DNS name fits only the blank key.
func canonicalHost(host string) string {
	host = strings.ToLower(strings.TrimSuffix(withoutPort(host), "."))
	if len(host) > maxHostBytes {
		return ""
	}
	return host
}

func withoutPort(host string) string {
	if !strings.Contains(host, ":") {
		return host
	}
	if name, _, err := net.SplitHostPort(host); err == nil {
		return name
	}
	return strings.Trim(host, "[]")
}
