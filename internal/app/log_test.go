package app

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

func TestEachLoggerKeepsItsOwnFields(t *testing.T) {
	var out strings.Builder
	parent := NewLogger(zap.WriteTo(&out)).WithValues("controller", "pool")
	first, second := parent.WithValues("object", "a"), parent.WithValues("object", "b")
	first.Info("one", "replica", 1)
	second.V(1).Info("below the level")
	second.Info("two")
	parent.Info("three")
	NewWithT(t).Expect(strings.Split(strings.TrimSpace(out.String()), "\n")).To(HaveExactElements(
		HaveSuffix(`"msg":"one","controller":"pool","object":"a","replica":1}`),
		HaveSuffix(`"msg":"two","controller":"pool","object":"b"}`),
		HaveSuffix(`"msg":"three","controller":"pool"}`),
	))
}
