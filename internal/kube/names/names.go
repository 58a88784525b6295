// Package names derives valid, distinct names from those of users' objects.
package names

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"strconv"
	"strings"
)

// MaxLabel is the length limit of a DNS label and of a Kubernetes label's value.
const MaxLabel = 63

const hashLength = 10

var lowerCase = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")

// Hash returns a short lower-case fingerprint that differs for different lists of parts.
func Hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return lowerCase.EncodeToString(sum[:hashLength])[:hashLength]
}

// Child returns a DNS label of at most limit bytes that starts like readable and ends in a hash of identity.
func Child(readable string, limit int, identity ...string) string {
	readable = strings.ReplaceAll(readable, ".", "-")
	readable = readable[:min(len(readable), limit-hashLength-1)]
	return strings.TrimRight(readable, "-") + "-" + Hash(identity...)
}

// Label returns name+suffix as a DNS label, shortening name only if it must.
func Label(name, suffix string) string {
	if len(name)+len(suffix) > MaxLabel {
		return Child(name, MaxLabel-len(suffix), name) + suffix
	}
	return strings.ReplaceAll(name, ".", "-") + suffix
}

// Replicas returns the hostnames <prefix>-0, <prefix>-1 and so on. A blank prefix means name.
func Replicas(name, prefix string, count int32) []string {
	hostnames := make([]string, count)
	for i := range hostnames {
		hostnames[i] = Label(cmp.Or(prefix, name), "-"+strconv.Itoa(i))
	}
	return hostnames
}
