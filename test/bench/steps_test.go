//go:build bench

package bench

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tailspan/tailspan/test/bed"
)

const (
	// patience is long, so that a slow operator gets a figure and not a failure.
	patience = 30 * time.Minute
	// creators is how many requests are in flight when objects are created at once.
	creators = 8
	// quietFor is how long the manager must write nothing for its work to count as done.
	quietFor = 3 * time.Second
)

// eventually waits until try succeeds. It polls slowly, so time nothing short with it.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	NewWithT(t).Eventually(try, patience, 250*time.Millisecond).Should(Succeed())
}

// firstSuccess returns when an attempt first succeeded. It starts one at each interval, so that one that hangs adds
// nothing to the time.
func firstSuccess(t *testing.T, interval time.Duration, attempt func(context.Context) error) time.Time {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	got := make(chan struct{})
	succeed := sync.OnceFunc(func() { close(got) })
	bed.Probe(ctx, interval, func(ctx context.Context) error {
		err := attempt(ctx)
		if err == nil {
			succeed()
		}
		return err
	})
	select {
	case <-got:
	case <-ctx.Done():
		t.Error("no attempt succeeded")
	}
	return time.Now()
}

// newNamespace makes a namespace for the length of the test.
func newNamespace(t *testing.T) string {
	t.Helper()
	namespace, err := cluster.CreateNamespace(t.Context(), "bench")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { remove(t, namespace) })
	return namespace.Name
}

// install creates a cluster-scoped object for the length of the test, and waits until it works.
func install(t *testing.T, m manifest) {
	t.Helper()
	g, obj := NewWithT(t), &unstructured.Unstructured{}
	g.Expect(yaml.Unmarshal([]byte(m.yaml), obj)).To(Succeed())
	g.Expect(cluster.Client.Create(t.Context(), obj)).To(Succeed())
	t.Cleanup(func() { remove(t, obj) })
	kind := obj.GroupVersionKind().GroupKind().String()
	_, err := cluster.Kubectl(t.Context(), "wait", kind, obj.GetName(), "--for=condition="+m.ready, "--timeout="+patience.String())
	g.Expect(err).NotTo(HaveOccurred())
}

// remove deletes an object and waits until it is gone.
func remove(t *testing.T, obj client.Object) {
	t.Helper()
	eventually(t, func() error {
		if err := cluster.Client.Delete(context.Background(), obj); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("%s is still there", obj.GetName())
	})
}

// createAll creates objects as fast as the API server takes them.
func createAll[T client.Object](t *testing.T, objects ...T) {
	if !tryCreateAll(t, objects...) {
		t.FailNow()
	}
}

func tryCreateAll[T client.Object](t *testing.T, objects ...T) bool {
	var wg sync.WaitGroup
	slots := make(chan struct{}, creators)
	for _, obj := range objects {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			if err := cluster.Client.Create(t.Context(), obj); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	return !t.Failed()
}

// timeServices creates Services in one namespace at once, and returns the time from the first request until a
// watch has shown the condition true on each.
func timeServices(t *testing.T, condition string, services ...*corev1.Service) time.Duration {
	t.Helper()
	g, in := NewWithT(t), client.InNamespace(services[0].Namespace)
	var before corev1.ServiceList
	g.Expect(cluster.Client.List(t.Context(), &before, in, client.Limit(1))).To(Succeed())
	waiting := map[string]bool{}
	for _, svc := range services {
		waiting[svc.Name] = true
	}
	// The API server drops a watcher that falls behind, so this one resumes.
	source := &cache.ListWatch{WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		return cluster.Client.Watch(ctx, &corev1.ServiceList{}, in, &client.ListOptions{Raw: &options})
	}}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()

	start := time.Now()
	created := make(chan struct{})
	defer func() { <-created }()
	// The watch starts at once, since the API server remembers only so many changes.
	go func() {
		defer close(created)
		if !tryCreateAll(t, services...) {
			cancel()
		}
	}()
	_, err := watchtools.Until(ctx, before.ResourceVersion, source, func(e watch.Event) (bool, error) {
		if svc, ok := e.Object.(*corev1.Service); ok && meta.IsStatusConditionTrue(svc.Status.Conditions, condition) {
			delete(waiting, svc.Name)
		}
		return len(waiting) == 0, nil
	})
	g.Expect(err).NotTo(HaveOccurred(), "%d of %d Services lack %s", len(waiting), len(services), condition)
	return time.Since(start)
}

// awaitQuiet returns once the manager has stopped writing.
func (r *run) awaitQuiet() { r.managerWrites(time.Now()) }

// managerWrites waits until the manager has gone quiet, and counts its writes to the API server since a time.
// Events and refused writes count.
func (r *run) managerWrites(since time.Time) (count int) {
	r.Helper()
	eventually(r.T, func() error {
		writes, err := cluster.WritesSince(since)
		last := since
		count = 0
		for _, w := range writes {
			if w.User.Name == r.operator.managerUser {
				count, last = count+1, w.Time
			}
		}
		if err == nil && time.Since(last) < quietFor {
			err = fmt.Errorf("the manager is still writing after %d writes", count)
		}
		return err
	})
	return count
}
