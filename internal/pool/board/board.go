// Package board passes work between two kinds of reconciler. An object's reconciler posts what the object wants
// from a site (a pool or a dedicated device). The site's reconciler, the only writer of its route table, renders
// all that is posted and posts back each object's outcome.
package board

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailspan/tailspan/internal/kube"
)

// An outcome that only changes a status is reconciled after users' changes, and first for the objects that have just
// changed. So a new route does not wait for the status writes of thousands of others.
const (
	// AnswerPriority is that of an outcome within awaited of the wish.
	AnswerPriority = -1
	awaited        = 10 * time.Second
)

// Board connects objects that want a W to sites of type S that answer with an O.
type Board[S comparable, W, O any] struct {
	// Covers reports whether a posted wish will do for a new one. The default takes only an equal one.
	Covers func(posted, want *W) bool
	// StatusOnly says that no traffic depends on when an object hears of its outcome.
	StatusOnly bool

	wakeSite func(S)

	mu      sync.Mutex
	objects map[string]*kube.Waker[reconcile.Request]
	sites   map[S]map[kube.Ref]*post[W, O]
	sitesOf map[kube.Ref][]S
	batches map[batchKey[S]]*batch
}

// State is what is known of an object at a site.
type State int

// The states.
const (
	// Unheard is an object that has not been heard from since the manager started. The site keeps what it has.
	Unheard State = iota
	// Posted is an object that has said what it wants.
	Posted
	// Kept is an object that has no valid wish. The site keeps what it has.
	Kept
	// Closed is an object that must not be served. Its names and addresses are kept for as long as it exists.
	Closed
	// Missing is an object that is not there, and that nobody saw go. It may be about to be restored.
	Missing
	left
)

type post[W, O any] struct {
	Entry[W]
	posted time.Time
	// seen is set once this manager has read the object.
	seen bool
	// taken is set once the site has been given the post as it now is.
	taken   bool
	outcome *O
	batch   *batch
}

// Entry is one object at a site.
type Entry[W any] struct {
	Ref   kube.Ref
	State State
	// Want is nil unless the state is Posted. It must not be changed.
	Want *W
	// Source is the object's last valid version, if one is known.
	Source json.RawMessage
}

func (p *post[W, O]) become(state State) { *p = post[W, O]{Entry: Entry[W]{Ref: p.Ref, State: state}} }

// New returns a board that calls wakeSite when a site has work.
func New[S comparable, W, O any](wakeSite func(S)) *Board[S, W, O] {
	return &Board[S, W, O]{
		Covers:   func(posted, want *W) bool { return reflect.DeepEqual(posted, want) },
		wakeSite: wakeSite,
		objects:  map[string]*kube.Waker[reconcile.Request]{},
		sites:    map[S]map[kube.Ref]*post[W, O]{},
		sitesOf:  map[kube.Ref][]S{},
		batches:  map[batchKey[S]]*batch{},
	}
}

// Waker returns the source that the reconciler of a kind must watch. It fires when an object's outcome changes,
// and when a site needs to hear from an object, which may no longer exist.
func (b *Board[S, W, O]) Waker(kind string) *kube.Waker[reconcile.Request] {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.wakerLocked(kind)
}

func (b *Board[S, W, O]) wakerLocked(kind string) *kube.Waker[reconcile.Request] {
	if b.objects[kind] == nil {
		b.objects[kind] = &kube.Waker[reconcile.Request]{}
	}
	return b.objects[kind]
}

// Post says what a version of an object wants from a site, and takes it off any other. It returns the site's answer to
// exactly this wish, or nil if there is none yet.
func (b *Board[S, W, O]) Post(ref kube.Ref, site S, want *W, source json.RawMessage) *O {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, other := range b.sitesOf[ref] {
		if p := b.sites[other][ref]; p.State != left && other != site {
			p.become(left)
			b.wakeSite(other)
		}
	}
	isNew := len(b.sitesOf[ref]) == 0
	p := b.postLocked(site, ref)
	if p.Want == nil || !b.Covers(p.Want, want) || !bytes.Equal(p.Source, source) {
		*p = post[W, O]{Entry: Entry[W]{Ref: ref, State: Posted, Want: want, Source: source}, posted: time.Now(), seen: true}
		if isNew {
			p.batch = b.batchLocked(batchKey[S]{site, ref.Namespace})
		}
		if !p.batch.waits() {
			b.wakeSite(site)
		}
	}
	return p.outcome
}

// Seen says that an object exists, whatever it wants, and returns any last valid version and whether a site has it.
func (b *Board[S, W, O]) Seen(ref kube.Ref) (source json.RawMessage, placed bool) {
	b.update(ref, func(p *post[W, O]) {
		if p.State == Missing {
			p.State = Unheard
		}
		p.seen, source, placed = true, p.Source, true
	})
	return source, placed
}

// Keep leaves an object that has no valid wish with what it has, and returns what has come of that.
func (b *Board[S, W, O]) Keep(ref kube.Ref) (outcome *O) {
	b.update(ref, func(p *post[W, O]) {
		if p.State == Unheard {
			p.State = Kept
		}
		outcome = p.outcome
	})
	return outcome
}

