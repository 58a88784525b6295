package bed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Remote is a git repository that holds a checkout's config directory, as kustomize would fetch it from a forge.
type Remote struct{ dir string }

// Publish commits root's config directory, edits included, to a new repository in dir.
func Publish(ctx context.Context, root, dir string) (Remote, error) {
	if err := os.CopyFS(filepath.Join(dir, "config"), os.DirFS(filepath.Join(root, "config"))); err != nil {
		return Remote{}, err
	}
	git := []string{"git", "-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}
	for _, args := range []string{"init --initial-branch=release", "add .", "commit --message=Release"} {
		cmd := command(ctx, git, strings.Fields(args))
		cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // No git settings of the user's apply.
		if _, err := output(cmd); err != nil {
			return Remote{}, err
		}
	}
	return Remote{dir}, nil
}

// URL names a directory under config.
func (r Remote) URL(path string) string {
	return fmt.Sprintf("file://%s//config/%s?ref=release", r.dir, path)
}

// StandInCRDs declares the kinds of cert-manager and the Prometheus Operator that Tailspan uses, with no schema.
func StandInCRDs() string {
	var crds strings.Builder
	for _, name := range []string{
		"Issuer.cert-manager.io", "Certificate.cert-manager.io", "ServiceMonitor.monitoring.coreos.com", "PrometheusRule.monitoring.coreos.com",
	} {
		kind, group, _ := strings.Cut(name, ".")
		fmt.Fprintf(&crds, `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]ss, kind: %[3]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, strings.ToLower(kind), group, kind)
	}
	return crds.String()
}
