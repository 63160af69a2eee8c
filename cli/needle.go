package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/qualify/quality"
)

// needleRunner is the needle subcommand.
type needleRunner struct {
	*app
	search     quality.Search
	file       string
	baseline   baselineFlags
	noBaseline bool
}

// needleReport has only the plan if no baseline ran.
type needleReport struct {
	Plan     quality.Retrieval `json:"plan"`
	Baseline quality.Retrieval `json:"baseline,omitzero"`
	// Lost and Gained hold the answers of the arm that missed.
	Lost   []quality.Needle `json:"missed_by_plan_only,omitzero"`
	Gained []quality.Needle `json:"missed_by_baseline_only,omitzero"`
}

func (a *app) needleCommand() *cobra.Command {
	r := &needleRunner{app: a}
	cmd := a.withModel(&cobra.Command{
		Use:   "needle -m MODEL",
		Short: "Check that a model finds a pass key in a long text",
		Long: `Hide a pass key in filler prose, at each length and depth, and ask the model for
it. The plain graph is asked too, and the exit status is 1 if it finds a key that
the model, as the flags set it up, misses.`,
		Example: "  jacquard needle -m model.gguf --lengths 4096,16384 --cache-type-v q8_0 --enable sparse_v",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return r.run(cmd.Context()) },
	})
	flags := cmd.Flags()
	flags.IntSliceVar(&r.search.Lengths, "lengths", []int{1024, 2048, 4096}, "tokens of each prompt with its answer")
	flags.IntSliceVar(&r.search.Depths, "depths", []int{0, 25, 50, 75, 100}, "where the key lies, in percent from the start")
	flags.Uint64VarP(&r.search.Seed, "seed", "s", 1, "seed of the keys and the filler")
	flags.StringVarP(&r.file, "file", "f", "", "take the filler from a file, or - for standard input")
	flags.BoolVar(&r.noBaseline, "no-baseline", false, "do not run the plain graph")
	r.baseline.register(flags)
	flags.Lookup("ctx-size").Usage = "tokens of context (default: the greatest length)"
	return cmd
}

// checkFlags also reads the filler.
func (r *needleRunner) checkFlags() (err error) {
	if err := r.search.Check(); err != nil {
		return usageError{err}
	}
	r.search.Lengths, r.search.Depths = lo.Uniq(r.search.Lengths), lo.Uniq(r.search.Depths)
	longest := slices.Max(r.search.Lengths)
	switch {
	case r.model.context > 0 && r.model.context < longest:
		return usageError{fmt.Errorf("-c is %d, but --lengths goes up to %d; raise it or leave it out", r.model.context, longest)}
	case r.noBaseline && r.baseline != baselineFlags{}:
		return usageError{errors.New("--no-baseline leaves nothing for --base-cache-type-k and -v to set")}
	}
	r.model.context = cmp.Or(r.model.context, longest)
	if r.file == "" {
		return nil
	}
	if r.search.Text, err = r.readProse(r.file); err == nil && r.search.Text == "" {
		return fmt.Errorf("%s is empty; leave -f out for generated filler", r.file)
	}
	return err
}

func (r *needleRunner) run(ctx context.Context) error {
	if err := r.checkFlags(); err != nil {
		return err
	}
	var report needleReport
	retrieve := func(model *jacquard.Model, task string, result *quality.Retrieval) (err error) {
		defer r.bar.end()
		*result, err = quality.Retrieve(ctx, model, r.search, r.progress(task))
		return adviseShorter(err, "--lengths")
	}
	err := r.open(ctx, r.plan, func(plan *jacquard.Model) error {
		if r.noBaseline {
			return retrieve(plan, "asking", &report.Plan)
		}
		// Both are open before either runs, so that a mistake in the flags shows at once.
		return r.baseline.use(ctx, r.app, plan, func(baseline *jacquard.Model) error {
			if err := retrieve(plan, "asking the plan", &report.Plan); err != nil {
				return err
			}
			return retrieve(baseline, "asking the baseline", &report.Baseline)
		})
	})
	if err != nil {
		return err
	}
	return r.conclude(report)
}

// conclude prints the report, and fails if the plan lost a needle.
func (r *needleRunner) conclude(report needleReport) error {
	if !r.noBaseline {
		report.Lost, report.Gained = report.Plan.Misses(report.Baseline), report.Baseline.Misses(report.Plan)
		r.warnIfAlike(report.Plan.Activity, report.Baseline.Activity)
		if report.Baseline.Found == 0 {
			newLogger(r.Err).Warn("the baseline finds no needle, so the plan has none to lose; try smaller --lengths")
		}
	}
	err := r.print(report)
	if err == nil && len(report.Lost) > 0 {
		return fmt.Errorf("the plan misses %d of the %d needles that the baseline finds", len(report.Lost), report.Baseline.Found)
	}
	return err
}

func (r *needleRunner) print(report needleReport) error {
	if r.json {
		return r.printJSON(report)
	}
	table := tabwriter.NewWriter(r.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "length\t"+strings.Join(lo.Map(r.search.Depths, func(depth, _ int) string { return fmt.Sprint(depth, "%") }), "\t"))
	cells := lo.Map(report.Plan.Needles, func(n quality.Needle, i int) string {
		if r.noBaseline || n.Found == report.Baseline.Needles[i].Found {
			return lo.Ternary(n.Found, "found", "missed")
		}
		return lo.Ternary(n.Found, "GAINED", "LOST")
	})
	for i, row := range lo.Chunk(cells, len(r.search.Depths)) {
		fmt.Fprintf(table, "%d\t%s\n", r.search.Lengths[i], strings.Join(row, "\t"))
	}
	printRetrieval(table, "plan", report.Plan, report.Lost)
	if !r.noBaseline {
		printRetrieval(table, "baseline", report.Baseline, report.Gained)
	}
	return table.Flush()
}

func printRetrieval(table io.Writer, name string, r quality.Retrieval, misses []quality.Needle) {
	printActivity(table, fmt.Sprintf("%s: found %d of %d", name, r.Found, len(r.Needles)), r.Activity)
	for _, n := range misses {
		fmt.Fprintf(table, "  alone missed\t%s at length %d, depth %d%%, answering %q\n", n.Key, n.Length, n.Depth, n.Answer)
	}
}
