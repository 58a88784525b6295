// Package install_test checks what is shipped beside the programs: overlays, chart, samples, alerts and dashboard.
package install_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/test/bed"
	"github.com/tailspan/tailspan/test/env"
)

var e *env.Env

func TestInstall(t *testing.T) { env.Run(t, "Install") }

var _ = BeforeSuite(func() {
	e = env.Start(func(e *env.Env) { Expect(e.Options.Egress.Ports.UnmarshalText([]byte("10000-10049"))).To(Succeed()) })
	e.InstallGatewayCRDs("gatewayclasses", "gateways", "listenersets", "httproutes", "grpcroutes", "tlsroutes", "tcproutes", "udproutes",
		"referencegrants", "backendtlspolicies")
})

func inRepo(path ...string) string { return filepath.Join(env.Root(), filepath.Join(path...)) }

func read(path string) string {
	GinkgoHelper()
	text, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// write returns the path of a new file, in a directory of its own.
func write(name, text string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), name)
	Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	return path
}

// tool returns a program that `make test` installs. CI must have it.
func tool(name string) string {
	GinkgoHelper()
	path, err := exec.LookPath(inRepo("bin", name))
	if err != nil && os.Getenv("CI") == "" {
		Skip(fmt.Sprintf("%s is missing; run `make %[1]s`", name))
	}
	Expect(err).NotTo(HaveOccurred())
	return path
}

func run(program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), err
}

// manifest holds objects by "Kind name", or "Kind namespace/name".
type manifest map[string]*unstructured.Unstructured

func parse(text string, err error) manifest {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	objects := manifest{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		obj := &unstructured.Unstructured{}
		err := decoder.Decode(&obj.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		Expect(err).NotTo(HaveOccurred())
		if obj.Object != nil {
			key := obj.GetKind() + " " + strings.TrimPrefix(obj.GetNamespace()+"/"+obj.GetName(), "/")
			Expect(objects[key]).To(BeNil(), "%s is there twice", key)
			objects[key] = obj
		}
	}
}

// expectAccepted has the API server and its webhooks check each object, without storing it.
func (m manifest) expectAccepted(ctx context.Context) {
	GinkgoHelper()
	Expect(m).NotTo(BeEmpty())
	for key, obj := range m {
		// The suite's API server was given the CRDs at its start.
		if obj.GetKind() == "CustomResourceDefinition" {
			continue
		}
		obj = obj.DeepCopy()
		Eventually(func() error {
			namespaced, err := e.Client.IsObjectNamespaced(obj)
			if err != nil {
				return err
			}
			if namespaced && obj.GetNamespace() == "" {
				obj.SetNamespace(metav1.NamespaceDefault)
			}
			if namespaced {
				namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: obj.GetNamespace()}}
				Expect(client.IgnoreAlreadyExists(e.Client.Create(ctx, namespace))).To(Succeed())
			}
			// A name is found to be taken only after admission.
			return client.IgnoreAlreadyExists(e.Client.Create(ctx, obj, client.DryRunAll, client.FieldValidation("Strict")))
		}).WithTimeout(20*time.Second).Should(Succeed(), key)
	}
}

// addStandInCRDs gives the cluster the kinds of cert-manager and the Prometheus Operator until the spec ends.
func addStandInCRDs() {
	GinkgoHelper()
	for _, crd := range parse(bed.StandInCRDs(), nil) {
		e.Create(crd)
	}
}
