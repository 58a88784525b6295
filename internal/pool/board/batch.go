package board

import "time"

// A pass costs a site time for all of its objects. So a namespace that adds objects in bulk has them taken in batches, which
// last longer the larger the site is. Edits, removals and other namespaces' objects do not wait for those.
const (
	batchPerObject = 500 * time.Microsecond
	shortestBatch  = time.Second
	// A batch ends early once its objects have waited for a lull of this part of it, so that the last of a bulk is not kept long.
	lullsPerBatch = 10
	// bulk is how many new objects in a batch's time do not count as many.
	bulk = 16
)

type batchKey[S comparable] struct {
	site      S
	namespace string
}

// batch counts one namespace's new objects at one site.
type batch struct {
	count int
	// follows is set if the last batch had many, and ended once this one's objects may be taken.
	follows, ended bool
	lull           time.Duration
	deadline       time.Time
	end            *time.Timer
}

// waits takes nil for an object that is in no batch.
func (t *batch) waits() bool { return t != nil && !t.ended }

// batchLocked counts a new object, and returns the batch that it must wait for, or nil.
func (b *Board[S, W, O]) batchLocked(key batchKey[S]) *batch {
	current := b.batches[key]
	if current == nil {
		current = b.beginLocked(key)
	}
	current.count++
	if current.count <= bulk && !current.follows {
		return nil
	}
	current.end.Reset(min(current.lull, time.Until(current.deadline)))
	return current
}

func (b *Board[S, W, O]) beginLocked(key batchKey[S]) *batch {
	length := max(shortestBatch, time.Duration(len(b.sites[key.site]))*batchPerObject)
	current := &batch{lull: length / lullsPerBatch, deadline: time.Now().Add(length)}
	b.batches[key] = current
	current.end = time.AfterFunc(length, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		// An object that came while this waited for the lock has set the timer again.
		if current.ended {
			return
		}
		current.ended = true
		delete(b.batches, key)
		if current.count > bulk {
			b.beginLocked(key).follows = true
		}
		if current.count > bulk || (current.follows && current.count > 0) {
			b.wakeSite(key.site)
		}
	})
	return current
}
