package config_test

import (
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tailspan/tailspan/test/env"
)

var _ = DescribeTable("The samples are admitted", func(group string) {
	paths, err := filepath.Glob(filepath.Join(env.Root(), "config", "samples", group+"_*.yaml"))
	Expect(err).NotTo(HaveOccurred())
	Expect(paths).NotTo(BeEmpty())
	strict := client.FieldValidation(metav1.FieldValidationStrict)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		var obj unstructured.Unstructured
		Expect(yaml.Unmarshal(text, &obj)).To(Succeed(), path)
		obj.SetName("sample-" + obj.GetName())
		// A dry run keeps the manager from calling the control server that a sample names.
		Expect(e.Client.Create(context.Background(), &obj, client.DryRunAll, strict)).To(Succeed(), path)
	}
}, Entry(nil, "config"), Entry(nil, "connector"), Entry(nil, "peerrelay"))
