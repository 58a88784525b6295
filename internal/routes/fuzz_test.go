package routes_test

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/tailspan/tailspan/internal/routes"
)

// FuzzTable checks that whatever opens as a table can be stored again, and then opens as the same table.
func FuzzTable(f *testing.F) {
	zone := &routes.Zone{Domain: "prod.internal", Ranges: []netip.Prefix{netip.MustParsePrefix("10.200.0.0/24")}}
	seed := new(routes.Table).Next(routes.Settings{Zone: zone}, []routes.Route{
		{ID: "Service/a/b",
			Ingress: &routes.Ingress{Ports: []routes.Port{{Protocol: routes.TCP, Port: 80, Backend: &routes.Backend{Host: "b"}}}}},
		{ID: "EgressTarget/a/c",
			Egress: &routes.Egress{Target: "db", Ports: []routes.EgressPort{{Protocol: routes.UDP, Port: 53, Listen: 10000}}}},
	}, time.Unix(1, 0))
	stored, err := routes.Encode("fleet", seed, routes.Layout{})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(stored.Head)
	f.Add([]byte(`{"version":1,"shards":[{"name":"x","digest":""}]}`))
	f.Add([]byte(`{"version":1,"routes":[null,{"id":"\ud800"}],"zone":{"ranges":[""]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := storeAgain(data)
		if err != nil || len(first.Shards) > 0 {
			return
		}
		second, err := storeAgain(first.Head)
		if err != nil || !bytes.Equal(first.Head, second.Head) {
			t.Fatalf("stored as %s, and then as %s: %v", first.Head, second.Head, err)
		}
	})
}

func storeAgain(data []byte) (routes.Stored, error) {
	head, err := routes.DecodeHead(data)
	if err != nil {
		return routes.Stored{}, err
	}
	table, err := head.Assemble(func(ref routes.ShardRef) ([]routes.Route, error) { return routes.DecodeShard(ref, data) })
	if err != nil {
		return routes.Stored{}, err
	}
	return routes.Encode("fleet", table, routes.Layout{})
}

// FuzzAck checks that a Pod, which writes its own acknowledgement, cannot make it cover a route that it has not seen,
// and that any failure survives the trip.
func FuzzAck(f *testing.F) {
	f.Add([]byte(`{"podUID":"a","revision":5,"failed":[{"reason":"X","routes":["z","a"]}]}`), "Service/a/b", "refused", int64(5))
	f.Add([]byte(`null`), "", "\xff\x00", int64(1))
	f.Fuzz(func(t *testing.T, data []byte, id, message string, since int64) {
		route := routes.Route{ID: id, Since: since}
		if ack, err := routes.DecodeAck(data); err == nil {
			if seen, _ := ack.Covers(route); seen != (ack.Revision >= since) {
				t.Fatalf("revision %d covers a route from %d: %v", ack.Revision, since, seen)
			}
		}
		sent := routes.Ack{Revision: since, Failed: routes.Failures{id: {Reason: "Broken", Message: message}}.Compact()}
		got, err := routes.DecodeAck(sent.Encode())
		if err != nil {
			t.Fatal(err)
		}
		if _, failure := got.Covers(route); failure == nil || *failure != sent.Failed[0].Failure {
			t.Fatalf("sent %+v and got %+v", sent.Failed, failure)
		}
		if _, failure := got.Covers(routes.Route{ID: id + "2", Since: since}); failure != nil {
			t.Fatalf("another route shares the failure %+v", failure)
		}
	})
}
