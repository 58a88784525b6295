package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
)

// tableWriter drives one fleet's table by hand, since a running manager would retry before a test could step in.
type tableWriter struct {
	*Tables
	id fleetid.ID
	// onHead stands between the writer and the API server for each write of the head.
	onHead func(write func() error) error
	writes int
}

func newTableWriter(api client.WithWatch, name string) *tableWriter {
	w := &tableWriter{id: fleetid.ID{Role: fleetid.RoleEgressPool, Parent: kube.Ref{Kind: "EgressPool", Name: name}}}
	send := func(obj client.Object, write func() error) error {
		w.writes++
		if w.onHead != nil && obj.GetName() == routes.HeadName(w.id.Name()) {
			return w.onHead(write)
		}
		return write()
	}
	faulty := interceptor.NewClient(api, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return send(obj, func() error { return c.Patch(ctx, obj, patch, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return send(obj, func() error { return c.Update(ctx, obj, opts...) })
		},
	})
	w.Tables = New("default", kube.NewStore(faulty, api), api, api)
	return w
}

func (w *tableWriter) write(ctx context.Context, content []routes.Route) error {
	table, err := w.Open(ctx, w.id)
	if err != nil {
		return err
	}
	return table.Write(ctx, routes.Settings{}, content)
}

func manyRoutes() []routes.Route {
	content := make([]routes.Route, 1000)
	for i := range content {
		content[i] = routes.Route{ID: fmt.Sprintf("EgressTarget/default/t%04d", i), Egress: &routes.Egress{Target: "db.example.ts.net"}}
	}
	return content
}

func TestStoredTable(t *testing.T) {
	server := &envtest.Environment{BinaryAssetsDirectory: filepath.Join("..", "..", "..", "bin", "envtest"),
		ControlPlaneStartTimeout: time.Minute}
	config, err := server.Start()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { NewWithT(t).Expect(server.Stop()).To(Succeed()) })
	api, err := client.NewWithWatch(config, client.Options{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())

	t.Run("stays whole when a new layout lands with no answer", func(t *testing.T) {
		g, w, content := NewWithT(t), newTableWriter(api, "inline"), manyRoutes()
		inline, err := json.Marshal(routes.Head{Version: 1, Table: *(&routes.Table{}).Next(routes.Settings{}, content, time.Now())})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(api.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: w.id.Meta(w.namespace, routes.HeadName(w.id.Name())), Data: map[string]string{routes.DataKey: string(inline)},
		})).To(Succeed())

		lost := errors.New("no answer")
		w.onHead = func(write func() error) error { return errors.Join(write(), lost) }
		g.Expect(w.write(t.Context(), content)).To(MatchError(lost))
		w.onHead = func(func() error) error { return lost }
		g.Expect(w.write(t.Context(), content[1:])).To(MatchError(lost))

		g.Expect(w.Cached(t.Context(), w.id)).To(HaveField("Routes", HaveLen(len(content))))
	})

	t.Run("keeps its layout across a restart", func(t *testing.T) {
		g, w, content := NewWithT(t), newTableWriter(api, "holes"), manyRoutes()
		g.Expect(w.write(t.Context(), content)).To(Succeed())
		g.Expect(w.write(t.Context(), content[100:])).To(Succeed())

		w = newTableWriter(api, "holes")
		g.Expect(w.write(t.Context(), content[100:])).To(Succeed())
		g.Expect(w.writes).To(BeZero())
		g.Expect(w.write(t.Context(), content[101:])).To(Succeed())
		g.Expect(w.writes).To(Equal(2), "one shard and the head")
	})
}
