// Package fleet runs the life of N tailnet devices as Pods: their keys, login, names, rollout, recovery and removal.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"tailscale.com/syncs"

	"github.com/tailspan/tailspan/api/common"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/fleet/records"
	"github.com/tailspan/tailspan/internal/fleet/workload"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/tailnet"
	"github.com/tailspan/tailspan/internal/tenancy/claims"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=configmaps;secrets;serviceaccounts;pods,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups=apps,namespace=system,resources=statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=policy,namespace=system,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,namespace=system,resources=roles;rolebindings,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups="",namespace=system,resources=services,verbs=create;patch;delete
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Options are the installation's settings for every fleet.
type Options struct {
	workload.Installation
	// InstallationID marks what this installation makes on a tailnet.
	InstallationID string
	// DefaultProxyClass is for objects that name none. Blank means the one named default, if there is one.
	DefaultProxyClass string
	// Resync is how often a settled fleet is compared with the tailnet.
	Resync time.Duration
	// RecoveryDelay is the least time between two recoveries of a device. It doubles with each.
	RecoveryDelay time.Duration
	// LateWrite is how long after it was sent a call to the Tailscale API that got no answer may still take effect.
	LateWrite time.Duration
	// SweepPeriod is how often each tailnet is searched for orphans. Zero means never.
	SweepPeriod time.Duration
	// MissingGrace is how long the identity of an object is kept that went without the manager seeing it go.
	MissingGrace time.Duration
}

// Manager runs all fleets. One fleet must be used by one goroutine at a time, as a controller's queue ensures.
type Manager struct {
	options Options
	client  client.Client
	// live reads from the API server, for the decisions that a stale cache could make harmful.
	live     client.Reader
	store    *kube.Store
	podLogs  corev1client.PodsGetter
	tailnets *tailnet.Registry
	claims   *claims.Registry
	reporter condition.Reporter

	seedMu  sync.Mutex
	seeded  bool
	seeders []func(records.Snapshot)
	// started is when the manager began to lead, and foundAtStart holds the fleets that had records then.
	started      time.Time
	foundAtStart map[fleetid.ID]bool

	fleets syncs.Map[fleetid.ID, *fleet]
	lives  syncs.Map[fleetid.ID, life]
	// uses holds what each fleet last looked up, so that a change to it wakes the fleet.
	uses syncs.Map[fleetid.ID, usage]
	// controllers is complete before anything runs.
	controllers map[fleetid.Role]roleController
}

// NewManager adds a Manager, and the indexes that it reads through, to mgr.
func NewManager(
	ctx context.Context, mgr ctrl.Manager, o Options, store *kube.Store, tailnets *tailnet.Registry, held *claims.Registry,
	reporter condition.Reporter,
) (*Manager, error) {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	m := &Manager{
		options: o, client: mgr.GetClient(), live: mgr.GetAPIReader(), store: store, podLogs: core, tailnets: tailnets, claims: held,
		reporter: reporter, controllers: map[fleetid.Role]roleController{},
	}
	tailnets.UseFootprints(m.footprints)
	// Seeding as soon as the manager leads tells the records that were there from a restore's. Each reconcile tries again.
	seed := manager.RunnableFunc(func(ctx context.Context) error { _ = m.seed(ctx); return nil })
	return m, errors.Join(err, m.index(ctx, mgr.GetFieldIndexer()), m.watch(mgr), m.stopPrivilegedPods(mgr), mgr.Add(seed))
}

// fleet is what the leader knows of one fleet. It is ahead of the cache, and outlives deleted children.
type fleet struct {
	*Manager
	id     fleetid.ID
	ledger records.Ledger
	// installation marks the fleet's Tailscale Services.
	installation string
	// created is when the ledger was, and loaded when this manager read it.
	created, loaded time.Time
	replicas        map[int]*replicaMemory
	// leaving is set while the whole fleet leaves its tailnet, and lastBlocked is what was last said to keep it there.
	leaving     bool
	lastBlocked string
}

// replicaMemory is what need not outlive the manager.
type replicaMemory struct {
	key             tailnet.Key
	newKey          tailnet.Memo[struct{}]
	device          tailnet.Memo[tailnet.Device]
	address         tailnet.Memo[struct{}]
	routes          tailnet.Memo[tailnet.Routes]
	routesChanged   time.Time
	unapproved      bool
	deniedSince     time.Time
	readvertisement readvertisement
	admission       tailnet.Memo[struct{}]
	nudged          nudge
	approval        tailnet.Memo[tailnet.Routes]
	recovery        recoveryMemory
	built           *builtSet

	nodePort        int32
	staticEndpoints []netip.AddrPort
	endpointsPrompt nudge
}

