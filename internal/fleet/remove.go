package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/fleet/fleetid"
	"github.com/tailspan/tailspan/internal/fleet/records"
	"github.com/tailspan/tailspan/internal/fleet/workload"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// podPatience is how long past its grace period a Pod is waited for. One on a dead node never goes.
const podPatience = 15 * time.Second

// Remove takes a step towards removing the fleet's devices, keys and children. It returns nil once nothing is
// left, and otherwise what it is waiting for.
func (m *Manager) Remove(ctx context.Context, id fleetid.ID) *condition.Problem {
	f, err := m.find(ctx, id)
	if f != nil {
		m.uses.Store(id, usage{tailnet: f.ledger.Tailnet})
		err = f.remove(ctx)
	}
	if err == nil {
		m.uses.Delete(id)
	}
	return condition.From(err)
}

// leave takes a step towards taking every device off the tailnet.
func (f *fleet) leave(ctx context.Context) error {
	f.leaving = true
	if problem := condition.From(f.shrink(ctx, 0)); problem != nil {
		return f.blocked(ctx, problem)
	}
	return nil
}

func (f *fleet) remove(ctx context.Context) error {
	if err := f.leave(ctx); err != nil {
		return err
	}
	if len(f.ledger.Published) > 0 {
		return condition.Waiting(reasons.Deleting, "cleaning up on Tailnet %q", f.ledger.Tailnet)
	}
	f.reportLeftBehind(ctx)
	// The cache may not show the newest children yet, so those with known names are named.
	children := workload.Shared(f.id, f.options.Namespace)
	cached, err := f.children(ctx, f.id)
	if err != nil {
		return err
	}
	for _, child := range cached {
		if child.GetName() != f.id.LedgerName() && !slices.ContainsFunc(children, kube.Same(child)) {
			children = append(children, child)
		}
	}
	for _, child := range append(children, &corev1.ConfigMap{ObjectMeta: f.meta(f.id.LedgerName())}) {
		if err := f.store.Delete(ctx, child); err != nil {
			return err
		}
	}
	f.holdNames(f.id, f.ledger)
	f.fleets.Delete(f.id)
	return nil
}

// shrink removes the replicas from count on, all at once.
func (f *fleet) shrink(ctx context.Context, count int) error {
	if len(f.ledger.Replicas) <= count {
		return nil
	}
	var worst condition.Tally
	for i := len(f.ledger.Replicas) - 1; i >= count; i-- {
		f.ledger.Replicas[i].Removing = true
	}
	for i := len(f.ledger.Replicas) - 1; i >= count; i-- {
		err := f.removeDevice(ctx, i)
		if err == nil {
			err = f.removeReplicaServices(ctx, i)
		}
		f.ledger.Replicas[i].Removing = true
		worst.Report(condition.From(err))
		if worst.Problem == nil {
			f.ledger.Replicas = f.ledger.Replicas[:i]
			delete(f.replicas, i)
		}
	}
	return worst.Err()
}

// removeDevice stops a replica's Pod and then removes its key, device and Secrets. The Pod goes first so that it
// can drain, and so that it cannot log in after the search for its device.
func (f *fleet) removeDevice(ctx context.Context, index int) error {
	if err := f.save(ctx); err != nil {
		return err
	}
	if err := f.stopPod(ctx, index); err != nil {
		return err
	}
	if err := f.leaveNothingOnTailnet(ctx, index); err != nil && !f.abandonDevice(ctx, index, err) {
		return err
	}
	err := errors.Join(f.store.Delete(ctx, f.secret(f.id.ConfigName(index))), f.store.Delete(ctx, f.secret(f.id.StateName(index))))
	if err != nil {
		return err
	}
	rec := &f.ledger.Replicas[index]
	*rec = records.Replica{Hostname: rec.Hostname, Recoveries: rec.Recoveries, Recovered: rec.Recovered}
	f.ledger.SetApproved(index, nil)
	delete(f.replicas, index)
	return nil
}

func (f *fleet) stopPod(ctx context.Context, index int) error {
	if err := f.store.Delete(ctx, &appsv1.StatefulSet{ObjectMeta: f.meta(f.id.ReplicaName(index))}); err != nil {
		return err
	}
	pod, err := kube.Find[corev1.Pod](ctx, f.live, f.options.Namespace, f.id.PodName(index))
	if pod == nil {
		return err
	}
	left := time.Second
	if pod.DeletionTimestamp == nil {
		if err := f.client.Delete(ctx, pod); client.IgnoreNotFound(err) != nil {
			return err
		}
	} else {
		left = time.Until(pod.DeletionTimestamp.Add(podPatience))
	}
	if left <= 0 {
		return nil
	}
	return condition.Waiting(reasons.Deleting, "waiting for Pod %s/%s to stop", pod.Namespace, pod.Name).Retry(left)
}
