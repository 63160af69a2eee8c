package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/load/probe"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/matrix/matrixview"
)

// hintWait is how long after it starts to open a model a command may still wait, to tell of a GPU that it does not use.
const hintWait = 2 * time.Second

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
	if _, unbuilt := registry.Backend(api); unbuilt != nil || api == matrix.CPU || !a.process.canSpawn() {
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
		return probe.Answer{API: api, Reason: fmt.Sprintf("its driver crashed the process that asked it (%v)", o.err)}
	case <-ctx.Done():
		return probe.Answer{API: api, Reason: "its driver gave no answer"}
	}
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

// lookForGPUs looks for them while a model opens, if the choice of device is automatic. The
// library loads no driver that the matrix does not admit. Call the result once, with the model or nil.
func (a *app) lookForGPUs(ctx context.Context) (suggest func(*jacquard.Model)) {
	if a.looked || !isAuto(a.model.device) || a.model.gpuLayers == 0 {
		return func(*jacquard.Model) {}
	}
	a.looked = true
	ctx, stop := context.WithCancel(ctx)
	var resolver *resolve.Resolver
	found, late := make(chan []probe.Answer, 1), time.AfterFunc(hintWait, stop)
	go func() {
		var err error
		if resolver, err = a.resolver(); err != nil {
			found <- nil // opening the model reports it
			return
		}
		found <- probe.Each(resolver.Matrix().GPUBackends(resolver.Registry()), func(api string) probe.Answer {
			return a.probe(ctx, resolver.Registry(), api)
		})
	}()
	return func(model *jacquard.Model) {
		defer late.Stop()
		defer stop()
		if model == nil || model.Plan().Device.API != matrix.CPU {
			return
		}
		if probes := <-found; probes != nil {
			a.suggestGPU(resolver, probe.NewSurvey(resolver, probes), model.Plan())
		}
	}
}

// suggestGPU prints the command that tries the first GPU which is not admitted.
func (a *app) suggestGPU(resolver *resolve.Resolver, survey *probe.Survey, plan *resolve.Plan) {
	gpu, ok := lo.Find(survey.Devices, func(d probe.Found) bool {
		return d.CanRun() && !d.Emulated && !probe.Admits(resolver, d.Device.Device, plan.Model, plan.Run)
	})
	if !ok {
		return
	}
	newLogger(a.Err).Info(fmt.Sprintf("Running on the CPU, since the matrix does not admit %s for %s (family %s).\n"+
		"  To try it:   %s\n  To admit it: %s",
		gpu.API, matrixview.Product(gpu.Device), gpu.Family, commandLine(withDevice(a.args, gpu.ID)...),
		commandLine("qualify", "-m", a.model.model, "--device", gpu.ID, gpu.API, "--write")))
}

// withDevice puts the flag after any other of its name, and ahead of a "--".
func withDevice(args []string, id string) []string {
	end := lo.IndexOf(args, "--")
	if end < 0 {
		end = len(args)
	}
	return lo.Splice(args, end, "--device", id)
}

var needsNoQuotes = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// commandLine spells a jacquard command for a POSIX shell.
func commandLine(args ...string) string {
	return "jacquard " + strings.Join(lo.Map(args, func(arg string, _ int) string {
		return lo.Ternary(needsNoQuotes.MatchString(arg), arg, "'"+strings.ReplaceAll(arg, "'", `'\''`)+"'")
	}), " ")
}
