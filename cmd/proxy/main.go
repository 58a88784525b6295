// The proxy is Tailspan's data plane. The manager runs it in Pods and configures it through the environment.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tailspan/tailspan/internal/app/version"
	"github.com/tailspan/tailspan/internal/proxy"
	"github.com/tailspan/tailspan/internal/proxy/certs"
	"github.com/tailspan/tailspan/internal/proxy/everyport"
	"github.com/tailspan/tailspan/internal/proxy/kept"
	"github.com/tailspan/tailspan/internal/proxy/plane"
	"github.com/tailspan/tailspan/internal/routes"
)

// podMemory is a tmpfs that container runtimes give each Pod. It outlasts a container, and goes with the Pod.
const podMemory = "/dev/shm"

func main() {
	showVersion := flag.Bool("version", false, "Print the version and exit.")
	flag.Parse()
	if *showVersion {
		fmt.Println("tailspan proxy", version.String())
		return
	}
	verbosity, _ := strconv.Atoi(os.Getenv(routes.EnvLogVerbosity))
	log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-verbosity)}))
	klog.SetLogger(log)
	log.Info("Starting the proxy", "version", version.String())
	if err := run(log); err != nil {
		log.Error(err, "The proxy has stopped")
		os.Exit(1)
	}
}

func run(log logr.Logger) error {
	config, err := configure(log)
	if err != nil {
		return err
	}
	// A busy proxy's heap is mostly packet buffers, which cost the collector little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(35)
	}
	// A log reader that has gone would otherwise end the process at its next line.
	signal.Ignore(syscall.SIGPIPE)
	stop, cancelSignals := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer cancelSignals()
	ctx, fail := context.WithCancelCause(stop)
	defer fail(nil)

	p := proxy.New(config)
	health := http.NewServeMux()
	health.Handle("GET /healthz", probe(p.Ready))
	health.Handle("GET /livez", probe(p.Alive))
	health.Handle("GET /metrics", promhttp.Handler())
	go func() { fail(serve(":"+strconv.Itoa(routes.HealthPort), health)) }()
	if address := os.Getenv(routes.EnvDebugAddr); address != "" {
		profiler := http.NewServeMux()
		profiler.HandleFunc("/debug/pprof/", pprof.Index)
		profiler.HandleFunc("/debug/pprof/profile", pprof.Profile)
		go func() { fail(serve(address, profiler)) }()
	}
	if err := p.Run(ctx); err != nil || stop.Err() != nil {
		return err
	}
	return context.Cause(ctx)
}

func configure(log logr.Logger) (proxy.Config, error) {
	var missing error
	need := func(name string) string {
		value := os.Getenv(name)
		if value == "" {
			missing = errors.Join(missing, fmt.Errorf("%s is not set; the proxy runs only in Pods that the manager creates", name))
		}
		return value
	}
	c := proxy.Config{
		Namespace: need("POD_NAMESPACE"), PodUID: need("POD_UID"), Fleet: need(routes.EnvFleet),
		ConfigSecret: need(routes.EnvConfigSecret), StateSecret: need(routes.EnvStateSecret),
		Dir: "/tmp/tailscale", Metrics: prometheus.DefaultRegisterer, Log: log, Recordings: recordings,
		AccessLog: routes.AccessLog(os.Getenv(routes.EnvAccessLog)), AccessOutput: os.Stdout,
		ACME: certs.Authority{Directory: os.Getenv(routes.EnvACMEDirectory), CA: os.Getenv(routes.EnvACMEServerCA)},
	}
	c.MemoryLimit, _ = strconv.ParseInt(os.Getenv(routes.EnvMemoryLimit), 10, 64)
	if target := os.Getenv(routes.EnvEveryPort); target != "" {
		c.EveryPort = &plane.EveryPort{Target: target, Budget: everyport.NewBudget(everyport.OpenFiles(), c.MemoryLimit)}
		c.MemoryLimit = max(c.MemoryLimit-c.EveryPort.Bytes(), 0)
	}
	if resolvers, err := dns.ClientConfigFromFile("/etc/resolv.conf"); err == nil {
		for _, server := range resolvers.Servers {
			c.Resolvers = append(c.Resolvers, net.JoinHostPort(server, resolvers.Port))
		}
	}
	c.DeadPeerTimeout, _ = time.ParseDuration(os.Getenv(routes.EnvDeadPeerTimeout))
	if text := os.Getenv(routes.EnvACMEWeeklyLimit); text != "" {
		limit, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return c, fmt.Errorf("%s is %q; set it to a whole number in the ProxyClass", routes.EnvACMEWeeklyLimit, text)
		}
		c.ACME.WeeklyLimit = int64(limit)
	}
	podIPs, grace := need("POD_IPS"), need(routes.EnvGracePeriod)
	if missing != nil {
		return c, missing
	}
	if err := kept.InMemory(podMemory); err != nil {
		log.Info("A restart will need the API server, since there is nowhere to keep secrets off the disk", "cause", err.Error())
	} else {
		c.KeepDir = podMemory + "/tailspan-" + c.PodUID
	}
	var err error
	if c.GracePeriod, err = time.ParseDuration(grace + "s"); err != nil {
		return c, fmt.Errorf("%s: %w", routes.EnvGracePeriod, err)
	}
	port, err := strconv.ParseUint(cmp.Or(os.Getenv(routes.EnvWireGuardPort), "0"), 10, 16)
	if err != nil {
		return c, fmt.Errorf("%s: %w", routes.EnvWireGuardPort, err)
	}
	c.WireGuardPort = uint16(port)
	for text := range strings.SplitSeq(podIPs, ",") {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return c, fmt.Errorf("POD_IPS: %w", err)
		}
		c.PodIPs = append(c.PodIPs, ip)
	}
	cluster, err := rest.InClusterConfig()
	if err != nil {
		return c, err
	}
	// The default of 5 requests a second would hold up acknowledgements and the shards of a large table.
	cluster.QPS, c.Cluster = -1, cluster
	c.Kube, err = proxy.NewKube(cluster)
	return c, err
}

func probe(pass func() bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !pass() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

func serve(address string, handler http.Handler) error {
	return (&http.Server{Addr: address, Handler: handler, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe()
}
