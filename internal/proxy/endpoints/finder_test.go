package endpoints_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	discoveryv1 "k8s.io/api/discovery/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tailspan/tailspan/internal/proxy/endpoints"
	"github.com/tailspan/tailspan/internal/routes"
)

func TestEndpoints(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "endpoints")
}

// api is an API server that can break in ways that a real one cannot be made to. test/backends uses a real one.
type api struct {
	*httptest.Server
	pods       atomic.Int32
	down, deaf atomic.Bool
	watches    atomic.Int32
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch {
	case a.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case a.deaf.Load():
		<-r.Context().Done()
	case r.URL.Query().Has("watch"):
		a.watches.Add(1)
		defer a.watches.Add(-1)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	default:
		slice := discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Port: new(int32(8080))}}}
		for i := range a.pods.Load() {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("10.0.0.", i+1)}})
		}
		_ = json.NewEncoder(w).Encode(discoveryv1.EndpointSliceList{Items: []discoveryv1.EndpointSlice{slice}})
	}
}

func (a *api) newFinder() *endpoints.Finder {
	core, err := corev1client.NewForConfig(&rest.Config{Host: a.URL, QPS: -1})
	Expect(err).NotTo(HaveOccurred())
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	return endpoints.NewFinder(ctx, endpoints.Options{API: core.RESTClient(), Log: GinkgoLogr})
}

