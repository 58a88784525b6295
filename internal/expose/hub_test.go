package expose

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/tailspan/tailspan/internal/fleet"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
)

func TestOutcomeOutlivesEarlyBackends(t *testing.T) {
	exposure := func(port uint16, early *routes.Early) Exposure {
		return Exposure{Placement: Placement{Pool: "apps"}, Ports: []routes.Port{{Port: port}}, Early: early}
	}
	for name, next := range map[string]struct {
		Exposure
		answered bool
	}{
		"the same":             {exposure(80, &routes.Early{Until: 1}), true},
		"lapsed":               {exposure(80, nil), true},
		"other early backends": {exposure(80, &routes.Early{Until: 1, Ports: []routes.Port{{Port: 80}}}), false},
		"lapsed, and edited":   {exposure(81, nil), false},
	} {
		hub, ref := NewHub(&fleet.Manager{}), kube.Ref{Kind: "Service", Name: "web"}
		hub.Post(ref, exposure(80, &routes.Early{Until: 1}))
		hub.Answer(PoolID("apps"), hub.Entries(PoolID("apps"), nil)[0], Outcome{Mode: ModeZone})
		NewWithT(t).Expect(hub.Post(ref, next.Exposure) != nil).To(Equal(next.answered), name)
	}
}
