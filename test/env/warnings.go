package env

import (
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type warningLog []string

func (w *warningLog) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// Warnings returns what admission warns of when write is tried as a dry run.
func (e *Env) Warnings(write func(dryRun client.Client) error) ([]string, error) {
	var warnings warningLog
	config := rest.CopyConfig(e.Config)
	config.WarningHandler = &warnings
	dryRun, err := client.New(config, client.Options{Scheme: e.Client.Scheme(), Mapper: e.Client.RESTMapper(), DryRun: new(true)})
	if err == nil {
		err = write(dryRun)
	}
	return warnings, err
}
