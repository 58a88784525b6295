package routes

import (
	"reflect"
)

// Layout says which shard holds each route. Only the writer needs it: a reader takes routes from any shard.
type Layout struct {
	Shards []ShardRef
	homes  map[string]int
	// table is the one that was encoded, if any, and encoded runs in parallel with its routes.
	table   *Table
	encoded [][]byte
}

// encode returns a route's stored form. Most are as they were in the last table.
func (l *Layout) encode(r *Route) []byte {
	if l.table != nil {
		if i, ok := l.table.index(r.ID); ok && reflect.DeepEqual(r, &l.table.Routes[i]) {
			return l.encoded[i]
		}
	}
	return mustJSON(r.wrap())
}

// Add records the next shard of a stored table, and those of its routes that could be read.
func (l *Layout) Add(ref ShardRef, routes []Route) {
	if l.homes == nil {
		l.homes = map[string]int{}
	}
	for i := range routes {
		l.homes[routes[i].ID] = len(l.Shards)
	}
	l.Shards = append(l.Shards, ref)
}

// pack leaves each route in its old shard, and puts new ones in the first with room. One change then rewrites one
// shard, and a burst of new routes only those that it fills, whatever the table's size.
func pack(routes []Route, encoded [][]byte, old map[string]int, total int) (data [][]byte, homes map[string]int, err error) {
	// The target grows with the table, so that a quarter of the shards' room stays free.
	target := shardTargetBytes
	for total > target*MaxShards*3/4 {
		target *= 2
	}
	var sizes [MaxShards]int
	homes = make(map[string]int, len(routes))
	settle := func(route, shard, limit int) bool {
		// Each route is followed by a comma or a bracket, and one more bracket opens the shard.
		size := sizes[shard] + len(encoded[route]) + 1
		if size >= MaxObjectBytes || (size > limit && sizes[shard] > 0) {
			return false
		}
		sizes[shard], homes[routes[route].ID] = size, shard
		return true
	}
	firstFit := func(route, limit int) bool {
		for shard := range MaxShards {
			if settle(route, shard, limit) {
				return true
			}
		}
		return false
	}
	var loose []int
	for i := range routes {
		// Routes may grow in place, but not until their shard is costly to write.
		if shard, ok := old[routes[i].ID]; !ok || shard >= MaxShards || !settle(i, shard, 2*target) {
			loose = append(loose, i)
		}
	}
	for _, i := range loose {
		if !firstFit(i, target) && !firstFit(i, 2*target) && !firstFit(i, MaxObjectBytes) {
			return nil, nil, ErrTooLarge
		}
	}
	return join(routes, encoded, homes, sizes[:]), homes, nil
}

// join returns the shards as JSON lists, up to the last that holds a route.
func join(routes []Route, encoded [][]byte, homes map[string]int, sizes []int) [][]byte {
	for len(sizes) > 0 && sizes[len(sizes)-1] == 0 {
		sizes = sizes[:len(sizes)-1]
	}
	data := make([][]byte, len(sizes))
	for i, size := range sizes {
		data[i] = append(make([]byte, 0, size+2), '[')
	}
	for i := range routes {
		shard := homes[routes[i].ID]
		if len(data[shard]) > 1 {
			data[shard] = append(data[shard], ',')
		}
		data[shard] = append(data[shard], encoded[i]...)
	}
	for i := range data {
		data[i] = append(data[i], ']')
	}
	return data
}
