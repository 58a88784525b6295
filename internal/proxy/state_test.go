package proxy

import (
	"context"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/tailspan/tailspan/internal/proxy/kept"
)

func TestAReportChangesOnlyItsOwnKeys(t *testing.T) {
	g := NewWithT(t)
	server := &envtest.Environment{BinaryAssetsDirectory: "../../bin/envtest", ControlPlaneStartTimeout: 2 * time.Minute}
	cluster, err := server.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(server.Stop()).To(Succeed()) })
	kube, err := NewKube(cluster)
	g.Expect(err).NotTo(HaveOccurred())
	api := kube.Secrets(metav1.NamespaceDefault)
	// With no watch, a proxy knows only the version that it starts from.
	unwatched, cancel := context.WithCancel(t.Context())
	cancel()

	for name, known := range map[string]func(older, newest *corev1.Secret, copies *kept.Store) *corev1.Secret{
		"newest": func(_, newest *corev1.Secret, _ *kept.Store) *corev1.Secret { return newest },
		"older":  func(older, _ *corev1.Secret, _ *kept.Store) *corev1.Secret { return older },
		"copy": func(_, newest *corev1.Secret, copies *kept.Store) *corev1.Secret {
			copies.SaveSecret(newest)
			return copies.Secret(newest.Name)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, ctx, copies := NewWithT(t), t.Context(), kept.NewStore(t.TempDir(), logr.Discard())
			older, err := api.Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": "a"}},
				StringData: map[string]string{"changed": "1", "removed": "1"},
			}, metav1.CreateOptions{})
			g.Expect(err).NotTo(HaveOccurred())
			newest, err := api.Patch(ctx, name, types.MergePatchType, []byte(`{"stringData":{"theirs":"1"}}`),
				metav1.PatchOptions{FieldManager: "another"})
			g.Expect(err).NotTo(HaveOccurred())

			config := Config{Kube: kube, Namespace: metav1.NamespaceDefault, StateSecret: name}
			state := openState(unwatched, config, api, copies, known(older, newest, copies), func() {})
			g.Expect(state.write(ctx, map[string][]byte{"changed": []byte("2"), "removed": nil, "empty": {}})).To(Succeed())

			stored, err := api.Get(ctx, name, metav1.GetOptions{})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(stored.Data).To(Equal(map[string][]byte{"changed": []byte("2"), "theirs": []byte("1"), "empty": {}}))
			g.Expect(stored.Labels).To(Equal(older.Labels))
			g.Expect(stored.ManagedFields).To(ContainElement(HaveField("Manager", "another")))
		})
	}
}
