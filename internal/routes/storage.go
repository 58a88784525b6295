package routes

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// A table is stored as a head ConfigMap and, when it is large, as shards that the head lists. Each shard has two
// slots. A writer fills the slots that the head does not list and then replaces the head, so the stored table is
// whole wherever the writer stops.
const (
	// FormatVersion is the newest stored form that this build reads, and the one that it writes.
	FormatVersion = 1
	// DataKey holds the JSON in the head and in each shard.
	DataKey = "table.json"
	// MaxShards bounds the names that a proxy's Role must list.
	MaxShards = 32
	// MaxObjectBytes leaves room for metadata below the API server's 1 MiB.
	MaxObjectBytes = 900 << 10

	// Small shards keep the write for one changed route small.
	shardTargetBytes = 32 << 10
)

// ErrTooLarge means that the routes do not fit in MaxShards objects.
var ErrTooLarge = errors.New("the route table is full")

// Head is the content of the head ConfigMap.
type Head struct {
	Version int `json:"version"`
	// Table has no routes if there are shards.
	Table
	Shards []ShardRef `json:"shards,omitempty"`
}

// ShardRef names a shard's ConfigMap and pins its content.
type ShardRef struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// Stored is a table in its stored form.
type Stored struct {
	Head []byte
	Layout
	// Data runs in parallel with Shards.
	Data [][]byte
}

// HeadName returns the name of a fleet's head ConfigMap.
func HeadName(fleet string) string { return fleet + "-routes" }

// ShardNames returns every name that a fleet's shards can have.
func ShardNames(fleet string) []string {
	names := make([]string, 0, 2*MaxShards)
	for i := range MaxShards {
		names = append(names, slotName(fleet, i, 'a'), slotName(fleet, i, 'b'))
	}
	return names
}

func slotName(fleet string, shard int, slot rune) string {
	return fmt.Sprintf("%s-%d%c", HeadName(fleet), shard, slot)
}

// Encode lays a table out so that it can be written without touching the shards in current that change.
func Encode(fleet string, t *Table, current Layout) (Stored, error) {
	encoded := make([][]byte, len(t.Routes))
	total := 0
	for i := range t.Routes {
		encoded[i] = current.encode(&t.Routes[i])
		total += len(encoded[i]) + 1
	}
	head := Head{Version: FormatVersion, Table: Table{Revision: t.Revision, Settings: t.Settings}}
	out := Stored{Layout: Layout{table: t, encoded: encoded}}
	if total > shardTargetBytes {
		var err error
		if out.Data, out.homes, err = pack(t.Routes, encoded, current.homes, total); err != nil {
			return Stored{}, err
		}
		out.Shards = place(fleet, out.Data, current.Shards)
		head.Shards = out.Shards
	} else {
		for _, r := range t.Routes {
			head.Routes = append(head.Routes, r.wrap())
		}
	}
	out.Head = mustJSON(head)
	if len(out.Head) > MaxObjectBytes {
		return Stored{}, ErrTooLarge
	}
	return out, nil
}

func place(fleet string, data [][]byte, current []ShardRef) []ShardRef {
	refs := make([]ShardRef, len(data))
	for i := range data {
		refs[i] = ShardRef{Name: slotName(fleet, i, 'a'), Digest: Digest(data[i])}
		switch {
		case i >= len(current):
		case current[i].Digest == refs[i].Digest:
			refs[i] = current[i]
		case current[i].Name == refs[i].Name:
			refs[i].Name = slotName(fleet, i, 'b')
		}
	}
	return refs
}

// DecodeHead parses a head ConfigMap's data.
func DecodeHead(data []byte) (*Head, error) {
	var head Head
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("route table: %w", err)
	}
	if head.Version < 1 || head.Version > FormatVersion {
		return nil, &VersionError{Version: head.Version}
	}
	unwrap(head.Routes)
	return &head, nil
}

// VersionError means that a table was written in a format that this build does not know.
type VersionError struct{ Version int }

func (e *VersionError) Error() string {
	return fmt.Sprintf("route table has format %d, but this build reads up to %d; upgrade Tailspan", e.Version, FormatVersion)
}

// DecodeShard parses a shard, provided that it is the one that the head lists.
func DecodeShard(ref ShardRef, data []byte) ([]Route, error) {
	if Digest(data) != ref.Digest {
		return nil, fmt.Errorf("route table shard %s is not the one that the head lists", ref.Name)
	}
	var shard []Route
	if err := json.Unmarshal(data, &shard); err != nil {
		return nil, fmt.Errorf("route table shard %s: %w", ref.Name, err)
	}
	unwrap(shard)
	return shard, nil
}

// Assemble joins the head and its shards into a table.
func (h *Head) Assemble(load func(ShardRef) ([]Route, error)) (*Table, error) {
	t := h.Table
	parts := [][]Route{t.Routes}
	for _, ref := range h.Shards {
		shard, err := load(ref)
		if err != nil {
			return nil, err
		}
		parts = append(parts, shard)
	}
	t.Routes = slices.Concat(parts...)
	slices.SortFunc(t.Routes, byID)
	return &t, nil
}

// Digest returns a short fingerprint of data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// mustJSON encodes this package's own types, for which encoding cannot fail.
func mustJSON[T any](v T) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
