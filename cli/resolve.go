package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
)

const whatIfUsage = `auto, a back end, or hardware that is not here: a family, an architecture, "Apple M6", or a JSON entry`

// Resolve is the resolve command, with plugins beside the built-in ones.
func Resolve(ctx context.Context, args []string, streams IO, plugins ...plugin.Plugin) int {
	a := newApp(streams, plugins)
	return a.execute(ctx, a.resolveCommand(), args)
}

func (a *app) resolveCommand() *cobra.Command {
	var all bool
	root := a.asRoot(a.withQuestion(&cobra.Command{
		Use:   "resolve",
		Short: "Show which features act on a device and a model, and why",
		Example: "  resolve\n" +
			"  resolve --device rdna3 -m qwen3.6-tq4\n" +
			`  resolve --device '{"api": "hip", "arch": "gfx1300"}' --json`,
		RunE: func(*cobra.Command, []string) error {
			plan, err := a.resolve()
			if err != nil {
				return err
			}
			return a.show(plan, func() { a.view.Plan(plan, a.model.model, all) })
		},
	}))
	root.Flags().BoolVar(&all, "all", false, "also show the features that are idle, off or cannot run; --json always does")
	root.AddCommand(a.explainCommand(), a.devicesCommand(), a.admitCommand(), a.diffCommand(), a.lintCommand(), a.gridCommand(), a.switchesCommand())
	return root
}

// withQuestion gives a command the flags that resolve reads.
func (a *app) withQuestion(cmd *cobra.Command) *cobra.Command {
	a.withModel(cmd)
	a.model.guessing.register(cmd.Flags())
	markWhatIf(cmd.Flags().Lookup("device")).Usage = whatIfUsage
	markWhatIf(cmd.Flags().Lookup("model")).Usage += ", or a profile such as gemma4"
	return cmd
}

// withFiles gives a command the flags that resolver reads.
func (a *app) withFiles(cmd *cobra.Command) *cobra.Command {
	a.plan.registerFiles(cmd.Flags())
	return cmd
}

func (a *app) resolve() (*resolve.Plan, error) {
	options, err := a.options(a.model, a.plan)
	if err != nil {
		return nil, err
	}
	plan, err := jacquard.Resolve(a.model.model, append(options, withTrials(a.trials(false)))...)
	return plan, flagUsageError(err)
}

// flagUsageError makes a flag that the resolver cannot understand wrong usage.
func flagUsageError(err error) error {
	if bad, ok := errors.AsType[*resolve.SwitchError](err); ok && bad.Level == resolve.ByOption {
		return usageError{err}
	}
	return err
}

// show prints a result as JSON if that was asked for, and else for a person.
func (a *app) show(result any, forPerson func()) error {
	if a.json {
		return a.printJSON(result)
	}
	forPerson()
	return nil
}

func (a *app) explainCommand() *cobra.Command {
	return a.withQuestion(&cobra.Command{
		Use:               "explain FEATURE|BACKEND",
		Short:             "Show each requirement, switch and rule that went into a decision",
		Example:           "  resolve explain tq4_mmq --device rdna4\n  resolve explain cuda --device hopper",
		Args:              oneFeature,
		ValidArgsFunction: positional(a.choices(featureNames, backendNames, settingsNames)),
		RunE: func(_ *cobra.Command, args []string) error {
			a.model.unguarded = true // or no refusal could be explained
			plan, err := a.resolve()
			if err != nil {
				return err
			}
			explanation, err := plan.Explain(args[0])
			if err != nil {
				return usageError{err}
			}
			return a.show(explanation, func() { a.view.Explanation(plan, a.model.model, explanation) })
		},
	})
}

func oneFeature(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes the name of one feature; resolve --all lists them", cmd.Name())
	}
	return nil
}
