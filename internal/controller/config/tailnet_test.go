package config_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	connectorv1alpha1 "github.com/tailspan/tailspan/api/connector/v1alpha1"
	"github.com/tailspan/tailspan/test/env"
	"github.com/tailspan/tailspan/test/offline"
)

var _ = Describe("A Tailnet", func() {
	var (
		t      *configv1alpha1.Tailnet
		secret *corev1.Secret
	)
	BeforeEach(func() {
		e.Tailnet.AddClient(offline.Client{ID: "own", Secret: "tskey-client-first"})
		secret = &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace, Name: "own"},
			Data:       map[string][]byte{"client_id": []byte("own\n"), "client_secret": []byte("tskey-client-first\r\n")},
		}
		t = &configv1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Spec: configv1alpha1.TailnetSpec{
			LoginURL: configv1alpha1.ControlURL(e.Tailnet.URL()), Credentials: configv1alpha1.Credentials{SecretName: "own"},
		}}
	})

	It("is Ready only once its credentials have worked, and follows its Secret", func() {
		e.Create(t)
		e.ExpectNotReady(t, "CredentialsMissing", "tailspan-system/own", "does not exist")
		e.ExpectWarning(t, "CredentialsMissing")
		good := secret.Data["client_secret"]
		delete(secret.Data, "client_secret")
		e.Create(secret)
		e.ExpectNotReady(t, "CredentialsMissing", "client_secret")
		e.Update(secret, func() { secret.Data["client_secret"] = []byte("tskey-client-wrong") })
		e.ExpectNotReady(t, "CredentialsRefused")
		e.Update(secret, func() { secret.Data["client_secret"] = good })
		e.ExpectReady(t)
		Expect(t.Status.ObservedGeneration).To(Equal(t.Generation))
		e.ExpectSilence()

		By("noticing that the client was rotated, and taking the new secret with no restart")
		e.Tailnet.AddClient(offline.Client{ID: "own", Secret: "tskey-client-second"})
		e.ExpectNotReady(t, "CredentialsRefused")
		e.Update(secret, func() { secret.Data["client_secret"] = []byte("tskey-client-second") })
		e.ExpectReady(t)
	})

	DescribeTable("names a scope that it cannot do without", func(has, lacks string) {
		e.Tailnet.AddClient(offline.Client{ID: "own", Secret: "tskey-client-first", Scopes: []string{has}})
		e.Create(secret, t)
		e.ExpectNotReady(t, "MissingScope", "the "+lacks+" scope")
	}, Entry(nil, "auth_keys", "devices:core"), Entry(nil, "devices:core", "auth_keys"))

	It("reports an API that is down, and a URL that is not a control server's", func() {
		e.Create(secret, t)
		e.ExpectReady(t)
		e.Tailnet.Inject(offline.Fault{Status: http.StatusServiceUnavailable})
		DeferCleanup(e.Tailnet.ClearFaults)
		e.ExpectNotReady(t, "TailnetUnavailable", "503")
		e.Tailnet.ClearFaults()
		e.ExpectReady(t)
		e.Update(t, func() { t.Spec.LoginURL += "/elsewhere" })
		e.ExpectNotReady(t, "TailnetUnavailable", "check the Tailnet's loginURL")
	})

	It("is waited for by its users, takes the official operator's loginUrl, and gives them its default tags", func() {
		c := &connectorv1alpha1.Connector{ObjectMeta: metav1.ObjectMeta{Name: "user"}}
		c.Spec.ExitNode, c.Spec.Tailnet = true, "own"
		e.Create(secret, c)
		e.ExpectNotReady(c, "TailnetUnavailable", `Tailnet "own" does not exist`)
		t.Spec.LoginURL, t.Spec.LoginURLAlias, t.Spec.DefaultTags = "", t.Spec.LoginURL, []common.Tag{"tag:k8s-own"}
		e.Create(t)
		DeferCleanup(e.Delete, c)
		e.ExpectReady(c)
		Expect(e.Devices("user")).To(HaveExactElements(HaveField("Tags", ConsistOf("tag:k8s-own"))))
		e.Update(t, func() { t.Spec.DefaultTags = nil })
		Eventually(e.Devices).WithArguments("user").Should(HaveExactElements(HaveField("Tags", ConsistOf("tag:k8s"))))
	})

	It("is rejected with the field and the fix", func() {
		t.Spec.LoginURL, t.Spec.DefaultTags = "headscale.example.com", []common.Tag{"k8s"}
		e.ExpectRejected(t, "spec.loginURL", "http or https URL", "spec.defaultTags[0]", "write tag:<name>")
		t.Spec.LoginURL, t.Spec.DefaultTags, t.Spec.Credentials.SecretName = "http://127.0.0.1:port", nil, "Not A Name"
		e.ExpectRejected(t, "spec.loginURL", "spec.credentials.secretName")
	})
})
