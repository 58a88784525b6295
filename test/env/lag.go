package env

import (
	"io"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
)

// Lag is an overloaded node for the proxies of a parent, given by name. They carry traffic, but fail their readiness
// probe and hear nothing from the API server, until catchUp is called or the spec ends.
func (n *Node) Lag(parent string) (catchUp func()) {
	n.lagging.Store(parent, true)
	catchUp = func() { n.lagging.Delete(parent) }
	DeferCleanup(catchUp)
	return catchUp
}

func (n *Node) lags(pod *corev1.Pod) bool {
	_, lags := n.lagging.Load(pod.Annotations[fleetid.LabelParentName])
	return lags
}

type laggingTransport struct {
	http.RoundTripper
	of *proxyProcess
}

func (t laggingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = laggingBody{response.Body, t.of}
	}
	return response, err
}

type laggingBody struct {
	io.ReadCloser
	of *proxyProcess
}

func (b laggingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	for b.of.node.lags(b.of.pod) {
		time.Sleep(nodeTick)
	}
	return n, err
}
