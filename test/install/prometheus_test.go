package install_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// server is a real Prometheus, by its address.
type server string

// startPrometheus scrapes source every second, and evaluates a file of rules, until the spec ends.
func startPrometheus(source prometheus.Gatherer, rules string) server {
	GinkgoHelper()
	target := httptest.NewServer(promhttp.HandlerFor(source, promhttp.HandlerOpts{}))
	DeferCleanup(target.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	Expect(listener.Close()).To(Succeed())

	config := write("prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: tailspan, static_configs: [{targets: [%q]}]}]`, write("rules.yaml", rules), target.Listener.Addr()))
	cmd := exec.Command(tool("prometheus"), "--config.file="+config, "--storage.tsdb.path="+GinkgoT().TempDir(),
		"--web.listen-address="+listener.Addr().String(), "--log.level=warn")
	cmd.Stderr = GinkgoWriter
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return server(listener.Addr().String())
}

func (s server) get(path string, data any) error {
	response, err := http.Get("http://" + string(s) + "/api/v1/" + path)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	reply := struct {
		Error string
		Data  any
	}{Data: data}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error == "" {
		return err
	}
	return fmt.Errorf("%s: %s", path, reply.Error)
}

// series returns the labels of each result of a query.
func (s server) series(query string) ([]prometheus.Labels, error) {
	var data struct {
		Result []struct{ Metric prometheus.Labels }
	}
	err := s.get("query?query="+url.QueryEscape(query), &data)
	found := make([]prometheus.Labels, len(data.Result))
	for i, result := range data.Result {
		found[i] = result.Metric
	}
	return found, err
}

// alerts returns "name: summary description" for each alert that is pending or firing.
func (s server) alerts() ([]string, error) {
	var data struct {
		Alerts []struct{ Labels, Annotations prometheus.Labels }
	}
	err := s.get("alerts", &data)
	found := make([]string, len(data.Alerts))
	for i, alert := range data.Alerts {
		found[i] = fmt.Sprintf("%s: %s %s", alert.Labels["alertname"], alert.Annotations["summary"], alert.Annotations["description"])
	}
	return found, err
}
