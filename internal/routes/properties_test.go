package routes

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const testFleet = "fleet"

// The seed is fixed and the runs are few. The same flags on the command line override these.
var _, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")

func sized(id, fill string, bytes int) Route {
	return Route{ID: id, Egress: &Egress{Target: strings.Repeat(fill, bytes)}}
}

// edit adds, changes and removes some routes, whose sizes are among those given.
func edit(t *rapid.T, content map[string]Route, sizes ...int) []Route {
	for range rapid.IntRange(0, 8).Draw(t, "edits") {
		id := fmt.Sprint("route-", rapid.IntRange(0, 15).Draw(t, "id"))
		content[id] = sized(id, rapid.SampledFrom([]string{"a", "b"}).Draw(t, "fill"), rapid.SampledFrom(sizes).Draw(t, "size"))
		if rapid.IntRange(0, 2).Draw(t, "remove") == 2 {
			delete(content, id)
		}
	}
	return rapid.Permutation(slices.SortedFunc(maps.Values(content), byID)).Draw(t, "order")
}

// An acknowledgement of one table covers exactly the routes that the next leaves as they are, whatever the clock does.
func TestRevisions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table, content := new(Table).Next(Settings{}, nil, time.UnixMilli(1)), map[string]Route{}
		for range 20 {
			before := maps.Clone(content)
			next := table.Next(Settings{}, edit(t, content, 1, 2), time.UnixMilli(rapid.Int64Range(0, 100).Draw(t, "now")))
			if same := reflect.DeepEqual(before, content); same != (next == table) || !same && next.Revision <= table.Revision {
				t.Fatalf("revision %d follows %d, and the content is the same: %t", next.Revision, table.Revision, same)
			}
			if len(next.Routes) != len(content) {
				t.Fatalf("%d routes became %d", len(content), len(next.Routes))
			}
			for id, wanted := range content {
				route, found := next.Route(id)
				byOld, _ := (&Ack{Revision: table.Revision}).Covers(route)
				byNew, _ := (&Ack{Revision: next.Revision}).Covers(route)
				if !found || route.Egress.Target != wanted.Egress.Target || !byNew || byOld != reflect.DeepEqual(before[id], wanted) {
					t.Fatalf("%s is %+v; covered by the old acknowledgement: %t, by the new: %t", id, route, byOld, byNew)
				}
			}
			table = next
		}
	})
}

// configMaps stands for the stored objects, by name.
type configMaps map[string][]byte

func (c configMaps) read() (*Table, error) {
	head, err := DecodeHead(c[HeadName(testFleet)])
	if err != nil {
		return nil, err
	}
	return head.Assemble(func(ref ShardRef) ([]Route, error) { return DecodeShard(ref, c[ref.Name]) })
}

func (c configMaps) holds(table *Table) bool {
	stored, err := c.read()
	return err == nil && stored.Revision == table.Revision && slices.EqualFunc(stored.Routes, table.Routes, func(a, b Route) bool {
		return a.ID == b.ID && a.Since == b.Since && a.Egress.Target == b.Egress.Target
	})
}

// A table of any size reads back whole, and a writer that stops before the head leaves the old one whole.
// Such a change leaves the route's Since as it is.
func TestANewClusterIPIsStored(t *testing.T) {
	var layout Layout
	table := &Table{}
	for _, address := range []string{"10.96.0.1", "10.96.0.2"} {
		route := sized("route", "a", 2*shardTargetBytes)
		route.Egress.ClusterIPs = []netip.Addr{netip.MustParseAddr(address)}
		table = table.Next(Settings{}, []Route{route}, time.Time{})
		stored, err := Encode(testFleet, table, layout)
		if err != nil || !strings.Contains(string(stored.Data[0]), address) {
			t.Fatalf("%s is not stored: %v", address, err)
		}
		layout = stored.Layout
	}
}

func TestSharding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var layout Layout
		table, content, objects := &Table{}, map[string]Route{}, configMaps{}
		for step := range 5 {
			next := table.Next(Settings{}, edit(t, content, 40<<10, 10, 150<<10), time.Time{})
			stored, err := Encode(testFleet, next, layout)
			if err != nil || len(stored.Head) > MaxObjectBytes {
				t.Fatalf("the head has %d bytes: %v", len(stored.Head), err)
			}
			for i, ref := range stored.Shards {
				if objects[ref.Name] = stored.Data[i]; len(stored.Data[i]) > MaxObjectBytes || !slices.Contains(ShardNames(testFleet), ref.Name) {
					t.Fatalf("shard %s has %d bytes, or a name that no proxy may read", ref.Name, len(stored.Data[i]))
				}
			}
			if step > 0 && !objects.holds(table) {
				t.Fatalf("writing the shards has damaged the table that the head still lists")
			}
			if objects[HeadName(testFleet)] = stored.Head; !objects.holds(next) {
				t.Fatalf("the table does not read back")
			}
			table, layout = next, stored.Layout
		}
	})
}

