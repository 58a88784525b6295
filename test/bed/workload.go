package bed

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/test/bed/echo"
)

// CreateNamespace makes a namespace whose name starts with prefix, at the restricted Pod Security level.
func (b *Bed) CreateNamespace(ctx context.Context, prefix string) (*corev1.Namespace, error) {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: prefix + "-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	if err := b.Client.Create(ctx, ns); err != nil {
		return nil, err
	}
	// No Pod is admitted before its ServiceAccount exists.
	return ns, poll(ctx, func(ctx context.Context) error {
		return b.Client.Get(ctx, client.ObjectKey{Namespace: ns.Name, Name: "default"}, new(corev1.ServiceAccount))
	})
}

// Echo is a running echo server. Its page is echo.Page of its name.
type Echo struct {
	Pod     *corev1.Pod
	Service *corev1.Service
	// Host is the Pod's network, for tests that need a client in the cluster.
	Host *Host
}

// URL is the page's address by ClusterIP.
func (e *Echo) URL() string { return "http://" + e.Service.Spec.ClusterIP + "/" }

// DeployEcho runs an echo Pod behind an EchoService of the same name, and waits until the ClusterIP answers.
func (b *Bed) DeployEcho(ctx context.Context, namespace, name string) (*Echo, error) {
	e := &Echo{Pod: EchoPod(namespace, name), Service: EchoService(namespace, name, name)}
	for _, obj := range []client.Object{e.Pod, e.Service} {
		if err := b.Client.Create(ctx, obj); err != nil {
			return nil, err
		}
	}
	err := poll(ctx, func(ctx context.Context) error {
		_, err := b.Node.Get(ctx, e.URL())
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("echo server %s/%s: %w", namespace, name, err)
	}
	if err := b.Client.Get(ctx, client.ObjectKeyFromObject(e.Pod), e.Pod); err != nil {
		return nil, err
	}
	e.Host, err = b.PodHost(e.Pod)
	return e, err
}

// EchoService describes a Service for the echo Pod named backend: HTTP on port 80, and the other ports as they are.
func EchoService(namespace, name, backend string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.ServiceSpec{
			Selector:       map[string]string{"app": backend},
			IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
			Ports: []corev1.ServicePort{
				{Name: "http", Port: 80, TargetPort: intstr.FromInt32(echo.HTTPPort)},
				{Name: "tcp", Port: echo.EchoPort},
				{Name: "udp", Port: echo.EchoPort, Protocol: corev1.ProtocolUDP},
				{Name: "proxy", Port: echo.ProxyPort},
			},
		},
	}
}

// EchoPod describes a Pod that runs the echo server.
func EchoPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			Containers: []corev1.Container{{
				Name:  "echo",
				Image: "echo:dev",
				Args:  []string{"-name", name},
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot:             new(true),
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
}

// poll retries f until it succeeds, or returns its last error.
func poll(ctx context.Context, f func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		last = f(ctx)
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", err, last)
	}
	return nil
}
