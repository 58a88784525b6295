package fleet

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailspan/tailspan/internal/fleet/workload"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/kube/names"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
	"github.com/tailspan/tailspan/internal/tailnet"
)

const (
	// settleTime lets peers and kube-proxy learn of a new Pod before the next one stops.
	// The new Pod calls its peers each second until they leave the old path, and the time of its readiness is rounded down.
	settleTime = routes.OldPathTime + 2*time.Second
	// missingPodPatience is how long a StatefulSet may be without a Pod before the API server is asked why.
	missingPodPatience = 5 * time.Second
	nudgeInterval      = 2 * time.Second
	annotationConfig   = "tailspan.dev/config"
	maxNudges          = 6
	// rouseAfter is the number of prompts after which the kubelet is not what holds a config up.
	rouseAfter = 3
)

// rollout lets one serving replica restart at a time.
type rollout struct {
	replicas []*replica
	// taken is set once a restart has begun in this reconcile.
	taken bool
	// wait is when a restart that is held back by time alone can begin.
	wait time.Duration
}

func (r *replica) runsTemplate() bool {
	return r.set != nil && r.pod != nil && workload.VersionOf(r.pod) == workload.VersionOf(&r.set.Spec.Template)
}

func (roll *rollout) mayRestart(r *replica) bool {
	if !r.serving() || r.lockedOut {
		return true
	}
	if roll.taken {
		return false
	}
	for _, other := range roll.replicas {
		if other == r {
			continue
		}
		if !other.serving() || other.lockedOut || !other.runsTemplate() {
			return false
		}
		since, _ := other.readySince()
		if left := min(settleTime-time.Since(since), settleTime); left > 0 {
			roll.wait = left
			return false
		}
	}
	roll.taken = !roll.aloneReaches(r)
	return roll.taken
}

// aloneReaches reports whether a replica reaches an egress target that none of the others does. A Pod is ready
// once it has tried its targets, so one that has moved to a node with no way to them is ready too.
func (roll *rollout) aloneReaches(r *replica) bool {
	missedBy := map[string]int{}
	for _, each := range roll.replicas {
		if !each.acknowledged() {
			continue
		}
		for _, failed := range each.state.Ack.Failed {
			for _, route := range failed.Routes {
				if each == r {
					missedBy[route] += len(roll.replicas)
				} else if failed.Reason == reasons.TargetUnreachable {
					missedBy[route]++
				}
			}
		}
	}
	return slices.Contains(slices.Collect(maps.Values(missedBy)), len(roll.replicas)-1)
}

func (f *fleet) applyStatefulSet(ctx context.Context, p *plan, r *replica, want *appsv1.StatefulSet, roll *rollout) error {
	template := workload.VersionOf(&want.Spec.Template)
	if r.set != nil && workload.VersionOf(&r.set.Spec.Template) != template {
		if !roll.mayRestart(r) {
			if roll.aloneReaches(r) {
				return condition.Failure(reasons.Updating,
					"replica %d is not restarted while it reaches a target that no other does; check the other Pods' way to the tailnet", r.index)
			}
			return condition.Waiting(reasons.Updating, "restarting the replicas one at a time with new Pod settings")
		}
		logf.FromContext(ctx).Info("Restarting a replica with new Pod settings", "replica", r.index, "image",
			want.Spec.Template.Spec.Containers[0].Image)
	}
	if err := f.store.Apply(ctx, want); err != nil {
		return err
	}
	if f.id.Parent.Namespace != "" {
		f.ledger.Class = p.namedClass
		f.ledger.Labels, f.ledger.Annotations = slices.Sorted(maps.Keys(p.Metadata.Labels)), slices.Sorted(maps.Keys(p.Metadata.Annotations))
	}
	if r.serving() && workload.VersionOf(r.pod) != template {
		return condition.Waiting(reasons.Updating, "restarting the replicas one at a time with new Pod settings")
	}
	if r.pod == nil {
		roll.wait = missingPodPatience
	}
	return nil
}

// builtSet is a replica's StatefulSet, and the plan that it was made from.
type builtSet struct {
	plan workload.Plan
	set  *appsv1.StatefulSet
}

