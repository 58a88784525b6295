package app

import (
	"fmt"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	cachetesting "k8s.io/client-go/tools/cache/testing"
)

func TestWatchesThatShareAListenerEachSeeEveryEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, source := NewWithT(t), cachetesting.NewFakeControllerSource()
		// A source that is shut down stays locked, so the informer must have stopped by then. It would watch again, and hang.
		t.Cleanup(func() {
			synctest.Wait()
			source.Shutdown()
		})
		service := func() *corev1.Service { return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}} }
		source.Add(service())
		shared := newInformer(source, &corev1.Service{}, 0, nil)
		go shared.RunWithContext(t.Context())
		synctest.Wait()

		var (
			seen          [3][]string
			registrations [3]toolscache.ResourceEventHandlerRegistration
		)
		watch := func(n int) {
			registrations[n], _ = shared.AddEventHandlerWithOptions(toolscache.ResourceEventHandlerDetailedFuncs{
				AddFunc:    func(_ any, initial bool) { seen[n] = append(seen[n], fmt.Sprint("add, initial ", initial)) },
				UpdateFunc: func(_, _ any) { seen[n] = append(seen[n], "update") },
				DeleteFunc: func(any) { seen[n] = append(seen[n], "delete") },
			}, toolscache.HandlerOptions{})
		}
		go watch(0)
		synctest.Wait()
		watch(1)
		watch(2)
		source.Modify(service())
		source.Delete(service())
		synctest.Wait()

		g.Expect(seen).To(HaveEach([]string{"add, initial true", "update", "delete"}))
		g.Expect(registrations[1]).To(BeIdenticalTo(registrations[0]))
		g.Expect(registrations[2]).NotTo(BeIdenticalTo(registrations[0]), "a late watch needs a list of its own")
	})
}
