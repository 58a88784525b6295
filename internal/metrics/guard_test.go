package metrics

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
)

func TestCallersCannotFillTheLog(t *testing.T) {
	g := NewWithT(t)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusServiceUnavailable) }))
	defer api.Close()
	filter, err := Guard(&rest.Config{Host: api.URL, QPS: -1}, api.Client())
	g.Expect(err).NotTo(HaveOccurred())
	var lines []string
	handler, err := filter(funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}), http.NotFoundHandler())
	g.Expect(err).NotTo(HaveOccurred())
	flood := func(ctx context.Context) {
		for range 20 {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/metrics", nil)
			r.Header.Set("Authorization", "Bearer unknown")
			handler.ServeHTTP(w, r)
			g.Expect(w.Code).To(Equal(http.StatusInternalServerError))
		}
	}

	hungUp, hangUp := context.WithCancel(t.Context())
	hangUp()
	flood(hungUp)
	g.Expect(lines).To(BeEmpty())
	flood(t.Context())
	g.Expect(lines).To(HaveExactElements(ContainSubstring("Cannot check who asks")))
}
