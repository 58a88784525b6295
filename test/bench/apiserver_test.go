//go:build bench

package bench

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailspan/tailspan/test/bed"
	"github.com/tailspan/tailspan/test/pki"
)

const (
	listObjects     = 5000
	listObjectBytes = 10_000
	listRounds      = 15
	officialAPIName = "bench-api-official"
)

// apiLoad is the peer's connections to one API server proxy.
type apiLoad struct {
	httpLoad
	client *http.Client
	server string
	lists  []time.Duration
	usage  func() (bed.Usage, error)
	// These are the proxy's CPU time, which depends little on what else the host does.
	smallCPU, listCPU time.Duration
}

// TestAPIServer compares proxies that are all up at once, and impersonate the peer's user.
func TestAPIServer(t *testing.T) {
	r := begin(t, tailspan)
	authority := pki.NewCA()
	apply(t, fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: peer, namespace: %s},
 roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: dev@example.com}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: small, namespace: %[1]s}, data: {key: value}}`, r.namespace))
	large := make([]*corev1.ConfigMap, listObjects)
	for i := range large {
		large[i] = &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: fmt.Sprint("large-", i)},
			Data:       map[string]string{"key": strings.Repeat("x", listObjectBytes)},
		}
	}
	createAll(t, large...)

	path := "/api/v1/namespaces/" + r.namespace + "/configmaps"
	loads := []*apiLoad{serveAPI(t, authority, "all", path), serveAPI(t, authority, "none", path)}
	if slices.Contains(operators, official) {
		loads = append(loads, serveOfficialAPI(t, authority, path))
	}
	small := make([]*httpLoad, len(loads))
	for i, load := range loads {
		small[i] = &load.httpLoad
	}
	r.awaitQuiet()
	t.Log("Measuring")
	for _, load := range loads {
		load.smallCPU = -load.cpu(t)
	}
	takeTurns(t, small...)
	for _, load := range loads {
		load.smallCPU += load.cpu(t)
	}
	for round := range listRounds + 1 {
		for i := range loads {
			loads[(round+i)%len(loads)].list(t, path)
		}
	}
	r.Expect(cluster.Kubectl(t.Context(), "-n", bed.Namespace, "logs", "--tail=20", "-l", "tailspan.dev/parent-name=bench-api-all")).
		To(ContainSubstring(`"verb":"list"`))

	logged, silent := loads[0], loads[1]
	logged.reportAs(r)
	r.report("API server proxy, small GETs with the log off",
		figure{text: fmt.Sprintf("%s (with it on: %.2f of this)", &silent.httpLoad, logged.rate()/silent.rate())})
	for _, theirs := range loads[2:] {
		theirs.reportAs(&run{T: t, operator: official})
	}
}

func (l *apiLoad) reportAs(r *run) {
	// The first list only warms up.
	lists := slices.Sorted(slices.Values(l.lists[1:]))
	middle := lists[len(lists)/2].Seconds()
	r.report("API server proxy, small GETs", figure{text: l.String(), value: l.rate()})
	r.report("API server proxy, a 50 MB list",
		figure{text: fmt.Sprintf("%.3g s (%.3g to %.3g)", middle, lists[0].Seconds(), lists[len(lists)-1].Seconds()), value: middle})
	calls := 0
	for _, caller := range l.callers {
		calls += caller.calls - 1
	}
	each, eachList := l.smallCPU.Seconds()*1e6/float64(calls), l.listCPU.Seconds()/float64(len(l.lists))
	r.report("API server proxy, its CPU time for a small GET", figure{text: fmt.Sprintf("%.0f µs", each), value: each})
	r.report("API server proxy, its CPU time for the list", figure{text: fmt.Sprintf("%.3g s", eachList), value: eachList})
}

func (l *apiLoad) cpu(t *testing.T) time.Duration {
	usage, err := l.usage()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return usage.CPU
}

func apply(t *testing.T, documents string) {
	g := NewWithT(t)
	g.Expect(cluster.Apply(t.Context(), documents)).To(Succeed())
	t.Cleanup(func() { g.Expect(cluster.Delete(context.Background(), documents)).To(Succeed()) })
}

// serveAPI starts Tailspan's proxy with a level of the access log.
func serveAPI(t *testing.T, authority *pki.Pair, level, path string) *apiLoad {
	name := "bench-api-" + level
	certificate := authority.Issue(cluster.Tailnet.FQDN(name)).Secret(bed.Namespace, name)
	createAll(t, certificate)
	t.Cleanup(func() { remove(t, certificate) })
	install(t, manifest{ready: "Ready", yaml: fmt.Sprintf("{apiVersion: config.tailspan.dev/v1alpha1, kind: ProxyClass, "+
		"metadata: {name: %s}, spec: {accessLog: %s}}", name, level)})
	install(t, manifest{ready: "Ready", yaml: fmt.Sprintf("{apiVersion: apiserver.tailspan.dev/v1alpha1, kind: APIServerProxy, "+
		"metadata: {name: %s}, spec: {proxyClass: %[1]s, tls: {secretName: %[1]s}}}", name)})
	load := connectAPI(t, authority, name, path)
	pods, err := cluster.Pods(t.Context(), map[string]string{"tailspan.dev/parent-name": name})
	NewWithT(t).Expect(pods, err).To(HaveLen(1))
	load.usage = func() (bed.Usage, error) { return cluster.PodUsage(&pods[0]) }
	return load
}

// serveOfficialAPI starts the official operator with its in-process proxy.
func serveOfficialAPI(t *testing.T, authority *pki.Pair, path string) *apiLoad {
	// It cannot finish an order with Pebble, so its certificate is put where it would keep one.
	g, home, name := NewWithT(t), t.TempDir(), cluster.Tailnet.FQDN(officialAPIName)
	dir, pair := filepath.Join(home, ".config", "tsnet-k8s-operator", "certs"), authority.Issue(name)
	g.Expect(os.MkdirAll(dir, 0o700)).To(Succeed())
	for file, content := range map[string][]byte{name + ".crt": pair.CertPEM, name + ".key": pair.KeyPEM, "roots": authority.CertPEM} {
		g.Expect(os.WriteFile(filepath.Join(dir, file), content, 0o600)).To(Succeed())
	}
	apply(t, `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: bench-official},
 rules: [{apiGroups: [""], resources: [users, groups], verbs: [impersonate]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bench-official},
 roleRef: {kind: ClusterRole, name: bench-official},
 subjects: [{kind: ServiceAccount, name: operator, namespace: `+official.namespace+`}]}`)
	running := runOfficial(t, "APISERVER_PROXY=true", "OPERATOR_HOSTNAME="+officialAPIName,
		"HOME="+home, "SSL_CERT_FILE="+filepath.Join(dir, "roots"), "TS_DEBUG_ACME_DIRECTORY_URL=https://127.0.0.1:0")
	load := connectAPI(t, authority, officialAPIName, path)
	load.usage = running.Usage
	return load
}

func connectAPI(t *testing.T, authority *pki.Pair, name, path string) *apiLoad {
	// A list is measured as the API server sends it to a client that does not ask for compression.
	newClient := func() *http.Client {
		transport := &http.Transport{
			DialContext: cluster.Peer.DialContext, TLSClientConfig: &tls.Config{RootCAs: authority.Pool()}, DisableCompression: true,
		}
		t.Cleanup(transport.CloseIdleConnections)
		return &http.Client{Transport: transport, Timeout: time.Minute}
	}
	load := &apiLoad{client: newClient(), server: "https://" + cluster.Tailnet.FQDN(name)}
	for range httpConnections {
		caller := &httpCaller{client: newClient(), url: load.server + path + "/small"}
		eventually(t, func() error { return caller.call(t.Context()) })
		load.callers = append(load.callers, caller)
	}
	// This fails unless the path is direct.
	_, err := cluster.Peer.Run(t.Context(), "tailscale", "ping", name)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return load
}

func (l *apiLoad) list(t *testing.T, path string) {
	g, before, start := NewWithT(t), l.cpu(t), time.Now()
	response, err := l.client.Get(l.server + path + "?resourceVersion=0")
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { _ = response.Body.Close() }()
	g.Expect(io.Copy(io.Discard, response.Body)).To(BeNumerically(">", listObjects*listObjectBytes))
	l.lists = append(l.lists, time.Since(start))
	l.listCPU += l.cpu(t) - before
}
