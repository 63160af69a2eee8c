package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/matrix/matrixedit"
	"github.com/jacquard/jacquard/internal/matrix/matrixview"
	"github.com/jacquard/jacquard/internal/qualify"
)

// qualifier is the qualify subcommand, and tune too.
type qualifier struct {
	*app
	trial            trialFlags
	budget, coolDown time.Duration
	deadline         time.Duration
	sweep, to        string
	write, check     bool
	markdown         bool
}

func (a *app) qualifyCommand() *cobra.Command {
	q := &qualifier{app: a}
	cmd := &cobra.Command{
		Use:   "qualify -m MODEL [FEATURE...]",
		Short: "Find out whether features are right and faster on this device",
		Long: `Judge features on this device: with no names, all that can run. For each, prove
that its kernels ran, check the logits, and time your plan with it and without it,
in fresh processes, beside an A/A control. The verdict is faster, neutral, slower,
wrong or not exercised, and noise gives no verdict. The exit status is 1 if any is
wrong. Run it with the machine otherwise idle.

A GPU's back end is first checked against the CPU. With --write, a pass admits it for
--device auto. Its name, as a FEATURE, asks for that check alone.`,
		Example: `  jacquard qualify -m hf:HuggingFaceTB/SmolLM2-135M-Instruct --quant q8_0
  jacquard qualify -m model.gguf --cache-type-v q8_0 sparse_v --write
  jacquard qualify -m model.gguf --device cuda cuda --write
  jacquard qualify -m deepseek4
  jacquard qualify -m model.gguf --sweep exact_prefill_batch.width=2,4,8
  jacquard qualify --check -m model.gguf`,
		ValidArgsFunction: a.choices(featureNames, backendNames),
		RunE:              func(cmd *cobra.Command, features []string) error { return q.run(cmd.Context(), features) },
	}
	q.register(cmd.Flags())
	return cmd
}

func (q *qualifier) register(flags *pflag.FlagSet) {
	q.trial.register(flags)
	q.plan.registerFiles(flags)
	flags.DurationVar(&q.budget, "budget", qualify.DefaultBudget, "the most time to spend on timing, for all features together")
	flags.DurationVar(&q.coolDown, "cool-down", 0, "rest this long before each timing process")
	registerDeadline(flags, &q.deadline)
	flags.StringVar(&q.sweep, "sweep", "", "find the best value of a parameter, as `FEATURE.PARAM=a,b,c`")
	flags.BoolVar(&q.check, "check", false, "repeat the verified rules that apply here, and fail if one no longer holds")
	flags.BoolVar(&q.write, "write", false, "record the results as rules in your overlay")
	flags.StringVar(&q.to, "to", "", "record them in this `FILE` instead; a matrix.hcl, or the --matrix, is a whole matrix")
	flags.BoolVar(&q.markdown, "markdown", false, "print the result as Markdown, for a pull request")
}

func splitNames(args []string) []string {
	return lo.Compact(strings.Split(strings.Join(args, ","), ","))
}

// featuresIn puts a group's features in the place of its name.
func (q *qualifier) featuresIn(names []string) []string {
	resolver, err := q.resolver()
	if err != nil {
		// The command itself reports what is wrong with a matrix.
		return names
	}
	return resolver.Matrix().Ungroup(names...)
}

