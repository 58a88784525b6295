//go:build conformance

// Package conformance runs the Gateway API project's own suite against the local cluster. It expects to run on the
// peer, as the script beside it arranges.
package conformance

import (
	"context"
	"flag"
	"io/fs"
	"net"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"
	gwv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
	"sigs.k8s.io/gateway-api/conformance"
	reportv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/utils/config"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/yaml"

	"github.com/tailspan/tailspan/test/bed"
)

var dedicated = flag.Bool("dedicated", false, "give each Gateway a device of its own, through the GatewayClass tailspan")

// The suite creates about a hundred Gateways. On a pool, none of them waits for a Pod to start.
const pooledClass = `
apiVersion: ingress.tailspan.dev/v1alpha1
kind: IngressPool
metadata: {name: conformance}
spec:
  replicas: 1
  zone: {domain: conformance.internal, cidrs: [10.77.0.0/22]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: conformance}
spec:
  controllerName: tailspan.dev/gateway
  parametersRef: {group: ingress.tailspan.dev, kind: IngressPool, name: conformance}
`

func TestConformance(t *testing.T) {
	g := NewWithT(t)
	cluster, err := bed.Connect()
	g.Expect(err).NotTo(HaveOccurred())
	expectNoShortcut(t, cluster)
	// The suite deletes its namespaces without waiting, and could not start again while they last.
	t.Cleanup(func() {
		g.Expect(cluster.Kubectl(context.Background(), "wait", "namespace", "--for=delete", "--timeout=3m",
			suite.InfrastructureNamespace, suite.AppBackendNamespace, suite.WebBackendNamespace)).Error().NotTo(HaveOccurred())
	})

	options := suite.ConformanceOptions{ManifestFS: []fs.FS{&conformance.Manifests}, RestConfig: cluster.Config}
	options.ConfigurableOptions = suite.ConfigurableOptions{
		GatewayClassName:     "tailspan",
		CleanupBaseResources: true,
		CleanupTestResources: true,
		TimeoutConfig:        config.DefaultTimeoutConfig(),
		ConformanceProfiles: []suite.ConformanceProfileName{
			suite.GatewayHTTPConformanceProfileName, suite.GatewayGRPCConformanceProfileName, suite.GatewayTLSConformanceProfileName,
			suite.GatewayTCPConformanceProfileName, suite.GatewayUDPConformanceProfileName,
		},
		Implementation: reportv1.Implementation{
			Organization: "tailspan", Project: "tailspan", Version: "v0.1.0",
			URL: "https://github.com/tailspan/tailspan", Contact: []string{"https://github.com/tailspan/tailspan/issues"},
		},
	}
	if !*dedicated {
		options.GatewayClassName = "conformance"
		g.Expect(cluster.Apply(t.Context(), pooledClass)).To(Succeed())
		t.Cleanup(func() { g.Expect(cluster.Delete(context.Background(), pooledClass)).To(Succeed()) })
		// The suite reads the features to test from the class's status.
		g.Expect(cluster.Kubectl(t.Context(), "wait", "gatewayclass/conformance", "--for=condition=Accepted")).NotTo(BeEmpty())
		// A run of some tests only must not replace the report.
		if flag.Lookup("test.run").Value.String() == "" {
			options.ReportOutputPath = "report.yaml"
			t.Cleanup(func() { expectComplete(t, options) })
		}
	}

	g.Expect(gwv1.Install(scheme.Scheme)).To(Succeed())
	g.Expect(gwv1beta1.Install(scheme.Scheme)).To(Succeed())
	g.Expect(apiextensionsv1.AddToScheme(scheme.Scheme)).To(Succeed())
	options.Client, err = client.New(cluster.Config, options.ClientOptions)
	g.Expect(err).NotTo(HaveOccurred())
	options.Clientset = kubernetes.NewForConfigOrDie(cluster.Config)
	conformance.RunConformanceWithOptions(t, options)
}

// expectComplete reads the report, since a test that is skipped, or is of a feature that the class does not claim,
// fails nothing.
func expectComplete(t *testing.T, options suite.ConformanceOptions) {
	const minExtendedHTTP = 40
	g := NewWithT(t)
	text, err := os.ReadFile(options.ReportOutputPath)
	g.Expect(err).NotTo(HaveOccurred())
	var report reportv1.ConformanceReport
	g.Expect(yaml.Unmarshal(text, &report)).To(Succeed())
	g.Expect(report.ProfileReports).To(HaveLen(len(options.ConformanceProfiles)))
	for _, profile := range report.ProfileReports {
		g.Expect(profile.Core.Result).To(Equal(reportv1.Success), "%s: %s", profile.Name, profile.Summary)
		if profile.Name == string(suite.GatewayHTTPConformanceProfileName) {
			g.Expect(profile.Extended).To(HaveField("Status.Statistics.Passed", BeNumerically(">=", minExtendedHTTP)))
		}
	}
}

// expectNoShortcut shows that this process's own sockets are the peer's, and do not reach the cluster's network.
func expectNoShortcut(t *testing.T, cluster *bed.Bed) {
	g := NewWithT(t)
	g.Expect(net.InterfaceAddrs()).To(ContainElement(WithTransform(net.Addr.String, HavePrefix(bed.PeerLinkIP+"/"))),
		"run the suite with `make conformance`")
	const apiServer = "10.96.0.1:443"
	conn, err := cluster.Node.DialContext(t.Context(), "tcp", apiServer)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(conn.Close()).To(Succeed())
	g.Expect(net.DialTimeout("tcp", apiServer, 3*time.Second)).Error().To(HaveOccurred())
}