// statefulSet returns the one that a replica is to have. Its maps and lists must not be changed. A pool has several passes for each
// change of a route, all with one plan. Dedicated devices have few, and are too many to keep a copy for each.
func (f *fleet) statefulSet(p *plan, index int) *appsv1.StatefulSet {
	if f.id.Parent.Namespace != "" {
		return p.StatefulSet(index)
	}
	m := f.memory(index)
	if m.built == nil || !reflect.DeepEqual(&m.built.plan, &p.Plan) {
		m.built = &builtSet{p.Plan, p.StatefulSet(index)}
	}
	return new(*m.built.set)
}

// tryPod asks the API server whether it would take the replica's Pod: before a working Pod is given up for it,
// before a privileged one is tried, and when one fails to appear. A StatefulSet tells none of this in its status.
func (f *fleet) tryPod(ctx context.Context, r *replica, template *corev1.PodTemplateSpec) error {
	replacing := r.set != nil && workload.VersionOf(&r.set.Spec.Template) != workload.VersionOf(template)
	missing := r.set != nil && r.pod == nil && time.Since(r.set.CreationTimestamp.Time) > missingPodPatience
	if !replacing && !missing && (r.set != nil || workload.Privileges(template) == "") {
		return nil
	}
	pod := (&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}).DeepCopy()
	pod.Namespace, pod.Name = f.options.Namespace, f.id.ReplicaName(r.index)+"-check"
	_, err := f.memory(r.index).admission.Read(ctx, workload.VersionOf(template), time.Minute, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, f.client.Create(ctx, pod, client.DryRunAll)
	})
	switch {
	case !kube.IsRefusal(err) && !apierrors.IsBadRequest(err):
		return nil
	case kube.IsOverQuota(err) && !missing:
		// The Pod that it replaces will make room.
		return nil
	case apierrors.IsForbidden(err) && workload.Privileges(template) != "":
		return condition.Failure(reasons.PodRejected, "kernel mode needs privileges that namespace %s does not allow (%w); install the "+
			"kernel-mode overlay, or label the namespace pod-security.kubernetes.io/enforce=privileged", f.options.Namespace, err).
			Retry(tailnet.FailureMemory)
	}
	return condition.Failure(reasons.PodRejected, "the API server refuses the Pod; correct the ProxyClass or the namespace's policy: %w", err).
		Retry(tailnet.FailureMemory)
}

// nudge counts the prompts that a Pod has had for one config.
type nudge struct {
	digest string
	count  int
	at     time.Time
}

// rouse alters a config that the stock image has overlooked, but not its meaning. The image reloads only a file that changes,
// and begins to watch it some time after it has read it.
func (f *fleet) rouse(p *plan, r *replica, config *corev1.Secret) *corev1.Secret {
	file, stock := config.Data[workload.StockConfigKey]
	if n := f.memory(r.index).nudged; stock && n.count >= rouseAfter && n.digest == p.digest(r) && r.serving() && !p.configApplied(r) {
		config.Data[workload.StockConfigKey] = append(file, '\n')
	}
	return config
}

func (p *plan) digest(r *replica) string { return names.Hash(fmt.Sprint(p.settings(r))) }

// deliverConfig reports a serving Pod that has not taken its settings yet. The stock image reads them from a
// volume, which the kubelet refreshes about once a minute, or at once when the Pod changes.
func (f *fleet) deliverConfig(ctx context.Context, p *plan, r *replica) error {
	if !r.serving() || p.configApplied(r) {
		return nil
	}
	waiting := condition.Waiting(reasons.Updating, "waiting for replica %d to take its new settings", r.index)
	if r.runsProxy() {
		return waiting
	}
	n := &f.memory(r.index).nudged
	if digest := p.digest(r); n.digest != digest {
		*n = nudge{digest: digest}
	}
	if n.count >= maxNudges {
		return waiting
	}
	// The kubelet may act on the Pod before it has seen the Secret change, so one prompt is not always enough.
	if time.Since(n.at) >= nudgeInterval {
		n.count, n.at = n.count+1, time.Now()
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%s-%d"}}}`, annotationConfig, n.digest, n.count)
		if err := f.client.Patch(ctx, r.pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return waiting.Retry(nudgeInterval)
}