var _ = Describe("A finder", func() {
	const clusterIP = "10.96.0.1:80"
	var (
		server *api
		finder *endpoints.Finder
		query  endpoints.Query
	)
	BeforeEach(func() {
		server = &api{}
		server.Server = httptest.NewServer(server)
		DeferCleanup(server.Close)
		server.pods.Store(1)
		finder = server.newFinder()
		query = endpoints.Query{Backend: &routes.Backend{
			Service:   &routes.Service{Namespace: "shop", Name: "web", Port: 80, ClusterIP: netip.MustParseAddr("10.96.0.1")},
			Addresses: []netip.AddrPort{netip.MustParseAddrPort("10.9.9.9:8080")},
		}}
	})
	targets := func() []string { return finder.Targets(context.Background(), query) }

	It("trusts no Pod address while the API server is down, and follows again when it is back", func() {
		Eventually(targets).Should(ConsistOf("10.0.0.1:8080"))
		server.down.Store(true)
		server.CloseClientConnections()
		Eventually(targets).Should(ConsistOf(clusterIP))
		server.pods.Store(2)
		server.down.Store(false)
		Eventually(targets).Should(ConsistOf("10.0.0.1:8080", "10.0.0.2:8080"))
	})

	It("does not wait for ever for an API server that says nothing", func() {
		server.deaf.Store(true)
		Expect(targets()).To(ConsistOf(clusterIP))
		query.Backend.Service.ClusterIP = netip.Addr{}
		Expect(targets()).To(ConsistOf("web.shop.svc:8080"))
	})

	It("serves a table that names no Service", func() {
		query.Backend.Service = nil
		Expect(targets()).To(ConsistOf("10.9.9.9:8080"))
	})

	It("watches a Service only while it is in use", func() {
		query.Until = time.Now().Add(3 * time.Second)
		targets()
		Eventually(server.watches.Load).Should(BeEquivalentTo(1))
		Eventually(server.watches.Load).Should(BeZero())
		query.Until = time.Time{}
		Eventually(targets).Should(ConsistOf("10.0.0.1:8080"))
	})

	It("follows a new Service before its first client comes, and no longer than that may", func() {
		finder.Expect(query.Backend, time.Now().Add(3*time.Second))
		Eventually(server.watches.Load).Should(BeEquivalentTo(1))
		Eventually(server.watches.Load).Should(BeZero())
	})

	It("uses the table's addresses while a list is under way, but only as long as they are fresh", func() {
		server.deaf.Store(true)
		query.Fresh = time.Now().Add(time.Hour)
		Expect(targets()).To(ConsistOf("10.9.9.9:8080"))
		query.Fresh = time.Now()
		Expect(targets()).To(ConsistOf(clusterIP))
	})

	It("prefers a list to the table's addresses, however fresh", func() {
		query.Fresh = time.Now().Add(time.Hour)
		Eventually(targets).Should(ConsistOf("10.0.0.1:8080"))
	})

	It("counts a new Service once, however many ports it has", func() {
		until := time.Now().Add(time.Minute)
		for range 20 {
			finder.Expect(query.Backend, until)
		}
		finder.Expect(&routes.Backend{Service: &routes.Service{Namespace: "shop", Name: "next"}}, until)
		Eventually(server.watches.Load).Should(BeEquivalentTo(2))
	})

	It("keeps watches for the new Services that have clients, however many have none", func() {
		query.Until = time.Now().Add(time.Minute)
		for i := range 1000 {
			finder.Expect(&routes.Backend{Service: &routes.Service{Namespace: "shop", Name: fmt.Sprint("idle", i)}}, query.Until)
		}
		for i := range 20 {
			query.Backend.Service.Name = fmt.Sprint("busy", i)
			Expect(targets()).To(ConsistOf("10.0.0.1:8080"))
		}
	})

	It("sends most of a burst of new Services to their cluster IPs, and still watches one that needs it", func() {
		query.Until = time.Now().Add(time.Minute)
		chosen := map[string]int{}
		for i := range 1000 {
			query.Backend.Service.Name = fmt.Sprint("new", i)
			chosen[targets()[0]]++
		}
		Expect(chosen).To(And(HaveKey("10.0.0.1:8080"), HaveKeyWithValue(clusterIP, BeNumerically(">", 500))))
		query.Backend.Service.Name, query.Until = "lasting", time.Time{}
		Eventually(targets).Should(ConsistOf("10.0.0.1:8080"))
	})

	Context("with affinity", func() {
		const clients = 200
		podsOf := func(f *endpoints.Finder) (pods []string) {
			Eventually(f.Targets).WithArguments(context.Background(), query).ShouldNot(ConsistOf(clusterIP))
			for i := range clients {
				query.Client, query.Turn = netip.AddrFrom4([4]byte{100, 64, 0, byte(i)}), query.Turn+1
				pods = append(pods, f.Targets(context.Background(), query)[0])
			}
			return pods
		}
		resize := func(pods int32) {
			server.pods.Store(pods)
			server.CloseClientConnections()
			Eventually(targets).Should(HaveLen(int(pods)))
		}
		BeforeEach(func() {
			query.Backend.Service.Affinity = time.Hour
			server.pods.Store(3)
		})

		It("spreads clients as another replica does, and moves only those of a Pod that goes", func() {
			before := podsOf(finder)
			Expect(podsOf(server.newFinder())).To(Equal(before))
			shares := map[string]int{}
			resize(2)
			for i, pod := range podsOf(finder) {
				shares[before[i]]++
				stayed := pod == before[i]
				Expect(stayed).To(Equal(before[i] != "10.0.0.3:8080"))
			}
			Expect(shares).To(SatisfyAll(HaveLen(3), HaveEach(BeNumerically(">", clients/5))))
		})

		It("gives a new Pod no old client, unless replicas must agree or the client has timed out", func() {
			server.pods.Store(2)
			before := podsOf(finder)
			resize(3)
			Expect(podsOf(finder)).To(Equal(before))
			fresh := podsOf(server.newFinder())
			Expect(fresh).NotTo(Equal(before))

			query.Backend.Service.Affinity = time.Nanosecond
			podsOf(finder)
			Expect(podsOf(finder)).To(Equal(fresh))

			query.Backend.Service.Affinity = time.Hour
			resize(2)
			Expect(podsOf(finder)).To(Equal(before))
			resize(3)
			finder.SetClientsRoam(true)
			Expect(podsOf(finder)).To(Equal(fresh))
		})
	})
})