// Close is Keep for an object that must not be served.
func (b *Board[S, W, O]) Close(ref kube.Ref) (outcome *O) {
	b.update(ref, func(p *post[W, O]) {
		if p.State != Closed {
			p.State, p.Want, p.outcome = Closed, nil, nil
		}
		outcome = p.outcome
	})
	return outcome
}

// Withdraw says that an object is gone or wants nothing. If it was never seen, it is only missing.
func (b *Board[S, W, O]) Withdraw(ref kube.Ref) {
	b.update(ref, func(p *post[W, O]) {
		if p.seen {
			p.become(left)
		} else {
			p.become(Missing)
		}
	})
}

// Suspend has an object count as missing, because something that it needs is.
func (b *Board[S, W, O]) Suspend(ref kube.Ref) {
	b.update(ref, func(p *post[W, O]) { p.become(Missing) })
}

// update changes an object's posts at the sites that it has not left, and wakes those for which that is news.
func (b *Board[S, W, O]) update(ref kube.Ref, change func(*post[W, O])) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, site := range b.sitesOf[ref] {
		if p := b.sites[site][ref]; p.State != left {
			before := p.State
			change(p)
			if p.State != before {
				p.taken, p.batch = false, nil
				b.wakeSite(site)
			}
		}
	}
}

// GiveUp has an object that is still missing leave a site.
func (b *Board[S, W, O]) GiveUp(site S, ref kube.Ref) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.sites[site][ref]; p != nil && p.State == Missing {
		p.become(left)
	}
}

// Evict has an object leave a site, which then removes all that it holds for it.
func (b *Board[S, W, O]) Evict(site S, ref kube.Ref) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.sites[site][ref]; p != nil {
		p.become(left)
	}
}

func (b *Board[S, W, O]) postLocked(site S, ref kube.Ref) *post[W, O] {
	if b.sites[site] == nil {
		b.sites[site] = map[kube.Ref]*post[W, O]{}
	}
	if b.sites[site][ref] == nil {
		b.sites[site][ref] = &post[W, O]{Entry: Entry[W]{Ref: ref}}
		b.sitesOf[ref] = append(b.sitesOf[ref], site)
	}
	return b.sites[site][ref]
}

// Entries returns the objects at a site, sorted. held has those that the site still holds something for, each with any
// stored source: the ones that have not been heard from are asked, and the ones that have left are not returned. Nor are new
// ones that wait for their batch.
func (b *Board[S, W, O]) Entries(site S, held map[kube.Ref]json.RawMessage) []Entry[W] {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ref, source := range held {
		if b.sites[site][ref] == nil {
			b.postLocked(site, ref).Source = source
			b.wakerLocked(ref.Kind).Wake(reconcile.Request{NamespacedName: ref.Key()})
		}
	}
	entries := make([]Entry[W], 0, len(b.sites[site]))
	for ref, p := range b.sites[site] {
		p.taken = !p.batch.waits()
		switch _, holds := held[ref]; {
		case p.Want == nil && !holds:
			b.forgetLocked(site, ref)
		case p.State != left && (holds || !p.batch.waits()):
			entries = append(entries, p.Entry)
		}
	}
	slices.SortFunc(entries, func(a, b Entry[W]) int { return a.Ref.Compare(b.Ref) })
	return entries
}

// HasNews reports whether Entries would now return any change that it last did not. New objects that have waited for a batch
// do not count, so that they are not made to wait twice.
func (b *Board[S, W, O]) HasNews(site S) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.sites[site] {
		if !p.taken && p.batch == nil {
			return true
		}
	}
	return false
}

func (b *Board[S, W, O]) forgetLocked(site S, ref kube.Ref) {
	delete(b.sites[site], ref)
	if len(b.sites[site]) == 0 {
		delete(b.sites, site)
	}
	b.sitesOf[ref] = slices.DeleteFunc(b.sitesOf[ref], func(s S) bool { return s == site })
	if len(b.sitesOf[ref]) == 0 {
		delete(b.sitesOf, ref)
	}
}

// Answer gives the outcome of an entry, and wakes its object if that is news. An answer to a wish that has
// since changed is dropped.
func (b *Board[S, W, O]) Answer(site S, entry Entry[W], outcome O) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.sites[site][entry.Ref]
	if p == nil || p.State != entry.State || p.Want != entry.Want || p.State == Unheard || p.State == Missing ||
		(p.outcome != nil && reflect.DeepEqual(*p.outcome, outcome)) {
		return
	}
	p.outcome = &outcome
	b.wakerLocked(entry.Ref.Kind).WakeAt(b.priority(p.posted), reconcile.Request{NamespacedName: entry.Ref.Key()})
}

func (b *Board[S, W, O]) priority(posted time.Time) int {
	switch {
	case !b.StatusOnly:
		return 0
	case time.Since(posted) < awaited:
		return AnswerPriority
	}
	return kube.NewsPriority
}
