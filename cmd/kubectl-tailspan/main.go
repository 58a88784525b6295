// kubectl-tailspan is the kubectl plugin.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // Kubeconfigs may name an auth provider.
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailspan/tailspan/internal/plugin"
)

func main() {
	logf.SetLogger(logr.Discard())
	args := os.Args[1:]
	// kubectl asks a program of this name for a plugin's completions, so a link to this one will do.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first interrupt lets a step end tidily. The second ends a read that does not heed it.
	context.AfterFunc(ctx, stop)
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	os.Exit(plugin.Run(ctx, args, streams, genericclioptions.NewConfigFlags(true)))
}
