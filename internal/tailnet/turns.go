package tailnet

import (
	"context"
	"sync"
	"time"
)

type callerKey struct{}

// OnBehalfOf marks the calls that are made with a context as a namespace's. Namespaces take turns at a busy API.
func OnBehalfOf(ctx context.Context, namespace string) context.Context {
	return context.WithValue(ctx, callerKey{}, namespace)
}

// lines let one call of each namespace at a time wait at the gate, so that the first call of one never waits behind
// all of another's.
type lines struct {
	mu  sync.Mutex
	all map[string]*line
}

type line struct {
	head   chan struct{}
	length int
}

// join returns, once the call is at the head of its line, what lets the next one up. It gives up after maxWait, and
// at once if longest calls are there already.
func (ls *lines) join(ctx context.Context, longest int) (next func(), ok bool) {
	namespace, _ := ctx.Value(callerKey{}).(string)
	ls.mu.Lock()
	l := ls.all[namespace]
	if l == nil {
		l = &line{head: make(chan struct{}, 1)}
		ls.all[namespace] = l
	}
	l.length++
	tooLong := l.length > longest
	ls.mu.Unlock()
	leave := func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		l.length--
		if l.length == 0 {
			delete(ls.all, namespace)
		}
	}
	if !tooLong {
		select {
		case l.head <- struct{}{}:
			return func() {
				<-l.head
				leave()
			}, true
		case <-time.After(maxWait):
		}
	}
	leave()
	return nil, false
}
