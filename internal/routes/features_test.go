package routes

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/tailspan/tailspan/internal/status/reasons"
)

func TestARouteWithRequirementsIsHiddenFromAProxyThatIgnoresThem(t *testing.T) {
	for name, count := range map[string]int{"in the head": 2, "in shards": 2000} {
		t.Run(name, func(t *testing.T) {
			g, table := NewWithT(t), &Table{Revision: 9}
			for i := range count {
				table.Routes = append(table.Routes, Route{ID: fmt.Sprintf("%04d", i), Since: 7, Egress: &Egress{Target: "db"}})
			}
			table.Routes[0].Requires = []Feature{"access"}
			stored, err := Encode("fleet", table, Layout{})
			g.Expect(err).NotTo(HaveOccurred())
			sharded := len(stored.Shards) > 0
			g.Expect(sharded).To(Equal(count > 2))

			// These are the fields that such a proxy knows.
			type oldRoute struct {
				ID              string
				Ingress, Egress any
			}
			var old struct{ Routes []oldRoute }
			g.Expect(json.Unmarshal(stored.Head, &old)).To(Succeed())
			shards := map[ShardRef][]byte{}
			for i, data := range stored.Data {
				var shard []oldRoute
				g.Expect(json.Unmarshal(data, &shard)).To(Succeed())
				old.Routes, shards[stored.Shards[i]] = append(old.Routes, shard...), data
			}
			g.Expect(old.Routes).To(HaveLen(count))
			g.Expect(old.Routes).NotTo(ContainElement(HaveField("ID", "0000")))
			failures := Failures{}
			for _, r := range old.Routes {
				if r.Ingress == nil && r.Egress == nil {
					failures[r.ID] = Failure{Reason: reasons.RouteUnsupported}
				}
			}
			g.Expect(failures).To(HaveLen(1))
			ack := Ack{Revision: 9, Failed: failures.Compact()}
			_, failure := ack.Covers(table.Routes[0])
			g.Expect(failure).To(HaveField("Reason", reasons.RouteUnsupported))
			_, failure = ack.Covers(table.Routes[1])
			g.Expect(failure).To(BeNil())

			head, err := DecodeHead(stored.Head)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(head.Assemble(func(ref ShardRef) ([]Route, error) { return DecodeShard(ref, shards[ref]) })).To(Equal(table))
		})
	}
}

func TestAProxyServesOnlyRoutesWhoseFeaturesItHas(t *testing.T) {
	g, out, failures := NewWithT(t), &Egress{Target: "db"}, Failures{}
	table := &Table{Revision: 3, Settings: Settings{EgressDNS: true}, Routes: []Route{
		{ID: "has", Egress: out, Requires: []Feature{"old"}},
		{ID: "plain", Egress: out},
		{ID: "lacks", Egress: out, Requires: []Feature{"old", "new"}},
		{ID: "reserved", Reserved: &Reserved{}},
		{ID: "unknown"},
	}}
	g.Expect(table.Servable([]Feature{"old"}, failures)).To(Equal(&Table{Revision: 3, Settings: table.Settings, Routes: table.Routes[:2]}))
	g.Expect(failures).To(And(HaveLen(2), HaveKey("unknown"), HaveEach(HaveField("Reason", reasons.RouteUnsupported))))

	_, failure := (&Ack{Revision: 3, Failed: failures.Compact()}).Covers(table.Routes[2])
	g.Expect(failure).To(HaveField("Message", ContainSubstring(`["new"]`)))
}

func TestLapsedEarlyBackendsDoNotHideAChangeOfRequirements(t *testing.T) {
	g := NewWithT(t)
	for _, change := range [][2][]Feature{{nil, {"access"}}, {{"access"}, nil}} {
		old := &Table{Revision: 1, Routes: []Route{{ID: "a", Since: 1, Requires: change[0], Ingress: &Ingress{Early: &Early{Until: 1}}}}}
		next := old.Next(Settings{}, []Route{{ID: "a", Requires: change[1], Ingress: &Ingress{}}}, time.Now())
		g.Expect(next.Routes[0].Requires).To(Equal(change[1]))
		g.Expect(next.Routes[0].Since).To(BeNumerically(">", 1))
	}
}

func TestAnOldProxySeesOnlyTheTCPPortsOfATailscaleService(t *testing.T) {
	g, ports := NewWithT(t), []Port{{Protocol: TCP, Port: 53}, {Protocol: UDP, Port: 53}}
	route := Route{ID: "a", Ingress: &Ingress{Service: "svc:dns", Ports: ports}}
	var old struct{ Ingress struct{ Ports []Port } }
	g.Expect(json.Unmarshal(mustJSON(route.wrap()), &old)).To(Succeed())
	g.Expect(old.Ingress.Ports).To(Equal(ports[:1]))

	for _, route.Requires = range [][]Feature{nil, {FeatureAccess}} {
		read := make([]Route, 1)
		g.Expect(json.Unmarshal(mustJSON(route.wrap()), &read[0])).To(Succeed())
		unwrap(read)
		g.Expect(read[0]).To(Equal(route))
		g.Expect(read[0].Ingress.Ports).To(HaveLen(2))
	}
}

func TestEarlyAddressesAreFreshOnlyWhileTheServiceIsUnderTwoSecondsOld(t *testing.T) {
	created := time.Unix(1_800_000_000, 0)
	early := &Early{Until: created.Add(EarlyFor).Unix()}
	NewWithT(t).Expect(early.FreshUntil()).To(BeTemporally("==", created.Add(2*time.Second)))
}
