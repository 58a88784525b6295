package fleet

import (
	"context"
	"fmt"
	"net/netip"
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

// replica is one replica as the cache shows it during one reconcile.
type replica struct {
	index int
	// set and pod are nil if they do not exist. They are the cache's own, and must not be changed.
	set   *appsv1.StatefulSet
	pod   *corev1.Pod
	state records.State
	// dead is set once the tailnet is known to have dropped the device.
	dead bool
	// lockedOut is set while Tailnet Lock keeps the device from its peers.
	lockedOut bool
	// stopped is set if the replica is to have no Pod for now, and its Secrets are to stay as they are.
	stopped bool
	// staticEndpoints are the ones that it was last given.
	staticEndpoints []netip.AddrPort
}

func (f *fleet) observe(ctx context.Context, index int) (*replica, error) {
	r := &replica{index: index, staticEndpoints: f.memory(index).staticEndpoints}
	var err error
	r.set, err = kube.Find[appsv1.StatefulSet](ctx, f.client, f.options.Namespace, f.id.ReplicaName(index), client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	r.pod, err = kube.Find[corev1.Pod](ctx, f.client, f.options.Namespace, f.id.PodName(index), client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	r.state, err = f.readState(ctx, f.client, index)
	r.lockedOut = f.lockedOut(r) != nil
	return r, err
}

func (f *fleet) readState(ctx context.Context, from client.Reader, index int) (records.State, error) {
	secret, err := kube.Find[corev1.Secret](ctx, from, f.options.Namespace, f.id.StateName(index), client.UnsafeDisableDeepCopy)
	return records.ParseState(secret), err
}

// Observe returns the fleet as it is, and changes nothing.
func (m *Manager) Observe(ctx context.Context, id fleetid.ID) (Status, error) {
	status := Status{ID: id, Approval: Approval{Skipped: true}}
	f, err := m.find(ctx, id)
	if f == nil {
		return status, err
	}
	for i := range f.ledger.Replicas {
		r, err := f.observe(ctx, i)
		if err != nil {
			return status, err
		}
		r.dead = f.ledger.Replicas[i].Removing
		status.Replicas = append(status.Replicas, f.statusOf(r))
	}
	return status, nil
}

// readySince returns when the Pod became ready, if it is ready and not stopping.
func (r *replica) readySince() (time.Time, bool) {
	if r.pod == nil || r.pod.DeletionTimestamp != nil || r.pod.Status.Phase != corev1.PodRunning {
		return time.Time{}, false
	}
	for _, c := range r.pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.LastTransitionTime.Time, c.Status == corev1.ConditionTrue
		}
	}
	return time.Time{}, false
}

func (r *replica) runsProxy() bool { return workload.RunsProxy(r.pod) }

// loggedIn reports whether the present Pod, which must exist, has written of a device that lives.
func (r *replica) loggedIn() bool {
	return !r.dead && r.state.Identity() != "" && r.state.PodUID == string(r.pod.UID)
}

func (r *replica) acknowledged() bool {
	return r.pod != nil && r.state.Ack != nil && r.state.Ack.PodUID == string(r.pod.UID)
}

// serving reports whether the present Pod, by its own word, can carry traffic.
func (r *replica) serving() bool {
	if _, ready := r.readySince(); !ready || !r.loggedIn() {
		return false
	}
	return !r.runsProxy() || (r.acknowledged() && !r.state.Ack.Stopping)
}

func (f *fleet) statusOf(r *replica) ReplicaStatus {
	s := r.status()
	s.Unapproved = f.memory(r.index).unapproved
	return s
}

func (r *replica) status() ReplicaStatus {
	s := ReplicaStatus{Serving: r.serving(), StaticEndpoints: r.staticEndpoints}
	if !r.dead && r.state.Identity() != "" {
		s.FQDN, s.Addresses = r.state.FQDN, r.state.Addresses
		if have := r.state.Prefs; have != nil {
			s.Routes, s.AppConnector, s.RelayEndpoints = have.AdvertiseRoutes, have.AppConnector.Advertise, have.RelayServerStaticEndpoints
		}
	}
	if r.pod == nil {
		return s
	}
	s.PodName, s.PodUID, s.NodeName = r.pod.Name, string(r.pod.UID), r.pod.Spec.NodeName
	s.Forward, s.KilledForMemory = workload.TargetOf(r.pod), killedForMemory(r.pod)
	s.LoggedIn = r.loggedIn() && r.pod.DeletionTimestamp == nil && podFault(r.pod) == ""
	for _, ip := range r.pod.Status.PodIPs {
		if addr, err := netip.ParseAddr(ip.IP); err == nil {
			s.PodIPs = append(s.PodIPs, addr)
		}
	}
	if r.runsProxy() && r.acknowledged() {
		s.Ack = r.state.Ack
	}
	return s
}

// loginPatience is how long a running Pod may take to log in before that is worth a warning.
const loginPatience = time.Minute

// whyNotServing names the step that a replica is at.
func (r *replica) whyNotServing() *condition.Problem {
	if r.pod == nil {
		return condition.Waiting(reasons.PodsPending, "replica %d has no Pod yet", r.index)
	}
	pod := fmt.Sprintf("Pod %s/%s", r.pod.Namespace, r.pod.Name)
	if r.pod.DeletionTimestamp != nil {
		return condition.Waiting(reasons.PodsPending, "%s is restarting", pod)
	}
	if fault := podFault(r.pod); fault != "" {
		return condition.Failure(reasons.PodsPending, "%s %s", pod, fault)
	}
	if r.pod.Status.Phase != corev1.PodRunning {
		return condition.Waiting(reasons.PodsPending, "%s is starting", pod)
	}
	if left := loginPatience - time.Since(r.pod.CreationTimestamp.Time); left > 0 {
		return condition.Waiting(reasons.PodsPending, "%s is logging in", pod).Retry(left)
	}
	return condition.Failure(reasons.PodsPending, "%s is not on the tailnet; read its log, and check that it can reach the control server",
		pod)
}

// podFault says what keeps a Pod from running, in words that stay the same from one retry to the next.
func podFault(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return "cannot be scheduled: " + c.Message
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for _, c := range statuses {
			if c.State.Waiting == nil {
				continue
			}
			switch c.State.Waiting.Reason {
			case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName":
				return fmt.Sprintf("cannot pull image %s; check its name and the ProxyClass's imagePullSecrets", c.Image)
			case "CrashLoopBackOff":
				if !killedForMemory(pod).IsZero() {
					return "keeps being killed for memory; " + memoryFix
				}
				return fmt.Sprintf("keeps failing; read the previous log of its container %s", c.Name)
			case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
				return "cannot start: " + c.State.Waiting.Message
			}
		}
	}
	return ""
}
