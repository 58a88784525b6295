package annotation

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/model/validate"
)

// The limits of AcceptAppCaps.
const (
	maxCapabilities      = 16
	MaxCapabilitiesBytes = 4096
)

// Capabilities reads the app capabilities that an object's backends are told of.
func Capabilities(obj client.Object) (names []string, errs field.ErrorList) {
	path, value := Path(AcceptAppCaps), Get(obj, AcceptAppCaps)
	if len(value) > MaxCapabilitiesBytes {
		return nil, field.ErrorList{field.TooLong(path, "", MaxCapabilitiesBytes)}
	}
	for name := range strings.SplitSeq(value, ",") {
		name = strings.TrimSpace(name)
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > maxCapabilities {
		return nil, field.ErrorList{field.TooMany(path, len(names), maxCapabilities)}
	}
	for _, name := range names {
		errs = append(errs, validate.Capability(path, name)...)
	}
	return names, errs
}
