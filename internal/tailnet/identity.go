package tailnet

import (
	"context"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=serviceaccounts/token,resourceNames=controller-manager,verbs=create

// identitySeconds is the shortest life that the API server gives a token.
const identitySeconds = int64(600)

// Identity is the manager's ServiceAccount, which a tailnet can trust in place of a client secret.
type Identity struct {
	Client         client.Client
	ServiceAccount client.ObjectKey
}

// token returns a signed statement of the identity that is good for one audience.
func (id *Identity) token(ctx context.Context, audience string) (string, error) {
	if id == nil || id.ServiceAccount.Name == "" {
		return "", &Error{Kind: Unavailable, Message: "the manager does not know its ServiceAccount; start it with --service-account"}
	}
	// A request with no audience is given the API server's. A token for one of those would hand the manager's
	// rights to the control server.
	own, err := id.request(ctx)
	if err != nil {
		return "", err
	}
	if slices.Contains(own.Spec.Audiences, audience) {
		return "", &Error{Kind: Unauthorized, Message: "the audience is the Kubernetes API server's, not the tailnet's"}
	}
	granted, err := id.request(ctx, audience)
	if err != nil {
		return "", err
	}
	return granted.Status.Token, nil
}

func (id *Identity) request(ctx context.Context, audiences ...string) (*authenticationv1.TokenRequest, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: id.ServiceAccount.Namespace, Name: id.ServiceAccount.Name}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: audiences, ExpirationSeconds: new(identitySeconds),
	}}
	if err := id.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return nil, &Error{Kind: Unavailable, Message: fmt.Sprintf("no token for ServiceAccount %s: %v", id.ServiceAccount, err)}
	}
	return request, nil
}
