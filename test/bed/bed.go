// Package bed drives the local cluster that `make dev-up` starts, for the e2e, bench and conformance suites.
// A test runs as root in the machine's own network namespace, and reaches into the others socket by socket.
package bed

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailspan/tailspan/internal/model/kinds"
)

// Namespace is where the manager and the proxies run.
const Namespace = "tailspan-system"

// Bed is the running cluster with its default tailnet.
type Bed struct {
	// Root is the checkout.
	Root string
	// Config and Client act as cluster admin, with no rate limit.
	Config *rest.Config
	Client client.WithWatch
	// Node is the cluster's network, where ClusterIPs and cluster DNS names answer.
	Node *Host
	// Tailnet is the default tailnet, and Peer its stock client.
	Tailnet *Tailnet
	Peer    *Host
}

// Connect finds the bed of the checkout that holds the working directory.
func Connect() (*Bed, error) {
	root, err := findRoot()
	if err != nil {
		return nil, err
	}
	b := &Bed{Root: root}
	b.Node = b.daemonHost("node", clusterDNS, "svc.cluster.local", b.dev("node"))
	if b.Config, err = clientcmd.BuildConfigFromFlags("", b.state("kubeconfig")); err != nil {
		return nil, fmt.Errorf("the local cluster is not running; start it with `make dev-up`, as root: %w", err)
	}
	b.Config.Dial = b.Node.DialContext
	b.Config.Proxy = noProxy
	b.Config.QPS = -1

	log.SetLogger(logr.Discard())
	if b.Client, err = client.NewWithWatch(b.Config, client.Options{Scheme: kinds.Scheme(), FieldOwner: "bed"}); err != nil {
		return nil, err
	}
	if b.Tailnet, err = b.loadTailnet("default"); err != nil {
		return nil, err
	}
	b.Peer = b.Tailnet.Peer
	return b, nil
}

// Kubectl runs kubectl as cluster admin and returns its standard output.
func (b *Bed) Kubectl(ctx context.Context, args ...string) (string, error) {
	return output(command(ctx, b.dev("kubectl"), args))
}

// Apply applies YAML documents as a user would. Its error holds what the API server said.
func (b *Bed) Apply(ctx context.Context, manifest string) error {
	return b.kubectlWith(ctx, manifest, "apply")
}

// Delete deletes the objects in YAML documents and waits until they are gone.
func (b *Bed) Delete(ctx context.Context, manifest string) error {
	return b.kubectlWith(ctx, manifest, "delete", "--ignore-not-found", "--timeout=2m")
}

func (b *Bed) kubectlWith(ctx context.Context, manifest string, args ...string) error {
	cmd := command(ctx, b.dev("kubectl", "--filename=-"), args)
	cmd.Stdin = strings.NewReader(manifest)
	_, err := output(cmd)
	return err
}

func (b *Bed) state(path ...string) string {
	return filepath.Join(b.Root, cmp.Or(os.Getenv("DEV_STATE"), ".dev"), filepath.Join(path...))
}

func (b *Bed) dev(args ...string) []string {
	return append([]string{filepath.Join(b.Root, "hack", "dev")}, args...)
}

func findRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "dev")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside a Tailspan checkout")
}

func command(ctx context.Context, prefix, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, prefix[0], prefix[1:]...)
	cmd.Args = append(cmd.Args, args...)
	return cmd
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args[1:], " "), err, strings.TrimSpace(stderr.String()))
	}
	return string(out), err
}
