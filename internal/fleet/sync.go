package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/fleet/records"
	"github.com/tailspan/tailspan/internal/fleet/workload"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
	"github.com/tailspan/tailspan/internal/tailnet"
	"github.com/tailspan/tailspan/internal/tenancy/claims"
)

// Spec is a fleet as it should be.
type Spec struct {
	ID       fleetid.ID
	Settings common.DeviceSettings
	// Hostnames has one name for each replica.
	Hostnames []string
	Workload  workload.Workload
	// Address, if valid, is the IPv4 address that a dedicated device is to have.
	Address netip.Addr
	// Metadata goes on the StatefulSet and the Pod, over their class's.
	Metadata configv1alpha1.Metadata
	// ApproveRoutes approves the replicas' routes through the API.
	ApproveRoutes bool
	// Overreaches is set while a dedicated device has something that it may no longer have. It runs no Pod until it has lost that.
	Overreaches bool
}

func (s *Spec) tailnet() string { return common.TailnetName(s.Settings.Tailnet) }

// Sync takes the fleet one step towards spec. Whatever goes wrong is in the status, with a time to try again.
// While the spec cannot be carried out, what already runs is left as it is.
func (m *Manager) Sync(ctx context.Context, spec Spec) Status {
	m.uses.Store(spec.ID, usage{tailnet: spec.tailnet(), proxyClass: m.className(spec.Settings.ProxyClass)})
	status, err := m.sync(ctx, spec)
	if err != nil {
		status = m.Halt(ctx, spec.ID, condition.From(err))
	}
	return status
}

func (m *Manager) sync(ctx context.Context, spec Spec) (Status, error) {
	if spec.Overreaches {
		if err := m.stopOverreach(ctx, spec.ID); err != nil {
			return Status{}, err
		}
	}
	p, err := m.plan(ctx, spec)
	if err != nil {
		return Status{}, err
	}
	f, err := m.open(ctx, spec.ID, p.tailnetName)
	if err != nil {
		return Status{}, err
	}
	if f.ledger.Tailnet != p.tailnetName {
		if err := f.leaveTailnet(ctx, p.tailnetName); err != nil {
			return Status{}, err
		}
	}
	if p.evicted {
		return Status{}, f.evict(ctx)
	}
	if err := f.checkHome(ctx, p); err != nil {
		return Status{}, err
	}
	if p.tailnetDeleting && len(f.ledger.Replicas) == 0 && len(p.Hostnames) > 0 {
		return Status{}, condition.Failure(reasons.TailnetUnavailable,
			"Tailnet %q is being deleted and takes no new users; use another", p.tailnetName)
	}
	f.leaving = false
	f.trackAppRoutes(p)
	if err := f.claimNames(ctx, p); err != nil {
		return Status{}, err
	}
	if err := f.applyShared(ctx, p); err != nil {
		return Status{}, err
	}
	return f.syncReplicas(ctx, p)
}

// leaveTailnet removes the devices of an object that now names another Tailnet.
func (f *fleet) leaveTailnet(ctx context.Context, next string) error {
	if err := f.leave(ctx); err != nil {
		return err
	}
	if len(f.ledger.Published) > 0 {
		return condition.Waiting(reasons.Updating, "cleaning up on Tailnet %q", f.ledger.Tailnet)
	}
	f.reportLeftBehind(ctx)
	f.ledger.Tailnet, f.ledger.Home = next, tailnet.Home{}
	return nil
}

// claimNames takes every replica's name, or none.
func (f *fleet) claimNames(ctx context.Context, p *plan) error {
	holder := claims.Holder{Place: devicesPlace(f.id), Owner: f.id.Parent}
	for _, hostname := range p.Hostnames {
		if err := f.claims.Acquire(ctx, claims.Name{Tailnet: p.tailnetName, Name: hostname}, holder, func() { f.Wake(f.id) }); err != nil {
			f.holdNames(f.id, f.ledger)
			return err
		}
	}
	for i, hostname := range p.Hostnames {
		if i == len(f.ledger.Replicas) {
			f.ledger.Replicas = append(f.ledger.Replicas, records.Replica{})
		}
		f.ledger.Replicas[i].SetHostname(hostname)
	}
	return f.save(ctx)
}

func (f *fleet) applyShared(ctx context.Context, p *plan) error {
	// A replica that is being removed keeps its access until it has stopped.
	for _, child := range p.Access(len(f.ledger.Replicas)) {
		if err := f.store.Apply(ctx, child); err != nil {
			return err
		}
	}
	return errors.Join(
		f.store.Ensure(ctx, p.Budget(), len(p.Hostnames) > 1),
		f.store.Ensure(ctx, p.MetricsService(), p.Class.Metrics.Enable),
	)
}

