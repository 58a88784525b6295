package app

import (
	"slices"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	ctrlzap "sigs.k8s.io/controller-runtime/pkg/log/zap"
)

// NewLogger returns the manager's logger.
func NewLogger(options ...ctrlzap.Opts) logr.Logger {
	lazily := zap.WrapCore(func(c zapcore.Core) zapcore.Core { return lazyCore{Core: c} })
	return ctrlzap.New(append(options, ctrlzap.RawZapOpts(lazily))...)
}

// lazyCore encodes a logger's fields only when it logs. Every reconcile gets a logger of its own, and few use it.
type lazyCore struct {
	zapcore.Core
	fields []zapcore.Field
}

func (c lazyCore) With(fields []zapcore.Field) zapcore.Core {
	return lazyCore{c.Core, slices.Concat(c.fields, fields)}
}

func (c lazyCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return c.Core.With(c.fields).Check(entry, checked)
}
