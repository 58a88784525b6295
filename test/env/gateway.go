package env

import (
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// InstallGatewayCRDs installs some of the Gateway API's standard CRDs, named by their plurals.
func (e *Env) InstallGatewayCRDs(crds ...string) {
	GinkgoHelper()
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
	Expect(err).NotTo(HaveOccurred())
	options := envtest.CRDInstallOptions{ErrorIfPathMissing: true, MaxTime: time.Minute}
	for _, crd := range crds {
		options.Paths = append(options.Paths,
			filepath.Join(strings.TrimSpace(string(module)), "config", "crd", "standard", gwv1.GroupName+"_"+crd+".yaml"))
	}
	Expect(envtest.InstallCRDs(e.Config, options)).NotTo(BeEmpty())
}
