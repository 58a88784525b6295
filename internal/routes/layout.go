package routes

import (
	"bytes"
	"slices"
)

// Layout says which shard holds each route. Only the writer needs it: a reader takes routes from any shard.
type Layout struct {
	Shards []ShardRef
	homes  map[string]int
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
	return join(routes, encoded, homes), homes, nil
}

// join returns the shards as JSON lists, up to the last that holds a route.
func join(routes []Route, encoded [][]byte, homes map[string]int) [][]byte {
	var members [MaxShards][][]byte
	count := 0
	for i := range routes {
		shard := homes[routes[i].ID]
		members[shard], count = append(members[shard], encoded[i]), max(count, shard+1)
	}
	data := make([][]byte, count)
	for i := range data {
		data[i] = slices.Concat([]byte{'['}, bytes.Join(members[i], []byte{','}), []byte{']'})
	}
	return data
}