func (f *fleet) syncReplicas(ctx context.Context, p *plan) (Status, error) {
	status := Status{ID: f.id}
	replicas := make([]*replica, len(p.Hostnames))
	for i := range replicas {
		var err error
		if replicas[i], err = f.observe(ctx, i); err != nil {
			return status, err
		}
		p.withheld[i] = f.memory(i).readvertisement.withheld()
	}
	roll := &rollout{replicas: replicas}
	for _, r := range replicas {
		// Traffic flows without static endpoints, so their failure holds up nothing else.
		endpointsErr := f.syncStaticEndpoints(ctx, p, r.index)
		status.Report(condition.From(f.syncReplica(ctx, p, r, roll)))
		status.Report(condition.From(cmp.Or(endpointsErr, f.deliverStaticEndpoints(ctx, p, r, &status))))
	}
	f.settleAppRoutes(replicas)
	if shrinking := condition.From(f.shrink(ctx, len(p.Hostnames))); shrinking != nil && shrinking.Waiting {
		status.RetryFor(shrinking)
	} else {
		status.Report(shrinking)
	}
	status.Report(condition.From(f.save(ctx)))

	status.Approval = f.approval(ctx, p, replicas)
	if !status.Approval.None {
		status.Report(condition.From(f.save(ctx)))
	}
	for _, r := range replicas {
		each := f.statusOf(r)
		each.denied = f.stockDenial(p, r, &status)
		if again := &f.memory(r.index).readvertisement; len(again.routes) > 0 {
			each.Routes = again.shown
		}
		if problem := f.lockedOut(r); problem != nil {
			each.Serving = false
			status.Report(problem)
		}
		status.Replicas = append(status.Replicas, each)
		status.Within(f.keyRenewal(r.index))
		if r.pod != nil && r.pod.Status.Phase == corev1.PodRunning && !r.serving() {
			status.Within(unwellRecheck)
		}
	}
	status.Report(readiness(replicas))
	status.Within(roll.wait)
	status.RetryFor(status.Approval.Problem)
	return status, nil
}

func (f *fleet) syncReplica(ctx context.Context, p *plan, r *replica, roll *rollout) error {
	rec := &f.ledger.Replicas[r.index]
	// A replica that runs goes on as it is while a handed device is of no use. One that does not must get no other.
	handed, handedErr := f.handedIdentity(ctx, r)
	if handedErr != nil && r.set == nil {
		return handedErr
	}
	var deviceErr error
	if !rec.Removing && handed == nil {
		deviceErr = f.checkDevice(ctx, p, r)
	}
	if rec.Removing {
		r.dead = true
		if err := f.removeDevice(ctx, r.index); err != nil {
			return recovering(r.index, err)
		}
		*r = replica{index: r.index}
	}
	if r.stopped {
		return deviceErr
	}
	if p.overreaches {
		return cmp.Or[error](deviceErr,
			condition.Waiting(reasons.Updating, "taking from the device what it may no longer have").Retry(time.Second))
	}
	set := f.statefulSet(p, r.index)
	if err := f.tryPod(ctx, r, &set.Spec.Template); err != nil {
		return err
	}
	if err := f.store.Apply(ctx, f.stateSecret(r.index)); err != nil {
		return err
	}
	if handed != nil {
		if err := f.adopt(ctx, r, handed); err != nil {
			return err
		}
	}
	// Without a key, a new Pod could only fail, but one that exists must still get its settings.
	key, keyErr := f.authKey(ctx, p, r)
	if keyErr != nil && r.set == nil {
		return keyErr
	}
	// The Service goes first, so that a device is not given endpoints that lead nowhere.
	if err := f.applyReplicaService(ctx, p, r.index); err != nil {
		return err
	}
	if err := f.store.Apply(ctx, f.rouse(p, r, p.configOf(r).ConfigSecret(r.index, p.settings(r), key.ID, key.Secret))); err != nil {
		return err
	}
	r.staticEndpoints = p.staticEndpoints[r.index]
	f.memory(r.index).staticEndpoints = r.staticEndpoints
	rollErr := f.applyStatefulSet(ctx, p, r, set, roll)
	return cmp.Or(handedErr, keyErr, deviceErr, rollErr, f.deliverConfig(ctx, p, r))
}

func recovering(index int, err error) error {
	if p, ok := errors.AsType[*condition.Problem](err); ok && p.Waiting {
		return condition.Waiting(reasons.DeviceRecovering, "replica %d is getting a new device: %w", index, p).Retry(p.RetryAfter)
	}
	return err
}

func readiness(replicas []*replica) *condition.Problem {
	if len(replicas) == 0 {
		return condition.Waiting(reasons.ScaledToZero, "there are no replicas; raise spec.replicas to carry traffic")
	}
	var worst condition.Tally
	down := slices.DeleteFunc(slices.Clone(replicas), (*replica).serving)
	for _, r := range down {
		worst.Report(r.whyNotServing())
	}
	if worst.Problem != nil {
		worst.Problem.Message = fmt.Sprintf("%d of %d replicas are ready: %s", len(replicas)-len(down), len(replicas), worst.Problem.Message)
		worst.Problem.RetryAfter = worst.Next
	}
	return worst.Problem
}

func (f *fleet) secret(name string) *corev1.Secret { return &corev1.Secret{ObjectMeta: f.meta(name)} }

// stateSecret is created empty: the stock image reports itself only in a Secret that already exists.
func (f *fleet) stateSecret(index int) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: f.id.ReplicaMeta(f.options.Namespace, f.id.StateName(index), index)}
	secret.Annotations[records.AnnotationTailnet], secret.Annotations[records.AnnotationCluster] = f.ledger.Tailnet, f.clusterID()
	return secret
}
