package env

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega/gbytes"
	"github.com/prometheus/client_golang/prometheus"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/proxy"
	"github.com/tailspan/tailspan/internal/proxy/certs"
	"github.com/tailspan/tailspan/internal/proxy/recording"
	"github.com/tailspan/tailspan/internal/routes"
)

// proxyGracePeriod is shorter than a real Pod's, to keep the suites quick.
const proxyGracePeriod = 6 * time.Second

var registries sync.Map // Pod name → *prometheus.Registry

// ProxyMetrics returns the metrics of the proxy in a Pod, or nil if none is running.
func ProxyMetrics(pod string) *prometheus.Registry {
	found, _ := registries.Load(pod)
	registry, _ := found.(*prometheus.Registry)
	return registry
}

var outputs sync.Map // Pod name → *gbytes.Buffer

// ProxyOutput returns the standard output of the proxy in a Pod, or nil if none is running.
func ProxyOutput(pod string) []byte {
	if found, running := outputs.Load(pod); running {
		return found.(*gbytes.Buffer).Contents()
	}
	return nil
}

type proxyProcess struct {
	node    *Node
	pod     *corev1.Pod
	ips     []netip.Addr
	current atomic.Pointer[proxy.Proxy]
}

func (p *proxyProcess) ready() bool {
	current := p.current.Load()
	return current != nil && current.Ready()
}

func (p *proxyProcess) run(ctx context.Context) {
	log := logf.Log.WithName("proxy").WithValues("pod", p.pod.Name)
	if err := p.serve(ctx); err != nil {
		log.Info("The proxy has exited", "error", err.Error())
	}
}

func (p *proxyProcess) serve(ctx context.Context) error {
	config := p.node.env.AsServiceAccount(p.pod.Spec.ServiceAccountName)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return laggingTransport{next, p} })
	kube, err := proxy.NewKube(config)
	if err != nil {
		return err
	}
	cluster, err := p.cluster(ctx)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tailspan-proxy")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	registry := prometheus.NewRegistry()
	registries.Store(p.pod.Name, registry)
	defer registries.CompareAndDelete(p.pod.Name, registry)
	output := gbytes.NewBuffer()
	outputs.Store(p.pod.Name, output)
	defer outputs.CompareAndDelete(p.pod.Name, output)
	current := proxy.New(proxy.Config{
		Kube: kube, Namespace: Namespace, Fleet: envOf(p.pod, routes.EnvFleet),
		ConfigSecret: envOf(p.pod, routes.EnvConfigSecret), StateSecret: envOf(p.pod, routes.EnvStateSecret),
		PodUID: string(p.pod.UID), PodIPs: p.ips, Dir: dir, GracePeriod: proxyGracePeriod,
		ListenHost: Loopback(p.ips[0]).String(), DialCluster: p.node.dial, EveryPort: everyPortOf(p.pod),
		// The default is a port that refuses, so that no suite can call Let's Encrypt.
		ACME: certs.Authority{Directory: cmp.Or(envOf(p.pod, routes.EnvACMEDirectory), "https://127.0.0.1:0"),
			CA: envOf(p.pod, routes.EnvACMEServerCA)},
		AccessLog: routes.AccessLog(envOf(p.pod, routes.EnvAccessLog)), AccessOutput: output,
		Cluster: cluster, Recordings: recording.Places{
			Dir: dir, S3SecretDir: dir, Listen: netip.AddrPortFrom(Loopback(p.ips[0]), routes.SessionsPort).String(),
		},
		Metrics: registry, Log: logf.Log.WithName("proxy").WithValues("pod", p.pod.Name),
	})
	p.current.Store(current)
	defer p.current.Store(nil)
	return current.Run(ctx)
}

// cluster returns the API server with the token that the Pod would have mounted, if it serves the Kubernetes API.
func (p *proxyProcess) cluster(ctx context.Context) (*rest.Config, error) {
	config, token := rest.AnonymousClientConfig(p.node.env.Config), &authenticationv1.TokenRequest{}
	if fleetid.Labelled(p.pod).Role != fleetid.RoleAPIServer {
		return config, nil
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: p.pod.Spec.ServiceAccountName}}
	err := p.node.env.Client.SubResource("token").Create(ctx, account, token)
	config.BearerToken = token.Status.Token
	return config, err
}

// AsServiceAccount returns the config of one of the manager namespace's ServiceAccounts.
func (e *Env) AsServiceAccount(name string) *rest.Config {
	config := rest.CopyConfig(e.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + Namespace + ":" + name
	return config
}

// Route makes the proxies' connections to a "host:port" in the cluster go to a loopback server until the spec
// ends. envtest has no cluster network, so all others are refused.
func (n *Node) Route(cluster, loopback string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.backends[cluster] = loopback
	DeferCleanup(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.backends, cluster)
	})
}

func (n *Node) dial(ctx context.Context, network, address string) (net.Conn, error) {
	n.mu.Lock()
	loopback, ok := n.backends[address]
	n.mu.Unlock()
	if !ok {
		return nil, fmt.Errorf("nothing in the cluster listens on %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, loopback)
}
