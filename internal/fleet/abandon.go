package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/tailnet"
)

// The reasons of the Events about a clean-up that the tailnet does not allow.
const (
	ReasonCleanupBlocked = "CleanupBlocked"
	ReasonAbandoned      = "Abandoned"
)

const (
	// blockedRetry is how soon an annotation is noticed on an object that no watch covers.
	blockedRetry = 15 * time.Second
	// maxListBytes leaves room for the rest of an Event's note.
	maxListBytes = 600
)

// parentVersions holds the API version of each kind that can have a fleet.
var parentVersions = map[string]string{
	"Connector": "connector.tailspan.dev/v1alpha1", "PeerRelay": "peerrelay.tailspan.dev/v1alpha1",
	"IngressPool": "ingress.tailspan.dev/v1alpha1",
	"EgressPool":  "egress.tailspan.dev/v1alpha1", "EgressTarget": "egress.tailspan.dev/v1alpha1",
	"Service": "v1", "Ingress": "networking.k8s.io/v1", "Gateway": "gateway.networking.k8s.io/v1",
}

// blockedByTailnet tells a clean-up that the tailnet fails from one that only has to wait.
func blockedByTailnet(p *condition.Problem) bool {
	return p != nil && !p.Waiting && (p.Reason == tailnet.ReasonUnavailable || p.Reason == tailnet.ReasonRejected)
}

// AbandonOutside is for an owner that is going and has met a problem in removing what it recorded in Outside. If the
// tailnet is the cause and the user has asked for it, the record is dropped, to be listed in the Event that Remove
// ends with, and the result is nil. Otherwise it is the problem, with the way out. Parent calls it by itself.
func (m *Manager) AbandonOutside(ctx context.Context, id ID, problem *condition.Problem) *condition.Problem {
	if !blockedByTailnet(problem) {
		return problem
	}
	f, err := m.find(ctx, id)
	if err != nil || f == nil || f.ledger.Outside.IsZero() {
		return problem
	}
	if !f.mayAbandon(ctx) {
		return f.blocked(ctx, problem)
	}
	for _, s := range f.ledger.Outside.Services {
		f.leaveBehind("Tailscale Service svc:" + s.Label)
	}
	if dns := f.ledger.Outside.SplitDNS; dns != nil {
		f.leaveBehind("split DNS for " + dns.Domain)
	}
	f.ledger.Outside = Outside{}
	return condition.From(f.save(ctx))
}

// abandonDevice notes what a replica leaves on the tailnet. It reports false if the user has not asked for that.
func (f *fleet) abandonDevice(ctx context.Context, index int, cause error) bool {
	if !f.leaving || !blockedByTailnet(tailnet.Problem(cause)) || !f.mayAbandon(ctx) {
		return false
	}
	rec := &f.ledger.Replicas[index]
	if rec.DeviceID != "" {
		f.leaveBehind(fmt.Sprintf("device %s (%s)", cmp.Or(rec.Name, rec.Hostname), rec.DeviceID))
	} else {
		f.leaveBehind(fmt.Sprintf("device %s (if it had joined)", rec.Hostname))
	}
	if rec.KeyID != "" {
		f.leaveBehind("auth key " + rec.KeyID)
	}
	return true
}

func (f *fleet) leaveBehind(what string) {
	if !slices.Contains(f.ledger.LeftBehind, what) {
		f.ledger.LeftBehind = append(f.ledger.LeftBehind, what)
	}
}

// mayAbandon looks for the annotation on the parent, the Tailnet and the ledger, which outlives the other two.
func (f *fleet) mayAbandon(ctx context.Context) bool {
	ledger := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: f.id.LedgerName()}}
	return slices.ContainsFunc(append(f.concerned(ctx), existing(ctx, f.Client, ledger)...), func(obj client.Object) bool {
		return obj.GetAnnotations()[common.AnnotationAbandon] == yes
	})
}

// concerned returns the fleet's Tailnet and parent, less any that cannot be read.
func (f *fleet) concerned(ctx context.Context) []client.Object {
	parent := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: parentVersions[f.id.Parent.Kind], Kind: f.id.Parent.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: f.id.Parent.Namespace, Name: f.id.Parent.Name},
	}
	return append(existing(ctx, f.Client, f.tailnetObject()), existing(ctx, f.Live, parent)...)
}

func (f *fleet) tailnetObject() client.Object {
	return &configv1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: f.ledger.Tailnet}}
}

// existing reads obj, and returns a list of it or of nothing.
func existing(ctx context.Context, from client.Reader, obj client.Object) []client.Object {
	if from.Get(ctx, client.ObjectKeyFromObject(obj), obj) != nil {
		return nil
	}
	return []client.Object{obj}
}

// blocked adds the way out to a problem that the tailnet causes. It also tells the Tailnet, or else the ledger,
// since the parent may be gone.
func (f *fleet) blocked(ctx context.Context, p *condition.Problem) *condition.Problem {
	if !blockedByTailnet(p) || strings.Contains(p.Message, common.AnnotationAbandon) {
		return p
	}
	p = condition.Failure(p.Reason, "%s. If the credentials are gone for good, annotate %s, Tailnet %s or ConfigMap %s/%s with %s=true "+
		"to leave the devices behind", p.Message, f.id.Parent, f.ledger.Tailnet, f.Namespace, f.id.LedgerName(), common.AnnotationAbandon).
		Retry(min(cmp.Or(p.RetryAfter, blockedRetry), f.Resync))
	if f.lastBlocked != p.Message {
		f.lastBlocked = p.Message
		on := append(existing(ctx, f.Client, f.tailnetObject()), f.ledgerObject())
		f.Reporter.WarnOf(on[0], f.ledgerObject(), ReasonCleanupBlocked, "Remove", fmt.Sprintf("cannot clean up after %s: %s", f.id, p.Message))
	}
	return p
}

func (f *fleet) ledgerObject() client.Object {
	return &corev1.ConfigMap{ObjectMeta: f.meta(f.id.LedgerName())}
}

// reportLeftBehind lists what was abandoned, in as many Events as that takes.
func (f *fleet) reportLeftBehind(ctx context.Context) {
	left := f.ledger.LeftBehind
	if len(left) == 0 {
		return
	}
	f.ledger.LeftBehind = nil
	logf.FromContext(ctx).Info("Leaving things on the tailnet", "tailnet", f.ledger.Tailnet, "left", left)
	concerned := f.concerned(ctx)
	if len(concerned) == 0 {
		concerned = []client.Object{f.ledgerObject()}
	}
	for part := 1; len(left) > 0; part++ {
		count, size := 0, 0
		for ; count < len(left) && size < maxListBytes; count++ {
			size += len(left[count]) + len(", ")
		}
		message := fmt.Sprintf("left on Tailnet %q, to be removed in its admin console: %s", f.ledger.Tailnet, strings.Join(left[:count], ", "))
		for _, obj := range concerned {
			f.Reporter.WarnOf(obj, f.ledgerObject(), ReasonAbandoned, fmt.Sprint("Abandon", part), message)
		}
		left = left[count:]
	}
}

// LedgerTailnet returns the Tailnet and the parent of a ConfigMap that is a fleet's ledger, and otherwise "".
func LedgerTailnet(cm *corev1.ConfigMap) (name string, parent kube.Ref) {
	id, ok := IDOf(cm)
	if !ok || cm.Name != id.LedgerName() {
		return "", kube.Ref{}
	}
	l, _ := decodeLedger(cm)
	return l.Tailnet, id.Parent
}
