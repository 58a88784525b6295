package app

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,verbs=get;list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,resourceNames=validating-webhook-configuration,verbs=update

// Certificate is a webhook certificate that the manager issues and rotates itself. It is served from the cached
// Secret, because a mounted one would lag by up to a minute after each install and rotation.
type Certificate struct {
	Secret client.ObjectKey
	// Service and Configuration name the webhooks' Service and ValidatingWebhookConfiguration.
	Service, Configuration string
	// Dir is where the Secret is mounted. The rotator waits to see it there.
	Dir string

	cache, live client.Reader
	trusted     atomic.Bool
}

// Setup has the manager keep the certificate valid and trusted.
func (c *Certificate) Setup(mgr ctrl.Manager) error {
	c.cache, c.live = mgr.GetClient(), mgr.GetAPIReader()
	return errors.Join(
		rotator.AddRotator(mgr, &rotator.CertRotator{
			SecretKey: c.Secret, CertDir: c.Dir, CAName: "tailspan-webhook-ca", CAOrganization: "Tailspan",
			DNSName:  fmt.Sprintf("%s.%s.svc", c.Service, c.Secret.Namespace),
			Webhooks: []rotator.WebhookInfo{{Name: c.Configuration, Type: rotator.Validating}},
			IsReady:  make(chan struct{}),
		}),
		mgr.AddReadyzCheck("webhook-certificate", c.checkTrusted),
	)
}

// Serve is a TLS option for the webhook server.
func (c *Certificate) Serve(config *tls.Config) {
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		secret, err := c.secret(hello.Context())
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		return &pair, err
	}
}

func (c *Certificate) secret(ctx context.Context) (*corev1.Secret, error) {
	var secret corev1.Secret
	return &secret, c.cache.Get(ctx, c.Secret, &secret)
}

// checkTrusted passes from the first time that the API server is seen to trust the certificate.
func (c *Certificate) checkTrusted(req *http.Request) error {
	if c.trusted.Load() {
		return nil
	}
	secret, err := c.secret(req.Context())
	if err != nil {
		return err
	}
	var configuration admissionv1.ValidatingWebhookConfiguration
	if err := c.live.Get(req.Context(), client.ObjectKey{Name: c.Configuration}, &configuration); err != nil {
		return err
	}
	for _, hook := range configuration.Webhooks {
		if ca := secret.Data["ca.crt"]; len(ca) == 0 || !bytes.Contains(hook.ClientConfig.CABundle, ca) {
			return fmt.Errorf("webhook %s does not trust the certificate yet", hook.Name)
		}
	}
	c.trusted.Store(true)
	return nil
}