func (f *fleet) memory(replica int) *replicaMemory {
	if f.replicas[replica] == nil {
		f.replicas[replica] = &replicaMemory{}
	}
	return f.replicas[replica]
}

func (f *fleet) meta(name string) metav1.ObjectMeta { return f.id.Meta(f.options.Namespace, name) }

// find returns the fleet, or nil if there is no trace of it.
func (m *Manager) find(ctx context.Context, id fleetid.ID) (*fleet, error) {
	if err := m.seed(ctx); err != nil {
		return nil, err
	}
	if f, known := m.fleets.Load(id); known {
		return f, nil
	}
	children, err := m.children(ctx, id)
	if len(children) == 0 {
		return nil, err
	}
	return m.load(ctx, id)
}

// open returns the fleet, starting one on the given Tailnet if there is none.
func (m *Manager) open(ctx context.Context, id fleetid.ID, tailnetName string) (*fleet, error) {
	f, err := m.find(ctx, id)
	if f == nil && err == nil {
		f, err = m.load(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	f.ledger.Tailnet = cmp.Or(f.ledger.Tailnet, common.TailnetName(tailnetName))
	return f, nil
}

func (m *Manager) load(ctx context.Context, id fleetid.ID) (*fleet, error) {
	cm, err := kube.Find[corev1.ConfigMap](ctx, m.live, m.options.Namespace, id.LedgerName())
	if err != nil {
		return nil, err
	}
	f := &fleet{Manager: m, id: id, replicas: map[int]*replicaMemory{}, loaded: time.Now()}
	if (records.Set{Ledger: cm}).MadeOutside(m.clusterID()) {
		return nil, OtherCluster().Retry(time.Second)
	}
	if cm != nil {
		f.created, f.installation = cm.CreationTimestamp.Time, cm.Annotations[records.AnnotationInstallation]
	}
	if f.ledger, err = records.DecodeLedger(cm); err != nil {
		return nil, err
	}
	if f.ledger.Tailnet == "" {
		if err := f.rebuildLedger(ctx); err != nil {
			return nil, err
		}
	}
	if f.installation == "" {
		// A takeover may have brought another ID since the manager started.
		stored, err := m.origin(ctx)
		if err != nil {
			return nil, err
		}
		f.installation = cmp.Or(stored.Installation, m.options.InstallationID)
	}
	m.fleets.Store(id, f)
	return f, nil
}

// rebuildLedger starts a lost ledger again from the children. Each device is then found in its state Secret,
// and each key by its description.
func (f *fleet) rebuildLedger(ctx context.Context) error {
	children, err := f.children(ctx, f.id)
	for _, child := range children {
		f.ledger.Tailnet = cmp.Or(f.ledger.Tailnet, child.GetAnnotations()[records.AnnotationTailnet])
		if i, ok := fleetid.ReplicaOf(child); ok {
			for len(f.ledger.Replicas) <= i {
				f.ledger.Replicas = append(f.ledger.Replicas, records.Replica{KeyPending: true})
			}
		}
	}
	return err
}

// OnStart has seed shown the ledgers once, before any name is claimed, so that it can claim those that its fleets hold.
func (m *Manager) OnStart(seed func(records.Snapshot)) { m.seeders = append(m.seeders, seed) }

// seed tells the claims registry, once, which names the stored fleets hold. It must precede any claim.
func (m *Manager) seed(ctx context.Context) error {
	m.seedMu.Lock()
	defer m.seedMu.Unlock()
	if m.seeded {
		return nil
	}
	var secrets corev1.SecretList
	stored, err := records.List(ctx, m.live, m.options.Namespace)
	if err = cmp.Or(err, m.client.List(ctx, &secrets, client.InNamespace(m.options.Namespace), client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	m.seeded, m.started, m.foundAtStart = true, time.Now(), map[fleetid.ID]bool{}
	for id := range records.ByFleet(stored, secrets.Items) {
		m.foundAtStart[id] = true
		m.holdNames(id, stored.Ledgers[id])
	}
	for _, seed := range m.seeders {
		seed(stored)
	}
	return nil
}