// A stored table may have its routes in any shards, of any size. It opens whole, and stays whole through the next write.
func TestAnyLayoutOpens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		content := map[string]Route{}
		table := new(Table).Next(Settings{}, edit(t, content, 40<<10, 10, 100<<10), time.Time{})
		shards := make([][]Route, rapid.IntRange(1, MaxShards).Draw(t, "shards"))
		for _, route := range table.Routes {
			i := rapid.IntRange(0, len(shards)-1).Draw(t, "shard")
			shards[i] = append(shards[i], route)
		}
		var layout Layout
		objects := configMaps{}
		for i, shard := range shards {
			name := slotName(testFleet, i, rapid.SampledFrom([]rune("ab")).Draw(t, "slot"))
			objects[name] = mustJSON(shard)
			layout.Add(ShardRef{Name: name, Digest: Digest(objects[name])}, shard)
		}
		objects[HeadName(testFleet)] = mustJSON(Head{Version: 1, Table: Table{Revision: table.Revision}, Shards: layout.Shards})

		next := table.Next(Settings{}, edit(t, content, 40<<10, 10), time.Time{})
		stored, err := Encode(testFleet, next, layout)
		for i, ref := range stored.Shards {
			objects[ref.Name] = stored.Data[i]
		}
		if err != nil || !objects.holds(table) {
			t.Fatalf("the stored table does not open whole: %v", err)
		}
		if objects[HeadName(testFleet)] = stored.Head; !objects.holds(next) {
			t.Fatalf("the next table does not read back")
		}
	})
}

func TestOneChangeRewritesOneShard(t *testing.T) {
	content := make([]Route, 100)
	for i := range content {
		content[i] = sized(fmt.Sprint("route-", i), "a", 3<<10)
	}
	table := new(Table).Next(Settings{}, content, time.Time{})
	before, _ := Encode(testFleet, table, Layout{})
	rapid.Check(t, func(t *rapid.T) {
		changed, i := slices.Clone(content), rapid.IntRange(0, len(content)-1).Draw(t, "route")
		changed[i] = sized(changed[i].ID, "b", rapid.IntRange(1, 6<<10).Draw(t, "size"))
		after, err := Encode(testFleet, table.Next(Settings{}, changed, time.Time{}), before.Layout)
		if count, _ := rewritten(before, after); err != nil || len(before.Shards) < 2 || count != 1 {
			t.Fatalf("%d of %d shards are rewritten: %v", count, len(before.Shards), err)
		}
	})
}

// rewritten returns how many shards a write stores, and their size.
func rewritten(before, after Stored) (count, bytes int) {
	for i, ref := range after.Shards {
		if !slices.Contains(before.Shards, ref) {
			count, bytes = count+1, bytes+len(after.Data[i])
		}
	}
	return count, bytes
}

// A burst of new routes rewrites a small part of a large table, also for a writer that has only read the table.
func TestBurstRewritesLittle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(1000, 3000).Draw(t, "routes")
		content := make([]Route, 0, count)
		for i := range count {
			content = append(content, sized(fmt.Sprint("route-", i), "a", 300))
		}
		table := new(Table).Next(Settings{}, content, time.Time{})
		before, _ := Encode(testFleet, table, Layout{})
		var read Layout
		for i, ref := range before.Shards {
			shard, _ := DecodeShard(ref, before.Data[i])
			read.Add(ref, shard)
		}
		for _, i := range rapid.SliceOfNDistinct(rapid.IntRange(0, 999), 20, 40, rapid.ID).Draw(t, "new") {
			content = append(content, sized(fmt.Sprint("route-", i, "-new"), "a", 300))
		}
		for _, layout := range []Layout{before.Layout, read} {
			after, err := Encode(testFleet, table.Next(Settings{}, content, time.Time{}), layout)
			if shards, bytes := rewritten(before, after); err != nil || shards == 0 || shards > 2 || bytes > 4*shardTargetBytes {
				t.Fatalf("%d of %d shards are rewritten, with %d bytes: %v", shards, len(after.Shards), bytes, err)
			}
		}
	})
}

// Routes of which a shard holds only one fill every shard, and one more does not fit.
func TestFullTable(t *testing.T) {
	table := &Table{}
	for i := range MaxShards + 1 {
		table.Routes = append(table.Routes, sized(fmt.Sprintf("route-%02d", i), "a", MaxObjectBytes/2))
	}
	if _, err := Encode(testFleet, table, Layout{}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("%d routes: got %v, want ErrTooLarge", len(table.Routes), err)
	}
	table.Routes = table.Routes[1:]
	stored, err := Encode(testFleet, table, Layout{})
	empty := func(shard []byte) bool { return len(shard) < MaxObjectBytes/2 }
	if err != nil || len(stored.Data) != MaxShards || slices.ContainsFunc(stored.Data, empty) {
		t.Errorf("%d routes do not take a shard each: %v", len(table.Routes), err)
	}
}

// A stored acknowledgement gives each route its own failure, and no other route any.
func TestAcknowledgedFailures(t *testing.T) {
	reasons := rapid.SampledFrom([]Failure{{Reason: "A"}, {Reason: "A", Message: "m"}, {Reason: "B", Pending: true}})
	ids := []string{"a", "b", "c", "d", "e", "f"}
	rapid.Check(t, func(t *rapid.T) {
		failures := Failures(rapid.MapOf(rapid.SampledFrom(ids), reasons).Draw(t, "failures"))
		ack, err := DecodeAck((&Ack{Revision: 1, Failed: failures.Compact()}).Encode())
		if err != nil {
			t.Fatal(err)
		}
		for _, id := range ids {
			wanted, fails := failures[id]
			if seen, got := ack.Covers(Route{ID: id, Since: 1}); !seen || fails != (got != nil) || fails && *got != wanted {
				t.Fatalf("%s: got %v, want %v", id, got, wanted)
			}
		}
	})
}
