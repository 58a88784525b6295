package app

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"go.uber.org/zap/zapcore"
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

func TestAFloodLosesNoLine(t *testing.T) {
	var out strings.Builder
	log := NewLogger(zap.WriteTo(&out))
	for range 1000 {
		log.Info("refused")
	}
	NewWithT(t).Expect(strings.Count(out.String(), `"msg":"refused"`)).To(Equal(1000))
}

func TestTheLevelDecidesWhatIsLogged(t *testing.T) {
	for level, want := range map[zapcore.Level]int{zapcore.ErrorLevel: 1, zapcore.InfoLevel: 2, zapcore.DebugLevel: 3, -3: 5} {
		var out strings.Builder
		log := NewLogger(zap.WriteTo(&out), zap.Level(level)).WithValues("object", "a").WithName("pool")
		log.Error(nil, "line")
		for verbosity := range 5 {
			log.V(verbosity).Info("line")
		}
		NewWithT(t).Expect(strings.Count(out.String(), `"logger":"pool","msg":"line","object":"a"`)).To(Equal(want), "level %d", level)
	}
}
