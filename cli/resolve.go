package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/matrix/matrixview"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

const whatIfUsage = `auto, a back end, or hardware that is not here: a family, an architecture, "Apple M6", or a JSON entry`

// Resolve is the resolve command, with plugins beside the built-in ones.
func Resolve(ctx context.Context, args []string, streams IO, plugins ...plugin.Plugin) int {
	r := newResolveApp(streams, plugins)
	return r.execute(ctx, r.rootCommand(), args)
}

func (r *resolveApp) rootCommand() *cobra.Command {
	root := r.asRoot(r.withQuestion(&cobra.Command{
		Use:   "resolve",
		Short: "Show which features are on for a device and a model, and why",
		Example: "  resolve\n" +
			"  resolve --device rdna3 -m qwen3.6-tq4\n" +
			`  resolve --device '{"api": "hip", "arch": "gfx1300"}' --json`,
		RunE: func(*cobra.Command, []string) error {
			plan, err := r.resolve()
			if err != nil {
				return err
			}
			return r.show(plan, func() { r.view.Plan(plan, r.model.model) })
		},
	}))
	root.AddCommand(r.explainCommand(), r.devicesCommand(), r.admitCommand(), r.diffCommand(), r.lintCommand(), r.gridCommand(), r.switchesCommand())
	return root
}

// resolveApp is what the subcommands of resolve share.
type resolveApp struct {
	app
	env  environ.Snapshot
	view matrixview.Terminal
}

func newResolveApp(streams IO, plugins []plugin.Plugin) *resolveApp {
	env := environ.Read()
	return &resolveApp{app: *newApp(streams, plugins), env: env, view: newView(streams.Out, env)}
}

// withQuestion gives a command the flags that resolve reads.
func (r *resolveApp) withQuestion(cmd *cobra.Command) *cobra.Command {
	r.withModel(cmd)
	imagine(cmd.Flags().Lookup("device")).Usage = whatIfUsage
	imagine(cmd.Flags().Lookup("model")).Usage += ", or a profile such as gemma4"
	return cmd
}

// withFiles gives a command the flags that resolver reads.
func (r *resolveApp) withFiles(cmd *cobra.Command) *cobra.Command {
	r.plan.registerFiles(cmd.Flags())
	return cmd
}

func (r *resolveApp) resolve() (*resolve.Plan, error) {
	modelOptions, err := r.model.options()
	if err != nil {
		return nil, err
	}
	planOptions, err := r.plan.options(r.env)
	if err != nil {
		return nil, err
	}
	plan, err := jacquard.Resolve(r.model.model, r.baseOptions(slices.Concat(modelOptions, planOptions)...)...)
	return plan, blameFlags(err)
}

// blameFlags makes a flag that the resolver cannot understand wrong usage.
func blameFlags(err error) error {
	if bad, ok := errors.AsType[*resolve.SwitchError](err); ok && bad.Level == resolve.ByOption {
		return usageError(err)
	}
	return err
}

// show prints a result as JSON if that was asked for, and else for a person.
func (r *resolveApp) show(result any, forPerson func()) error {
	if r.json {
		return r.printJSON(result)
	}
	forPerson()
	return nil
}

func (r *resolveApp) explainCommand() *cobra.Command {
	return r.withQuestion(&cobra.Command{
		Use:               "explain FEATURE|BACKEND",
		Short:             "Show each requirement, switch and rule that went into a decision",
		Example:           "  resolve explain tq4_mmq --device rdna4\n  resolve explain cuda --device hopper",
		Args:              oneFeature,
		ValidArgsFunction: positional(r.choices(featureNames, backendNames)),
		RunE: func(_ *cobra.Command, args []string) error {
			plan, err := r.resolve()
			if err != nil {
				return err
			}
			explanation, err := plan.Explain(args[0])
			if err != nil {
				return usageError(err)
			}
			return r.show(explanation, func() { r.view.Explanation(plan, r.model.model, explanation) })
		},
	})
}

func oneFeature(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes the name of one feature; plain resolve lists them", cmd.Name())
	}
	return nil
}

func newView(out io.Writer, env environ.Snapshot) matrixview.Terminal {
	return matrixview.Terminal{Out: out, Color: isTerminal(out) && env.Vars["NO_COLOR"] == "" && env.Vars["TERM"] != "dumb"}
}
