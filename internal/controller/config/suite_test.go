package config_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"

	"github.com/tailspan/tailspan/test/env"
)

var e *env.Env

func TestConfig(t *testing.T) { env.Run(t, "Config") }

var _ = BeforeSuite(func() { e = env.Start() })
