// Package condition turns what a reconciler found into conditions and Events.
package condition

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reasons that several kinds share.
const (
	ReasonInvalid = "InvalidSpec"
	ReasonError   = "ReconcileError"
)

const (
	maxMessageBytes = 4096
	// The API server refuses an Event with a longer note.
	maxNoteBytes = 1024
	errorRetry   = 2 * time.Second
)

// A proxy's reason must not be able to make a status unwritable.
var validReason = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,127}$`)

// Problem is the step that keeps an object from working, and what to do about it.
type Problem struct {
	Reason  string
	Message string
	// Waiting marks a step that passes by itself in the normal course of things. It gets no warning.
	Waiting bool
	// RetryAfter is set if no watch would tell that the problem is gone.
	RetryAfter time.Duration
}

func (p *Problem) Error() string { return p.Message }

// Failure returns a problem that someone must act on.
func Failure(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Waiting returns a problem that passes by itself.
func Waiting(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...), Waiting: true}
}

// Invalid returns the problem of an object that fails validation, or nil if errs is empty.
func Invalid(errs field.ErrorList) *Problem {
	if len(errs) == 0 {
		return nil
	}
	return Failure(ReasonInvalid, "%v", errs.ToAggregate())
}

// Retry sets when to look again.
func (p *Problem) Retry(after time.Duration) *Problem {
	p.RetryAfter = after
	return p
}

// From returns the problem in err, wrapping an unforeseen error as one to retry. It returns nil for nil.
func From(err error) *Problem {
	if err == nil {
		return nil
	}
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	return Failure(ReasonError, "%v", err).Retry(errorRetry)
}

// Of returns a condition that is false with the problem, or true with reason and message if there is none.
func Of(conditionType string, p *Problem, reason, message string) metav1.Condition {
	c := metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: message}
	if p != nil {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, p.Reason, p.Message
	}
	if !validReason.MatchString(c.Reason) {
		c.Reason = ReasonError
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

// Timeless returns the problem without its time to retry, for those who only report it. It returns nil for nil.
func (p *Problem) Timeless() *Problem {
	if p == nil {
		return nil
	}
	return &Problem{Reason: p.Reason, Message: p.Message, Waiting: p.Waiting}
}