func (q *qualifier) run(ctx context.Context, features []string) error {
	features = splitNames(features)
	switch {
	case q.budget < 0 || q.coolDown < 0:
		return usageError{errors.New("--budget and --cool-down cannot be negative")}
	case q.json && q.markdown:
		return usageError{errors.New("choose --json or --markdown")}
	case q.sweep != "" && (q.check || len(features) > 0):
		return usageError{errors.New("--sweep names its feature, and takes neither others nor --check")}
	case q.trial.model == "" && !q.check:
		return errNoModel
	}
	if supervised, err := q.supervise(ctx, &q.trial.modelFlags, q.deadline+q.coolDown); supervised {
		return err
	}
	features = q.featuresIn(features)
	// A file that cannot be written should not cost a whole run.
	if err := q.prepareFile(); err != nil {
		return err
	}
	if q.check {
		return q.runCheck(ctx, features)
	}
	outcome, err := q.measure(ctx, q.trial, features, q.budget)
	if outcome == nil {
		return err
	}
	if q.json {
		err = errors.Join(err, q.printJSON(outcome))
	}
	if outcome.Failure != "" {
		return errors.Join(err, timingFailure(outcome.Report))
	}
	wrong := lo.FilterMap(outcome.Results, func(r *qualify.Result, _ int) (string, bool) { return r.Feature, r.Verdict == qualify.Wrong })
	if b := outcome.Backend; b != nil && b.Verdict == qualify.Wrong {
		wrong = append(wrong, "the "+outcome.Device.API+" back end")
	}
	if len(wrong) > 0 && outcome.Best == "" {
		err = errors.Join(err, fmt.Errorf("wrong on this device: %s", strings.Join(lo.Uniq(wrong), ", ")))
	}
	return err
}

func timingFailure(report *qualify.Report) error {
	return fmt.Errorf("%s; nothing was recorded. To find a feature that is at fault, qualify them one by one", report.Failure)
}

// qualification is a report, and what was done with it.
type qualification struct {
	Command string `json:"command"`
	*qualify.Report
	File    string                `json:"file,omitempty"`
	Written []matrixedit.Recorded `json:"written,omitempty"`
}

// trialOptions are for one trial's calls into the library.
func (q *qualifier) trialOptions(trial trialFlags) ([]jacquard.Option, error) {
	if err := trial.check(); err != nil {
		return nil, err
	}
	if trial.adapters.given() {
		return nil, usageError{errors.New("a rule holds for a model with any adapter or none, so its trials take none; leave out --lora")}
	}
	plan := q.plan
	plan.set = trial.set
	return q.options(trial.modelFlags, plan)
}

// configure sets a trial up.
func (q *qualifier) configure(trial trialFlags, features []string, budget time.Duration) (config qualify.Config, err error) {
	config = qualify.Config{
		Model: trial.model, Features: features, Quant: trial.quant, Pure: trial.pure, Context: trial.context,
		Enable: trial.enable, Disable: trial.disable, Depth: trial.depth, Prompt: trial.prompt,
		Budget: budget, CoolDown: q.coolDown, Progress: q.bar.count, Spawn: q.process.spawner(q.deadline),
	}
	if config.Options, err = q.trialOptions(trial); err != nil {
		return config, err
	}
	if trial.file != "" {
		if config.Text, err = q.readProse(trial.file); err != nil || strings.TrimSpace(config.Text) == "" {
			return config, cmp.Or(err, fmt.Errorf("%s has no text", trial.file))
		}
	}
	return config, nil
}

// trialError marks the errors of a run that are the fault of the command line.
func trialError(err error) error {
	if errors.As(err, new(qualify.UsageError)) {
		return usageError{err}
	}
	return flagUsageError(err)
}

// measure runs a trial, shows it unless JSON is wanted, and records it if asked to.
// If only the recording fails, it returns the outcome too.
func (q *qualifier) measure(ctx context.Context, trial trialFlags, features []string, budget time.Duration) (*qualification, error) {
	config, err := q.configure(trial, features, budget)
	if err != nil {
		return nil, err
	}
	if q.sweep != "" {
		if config.Sweep, err = qualify.ParseSweep(q.sweep); err != nil {
			return nil, usageError{err}
		}
		features = []string{"--sweep", q.sweep}
	}
	report, err := qualify.Run(ctx, config)
	q.bar.end()
	if err != nil {
		return nil, trialError(err)
	}
	outcome := &qualification{Command: trial.command(q.env, true, features...), Report: report}
	switch {
	case q.markdown:
		fmt.Fprint(q.Out, matrixview.QualificationMarkdown(report, outcome.Command))
	case !q.json:
		q.view.Qualification(report)
	}
	if q.to != "" && report.Failure == "" {
		err = q.record(ctx, trial, outcome)
	}
	return outcome, err
}
