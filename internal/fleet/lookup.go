package fleet

import (
	"context"
	"time"

	"github.com/tailspan/tailspan/internal/tailnet"
)

const (
	// lookupTimeout bounds how long a slow API can hold up a status that needs nothing from it.
	lookupTimeout = 3 * time.Second
	// failureMemory spaces out look-ups that fail.
	failureMemory = 10 * time.Second
)

// lookup remembers the answer to a question, so that a burst of reconciles asks it once.
type lookup[T any] struct {
	question string
	asked    time.Time
	value    T
	err      error
	answered bool
}

// get returns an answer no older than maxAge. While the API is unavailable, the last real answer stands.
func (l *lookup[T]) get(ctx context.Context, question string, maxAge time.Duration, ask func(context.Context) (T, error)) (T, error) {
	if l.question != question {
		*l = lookup[T]{question: question}
	}
	if l.err != nil {
		maxAge = min(maxAge, failureMemory)
	}
	if time.Since(l.asked) < maxAge {
		return l.value, l.err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	value, err := ask(ctx)
	passing := tailnet.Is(err, tailnet.Unavailable) || tailnet.Is(err, tailnet.Throttled)
	if !passing || !l.answered {
		l.value, l.err, l.answered = value, err, !passing
	}
	l.asked = time.Now()
	return l.value, l.err
}

// expire makes the next get ask again.
func (l *lookup[T]) expire() { l.asked = time.Time{} }
