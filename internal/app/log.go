package app

import (
	"cmp"
	"slices"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	ctrlzap "sigs.k8s.io/controller-runtime/pkg/log/zap"
)

// NewLogger returns the manager's logger.
func NewLogger(options ...ctrlzap.Opts) logr.Logger {
	// The call depth allows for lazySink's own methods.
	return logr.New(&lazySink{LogSink: ctrlzap.New(append(options, keepEveryLine)...).WithCallDepth(1).GetSink()})
}

// keepEveryLine keeps a flood of refusals from losing lines. controller-runtime samples unless the level is verbose, so it is
// given such a level, and the real one is applied on top.
func keepEveryLine(o *ctrlzap.Options) {
	if o.Development {
		return
	}
	o.ZapOpts = append(o.ZapOpts, zap.IncreaseLevel(cmp.Or(o.Level, zapcore.LevelEnabler(zap.InfoLevel))))
	o.Level = zap.LevelEnablerFunc(func(zapcore.Level) bool { return true })
}

// lazySink encodes a logger's values only when it logs. Every reconcile gets a logger of its own, and few use it.
type lazySink struct {
	logr.LogSink
	parent *lazySink
	values []any
}

// Init leaves alone the sink beneath, which has had its own.
func (*lazySink) Init(logr.RuntimeInfo) {}

func (s *lazySink) WithValues(values ...any) logr.LogSink { return &lazySink{s.LogSink, s, values} }

func (s *lazySink) WithName(name string) logr.LogSink {
	return &lazySink{LogSink: s.LogSink.WithName(name), parent: s}
}

func (s *lazySink) Info(level int, message string, values ...any) {
	s.LogSink.Info(level, message, s.before(values)...)
}

func (s *lazySink) Error(err error, message string, values ...any) {
	s.LogSink.Error(err, message, s.before(values)...)
}

func (s *lazySink) before(values []any) []any {
	for ; s != nil; s = s.parent {
		values = slices.Concat(s.values, values)
	}
	return values
}
