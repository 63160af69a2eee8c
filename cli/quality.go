package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/qualify/quality"
)

// chunkFlags name a text and say how much of it to score.
type chunkFlags struct {
	file  string
	limit int
}

func (f *chunkFlags) register(flags *pflag.FlagSet, limit int) {
	flags.StringVarP(&f.file, "file", "f", "", "the text's file, or - for standard input")
	flags.IntVar(&f.limit, "chunks", limit, "most chunks to score; -1 is all")
}

func (f *chunkFlags) read(a *app) (string, error) {
	switch {
	case f.file == "":
		return "", usageError{errors.New("name the text with -f FILE")}
	case f.limit == 0 || f.limit < -1:
		return "", usageError{fmt.Errorf("--chunks is %d, but must be 1 or more, or -1 for all", f.limit)}
	}
	return a.readProse(f.file)
}

// adviseShorter names the flags that would make do with a text that is too short.
func adviseShorter(err error, flags string) error {
	if errors.As(err, new(*quality.ShortTextError)) {
		return fmt.Errorf("%w; use a longer text or a smaller %s", err, flags)
	}
	return err
}

// baselineFlags say how a baseline differs from the plan, beyond having no features.
type baselineFlags struct{ cacheK, cacheV string }

func (f *baselineFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.cacheK, "base-cache-type-k", "", "type of the baseline's key cache (default: the plan's)")
	flags.StringVar(&f.cacheV, "base-cache-type-v", "", "type of the baseline's value cache (default: the plan's)")
}

// use opens the plain graph of a model that is open already, for the length of a call.
func (f *baselineFlags) use(ctx context.Context, a *app, plan *jacquard.Model, use func(*jacquard.Model) error) error {
	settings, opened := plan.Settings(), false
	caches := jacquard.WithCacheTypes(cmp.Or(f.cacheK, settings.CacheTypeK), cmp.Or(f.cacheV, settings.CacheTypeV))
	quiet := jacquard.WithLogger(slog.New(slog.DiscardHandler)) // its warnings would repeat the plan's
	err := a.open(ctx, planFlags{disable: []string{"all"}, noOverlay: true}, func(baseline *jacquard.Model) error {
		opened = true
		return use(baseline)
	}, caches, quiet)
	if err != nil && !opened {
		return fmt.Errorf("the baseline: %w", err)
	}
	return err
}

func (a *app) progress(task string) quality.Progress {
	return func(done, total int) { a.bar.count(task, done, total) }
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

// printActivity writes how an arm was set up and what it did, as cells for a tabwriter.
func printActivity(table io.Writer, name string, a quality.Activity) {
	fmt.Fprintf(table, "\n%s\n  cache\tK %s, V %s\n", name, a.CacheTypeK, a.CacheTypeV)
	if len(a.Features) == 0 {
		fmt.Fprintln(table, "  features\tnone")
	}
	for _, feature := range lo.Without(a.Features, a.Folded...) {
		fmt.Fprintf(table, "  %s\t%d kernel calls\n", feature, a.KernelCalls[feature])
	}
	if len(a.Folded) > 0 {
		fmt.Fprintf(table, "  idle features\t%d\n", len(a.Folded))
	}
	counters := lo.Map(slices.Sorted(maps.Keys(a.Counters)), func(name string, _ int) string {
		return fmt.Sprint(name, " ", a.Counters[name])
	})
	if len(counters) > 0 {
		fmt.Fprintf(table, "  counters\t%s\n", strings.Join(counters, ", "))
	}
	if share, counted := a.SkippedShare(); counted {
		fmt.Fprintf(table, "  V rows skipped\t%s\n", percent(share))
	}
}

// warnIfAlike speaks up when a comparison has put nothing to the test, and reports whether it did.
func (a *app) warnIfAlike(plan, baseline quality.Activity) bool {
	alike := plan.CacheTypeK == baseline.CacheTypeK && plan.CacheTypeV == baseline.CacheTypeV &&
		lo.Sum(lo.Values(plan.KernelCalls)) == 0
	if alike {
		newLogger(a.Err).Warn("the arms do not differ in decode: no feature's kernel ran there, and the cache types are the same; " +
			"see --enable and --base-cache-type-v")
	}
	return alike
}
