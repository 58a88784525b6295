package kube

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// OnDemand is a manager that starts what is added to it only after a call of Need. A controller's workers and queue take memory, and
// time in every garbage collection, even if its kind is never used. Its watches miss nothing, since each begins with all that exists.
type OnDemand struct {
	manager.Manager
	needed chan struct{}
	once   sync.Once
}

// NewOnDemand returns one that has not been needed yet.
func NewOnDemand(mgr manager.Manager) *OnDemand {
	return &OnDemand{Manager: mgr, needed: make(chan struct{})}
}

// Need has all that is added start, as soon as the manager leads.
func (d *OnDemand) Need() { d.once.Do(func() { close(d.needed) }) }

// Add implements manager.Manager.
func (d *OnDemand) Add(r manager.Runnable) error {
	return d.Manager.Add(manager.RunnableFunc(func(ctx context.Context) error {
		select {
		case <-d.needed:
			return r.Start(ctx)
		case <-ctx.Done():
			return nil
		}
	}))
}
