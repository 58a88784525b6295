//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/tailspan/tailspan/test/bed"
)

// TestAccess compares two pools of one replica and one Ingress. One has an AccessPolicy and logs every request.
func TestAccess(t *testing.T) {
	r := begin(t, tailspan)
	_, err := cluster.DeployEcho(t.Context(), r.namespace, "web")
	r.Expect(err).NotTo(HaveOccurred())
	install(t, manifest{ready: "Ready", yaml: "{apiVersion: config.tailspan.dev/v1alpha1, kind: ProxyClass, " +
		"metadata: {name: bench-logged}, spec: {accessLog: all}}"})
	open := serveIngresses(t, r.namespace, 3, "no policy and no log", 1, 1)
	guarded := serveIngresses(t, r.namespace, 4, "an AccessPolicy and the full log", 1, 1, "proxyClass: bench-logged")

	policy := &unstructured.Unstructured{}
	r.Expect(yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: ingress.tailspan.dev/v1alpha1, kind: AccessPolicy,
  metadata: {namespace: %s, name: staff}, spec: {targetRefs: [{group: networking.k8s.io, kind: Ingress, name: bench-http-4-0}],
  paths: [/api], allow: [{tags: ["tag:ci"]}]}}`, r.namespace), policy)).To(Succeed())
	createAll(t, policy)
	call := func() error { return guarded.callers[0].call(t.Context()) }
	r.Eventually(call, time.Minute).Should(MatchError(ContainSubstring("403")))
	_, err = cluster.Kubectl(t.Context(), "-n", r.namespace, "patch", "accesspolicy/staff", "--type=json",
		`--patch=[{"op": "add", "path": "/spec/allow/-", "value": {"users": ["*@example.com"]}}]`)
	r.Expect(err).NotTo(HaveOccurred())
	eventually(t, call)
	r.awaitQuiet()

	takeTurns(t, open, guarded)
	r.Expect(cluster.Kubectl(t.Context(), "-n", bed.Namespace, "logs", "--tail=20", "-l", "tailspan.dev/parent-name=bench-http-4")).
		To(ContainSubstring(`"decision":"allowed"`))
	r.report("HTTP, "+open.name, figure{text: open.String()})
	r.report("HTTP, "+guarded.name, figure{text: fmt.Sprintf("%s (%.2f of the rate without)", guarded, guarded.rate()/open.rate())})
}
