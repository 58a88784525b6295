package fleet

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/names"
)

// InstallationConfigMap holds the installation's ID.
const InstallationConfigMap = "tailspan-installation"

const installationKey = "id"

// InstallationID returns the ID that marks this installation's keys and Tailscale Services. It is stored, so that
// it survives a restore into a new cluster, and derived from the cluster, so that it survives a reinstall.
func InstallationID(ctx context.Context, c client.Client, namespace string) (string, error) {
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: InstallationConfigMap}}
	err := c.Get(ctx, client.ObjectKeyFromObject(cm), cm)
	if client.IgnoreNotFound(err) != nil {
		return "", err
	}
	if err == nil {
		if cm.Data[installationKey] == "" {
			return "", fmt.Errorf("ConfigMap %s/%s has no %q; restore it, or delete the ConfigMap", namespace, cm.Name, installationKey)
		}
		return cm.Data[installationKey], nil
	}
	var system corev1.Namespace
	if err := c.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return "", err
	}
	id := names.Hash(string(system.UID), namespace)
	cm.Data = map[string]string{installationKey: id}
	return id, client.IgnoreAlreadyExists(c.Create(ctx, cm))
}
