package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/load/probe"
	"github.com/jacquard/jacquard/internal/matrix"
)

func (a *app) devicesCommand() *cobra.Command {
	return a.withFiles(&cobra.Command{
		Use:     "devices",
		Short:   "List this machine's devices, and say why each other back end has none",
		Example: "  resolve devices\n  resolve devices --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			resolver, err := a.resolver()
			if err != nil {
				return err
			}
			survey := probe.NewSurvey(resolver, probe.Each(probe.Backends(resolver), func(api string) probe.Answer {
				return a.probe(cmd.Context(), resolver.Registry(), api)
			}))
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			return a.show(survey, func() { a.view.Survey(survey) })
		},
	})
}

// probe asks a GPU's back end in a child, so that a broken driver is one more reason for having no device.
func (a *app) probe(ctx context.Context, registry *plugin.Registry, api string) probe.Answer {
	backend, unbuilt := registry.Backend(api)
	// A machine with no driver pays for no process.
	driver, knows := backend.(interface{ Missing() bool })
	if unbuilt != nil || api == matrix.CPU || !a.process.canSpawn() || knows && driver.Missing() {
		return probe.One(ctx, registry, api)
	}
	ctx, cancel := context.WithTimeout(ctx, probe.Deadline+lastWait)
	defer cancel()
	select {
	case o := <-background(a.process.child(ctx, childTask{Probe: api}).Output):
		// A driver may print too, or crash as the process ends.
		for line := range bytes.Lines(o.value) {
			if p := (probe.Answer{}); json.Unmarshal(line, &p) == nil && p.API == api {
				return p
			}
		}
		if _, ran := errors.AsType[*exec.ExitError](o.err); o.err != nil && !ran {
			return probe.Answer{API: api, Reason: fmt.Sprintf("no process could be started to ask its driver (%v)", o.err)}
		}
		if ctx.Err() == nil && endedFromOutside(o.err) {
			return probe.Answer{API: api, Reason: fmt.Sprintf("the process that asked its driver was ended (%v)", o.err)}
		}
		if ctx.Err() == nil {
			return probe.Answer{API: api, Reason: fmt.Sprintf("its driver crashed the process that asked it (%v)", o.err), Fault: resolve.TrialCrashed}
		}
	case <-ctx.Done():
	}
	return probe.Hung(api)
}

// printProbe is the child's side of probe.
func printProbe(ctx context.Context, plugins []plugin.Plugin, api string) int {
	registry, err := plugin.NewRegistry(withDrivers(plugins)...)
	if err == nil {
		text, _ := json.Marshal(probe.One(ctx, registry, api)) // facts always encode
		_, err = fmt.Fprintf(os.Stdout, "\n%s\n", text)
	}
	return lo.Ternary(err == nil, exitOK, exitFailure)
}
