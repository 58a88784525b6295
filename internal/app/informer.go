package app

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

// gathering is how long a watch waits for others of its kind. The controllers all start within it, as a rule.
const gathering = 20 * time.Millisecond

// informer gives the watches that start together one listener. Each listener has two goroutines and a buffer of 16 KiB, and a dozen
// controllers watch Services. Their handlers only queue requests, and are never removed.
type informer struct {
	toolscache.SharedIndexInformer

	mu   sync.Mutex
	open *listener
}

type listener struct {
	handlers []toolscache.ResourceEventHandler

	// registered is closed once the two fields below are set.
	registered   chan struct{}
	registration toolscache.ResourceEventHandlerRegistration
	err          error
}

func newInformer(
	source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers,
) toolscache.SharedIndexInformer {
	return &informer{SharedIndexInformer: toolscache.NewSharedIndexInformer(source, kind, resync, indexers)}
}

// AddEventHandlerWithOptions returns once the listener is registered, so each handler is told of all that exists.
func (i *informer) AddEventHandlerWithOptions(
	handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	i.mu.Lock()
	if i.open == nil {
		i.open = &listener{registered: make(chan struct{})}
		time.AfterFunc(gathering, func() { i.register(options) })
	}
	l := i.open
	l.handlers = append(l.handlers, handler)
	i.mu.Unlock()
	<-l.registered
	return l.registration, l.err
}

func (i *informer) register(options toolscache.HandlerOptions) {
	i.mu.Lock()
	l := i.open
	i.open = nil
	i.mu.Unlock()
	l.registration, l.err = i.SharedIndexInformer.AddEventHandlerWithOptions(l, options)
	close(l.registered)
}

func (l *listener) OnAdd(obj any, isInInitialList bool) {
	for _, h := range l.handlers {
		h.OnAdd(obj, isInInitialList)
	}
}

func (l *listener) OnUpdate(old, now any) {
	for _, h := range l.handlers {
		h.OnUpdate(old, now)
	}
}

func (l *listener) OnDelete(obj any) {
	for _, h := range l.handlers {
		h.OnDelete(obj)
	}
}
