// Package condition turns what a reconciler found into conditions and Events.
package condition

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/status/reasons"
)

const (
	maxReasonBytes  = 128
	maxMessageBytes = 4096
	// The API server refuses an Event with a longer note.
	maxNoteBytes = 1024
)

// A proxy's reason must not be able to make a status unwritable.
var validReason = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)

// Of returns a condition that is false with the problem, or true with reason and message if there is none.
func Of(conditionType string, p *Problem, reason, message string) metav1.Condition {
	c := metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: message}
	if p != nil {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, p.Reason, p.Message
	}
	if len(c.Reason) > maxReasonBytes || !validReason.MatchString(c.Reason) {
		c.Reason = reasons.ReconcileError
	}
	c.Message = clip(c.Message, maxMessageBytes)
	return c
}

// Reporter sets conditions and records an Event when one turns to a new problem.
type Reporter struct {
	Events events.EventRecorder
}

// Set records a condition built as by Of in conditions, which belong to obj.
func (r Reporter) Set(obj client.Object, conditions *[]metav1.Condition, conditionType string, p *Problem, reason, message string) {
	c := Of(conditionType, p, reason, message)
	c.ObservedGeneration = obj.GetGeneration()
	old := meta.FindStatusCondition(*conditions, conditionType)
	switch {
	case p == nil:
	case !p.Waiting && (old == nil || old.Reason != c.Reason || old.Message != c.Message):
		r.Warn(obj, c.Reason, c.Message)
	case p.Waiting && old != nil && old.Status == metav1.ConditionTrue:
		r.Events.Eventf(obj, nil, corev1.EventTypeNormal, c.Reason, "Reconcile", "%s", clip(c.Message, maxNoteBytes))
	}
	meta.SetStatusCondition(conditions, c)
}

// Warn records a warning on obj.
func (r Reporter) Warn(obj client.Object, reason, message string) {
	r.Events.Eventf(obj, nil, corev1.EventTypeWarning, reason, "Reconcile", "%s", clip(message, maxNoteBytes))
}

// WarnOf records a warning on obj about a related object. Of warnings that differ in their message alone, the
// recorder keeps only the first.
func (r Reporter) WarnOf(obj, related client.Object, reason, action, message string) {
	r.Events.Eventf(obj, related, corev1.EventTypeWarning, reason, action, "%s", clip(message, maxNoteBytes))
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-3], "") + "..."
}
