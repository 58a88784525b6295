package bed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Host is a network namespace: the node's, a peer's or a Pod's.
type Host struct {
	netns      func() (string, error)
	nameserver string
	search     string
	run        []string
}

// daemonHost looks the daemon up on each use, so that a Host outlives its restart.
func (b *Bed) daemonHost(daemon, nameserver, search string, run []string) *Host {
	return &Host{nameserver: nameserver, search: search, run: run, netns: func() (string, error) {
		dir, err := b.procDir(daemon)
		return dir + "/ns/net", err
	}}
}

func (b *Bed) procDir(daemon string) (string, error) {
	record, err := os.ReadFile(b.state("run", daemon+".pid"))
	if err != nil {
		return "", fmt.Errorf("%s is not running; start it with `make dev-up`: %w", daemon, err)
	}
	pid, _, _ := strings.Cut(string(record), " ")
	return "/proc/" + pid, nil
}

// processOf returns the node's directory in /proc, and the number that a Pod's first container has on the node.
func (b *Bed) processOf(pod *corev1.Pod) (node, pid string, err error) {
	if len(pod.Status.ContainerStatuses) == 0 || pod.Status.ContainerStatuses[0].State.Running == nil {
		return "", "", fmt.Errorf("pod %s/%s is not running", pod.Namespace, pod.Name)
	}
	id := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	number, err := os.ReadFile(b.state("containerd/state/io.containerd.runtime.v2.task/k8s.io", id, "init.pid"))
	if err == nil {
		node, err = b.procDir("node")
	}
	return node, string(number), err
}

// PodHost returns a running Pod's network, so that a test can connect as that Pod.
// Its commands are the machine's programs, which do not use cluster DNS.
func (b *Bed) PodHost(pod *corev1.Pod) (*Host, error) {
	node, pid, err := b.processOf(pod)
	if err != nil {
		return nil, err
	}
	netns := node + "/root/proc/" + pid + "/ns/net"
	return &Host{
		netns:      func() (string, error) { return netns, nil },
		nameserver: clusterDNS,
		search:     pod.Namespace + ".svc.cluster.local",
		run:        []string{"nsenter", "--net=" + netns},
	}, nil
}

// Command prepares a program to run on the host.
func (h *Host) Command(ctx context.Context, args ...string) *exec.Cmd {
	return command(ctx, h.run, args)
}

// Run runs a program on the host and returns its standard output.
func (h *Host) Run(ctx context.Context, args ...string) (string, error) {
	return output(h.Command(ctx, args...))
}

// Lookup resolves a name with the host's nameserver, without caching. Network is "ip", "ip4" or "ip6".
// A name with no dot is taken to be in the host's own domain.
func (h *Host) Lookup(ctx context.Context, network, name string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{addr}, nil
	}
	if !strings.Contains(name, ".") {
		name += "." + h.search
	}
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return h.dialIP(ctx, network, h.nameserver)
	}}
	// The final dot keeps the machine's search list out of it.
	addrs, err := resolver.LookupNetIP(ctx, network, strings.TrimSuffix(name, ".")+".")
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		dnsErr.Server = h.nameserver
	}
	// Go sorts by the routes of the wrong namespace, so put IPv4, which every host has, first.
	var v4, v6 []netip.Addr
	for _, addr := range addrs {
		if addr = addr.Unmap(); addr.Is4() {
			v4 = append(v4, addr)
		} else {
			v6 = append(v6, addr)
		}
	}
	return append(v4, v6...), err
}

// DialContext connects from the host, trying a name's addresses in turn.
func (h *Host) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	name, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addrs, err := h.Lookup(ctx, "ip"+strings.TrimLeft(network, "tcudp"), name)
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, addr := range addrs {
		conn, err := h.dialIP(ctx, network, net.JoinHostPort(addr.String(), port))
		if err == nil {
			return conn, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

func (h *Host) dialIP(ctx context.Context, network, address string) (net.Conn, error) {
	return inside(h, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}

// DialFrom opens a TCP connection from one of the host's ports. The address must not be a name.
func (h *Host) DialFrom(ctx context.Context, port int, address string) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: port}, Timeout: AttemptTimeout}
	return inside(h, func() (net.Conn, error) { return dialer.DialContext(ctx, "tcp", address) })
}

// Listen opens a stream socket on the host. The address must not be a name.
func (h *Host) Listen(ctx context.Context, network, address string) (net.Listener, error) {
	return inside(h, func() (net.Listener, error) { return new(net.ListenConfig).Listen(ctx, network, address) })
}

// ListenPacket opens a packet socket on the host. The address must not be a name.
func (h *Host) ListenPacket(ctx context.Context, network, address string) (net.PacketConn, error) {
	return inside(h, func() (net.PacketConn, error) { return new(net.ListenConfig).ListenPacket(ctx, network, address) })
}

// inside opens a socket in the host's namespace, where it then stays whichever thread uses it.
func inside[T any](h *Host, open func() (T, error)) (socket T, err error) {
	path, err := h.netns()
	if err != nil {
		return socket, err
	}
	err = inNetns(path, func() error {
		socket, err = open()
		return err
	})
	return socket, err
}
