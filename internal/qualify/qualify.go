// Package qualify finds out whether features are right and whether they pay, on
// this device and one model. docs/qualify.md gives the method and its limits.
//
// Timing rests on these rules:
//
//   - The process is the unit. Each has its own luck with memory, so a verdict takes ten or more, whose spread gives Yuen's
//     interval for a trimmed mean.
//   - Within a process, all plans share the weights and the cache, and take one step each in shuffled order. Pairing by round
//     takes out drift, and trimming takes out stalls.
//   - The A/A control is a second compiled copy of the plan, timed as a feature is. If it shows an effect there is no verdict,
//     and a gain or a loss must lie outside its interval.
//   - The risk of 5% is for the whole run: all features, phases and looks at the data together. What is settled drops out, and
//     leaves its time to the rest.
//
// In 200 runs of 270 s on a simulated machine with drift, stalls, heavy tails and luck (go test ./internal/qualify -v -run
// Repeat), a true change of +4% was faster 199 times. No change was neutral 197 times, and −0.5% 44 times. −1% was slower once,
// and −3% 199 times. The rest had no verdict.
package qualify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/matrix"
)

const (
	// DefaultDepth lies past 1,024, at the end of a block of 128 positions.
	DefaultDepth = 1152
	// MinDepth leaves room for every kind of step.
	MinDepth = 128
	// MaxDepth leaves room for them in the longest context.
	MaxDepth = 1 << 23
	// DefaultBudget leaves a small model's other checks a few minutes in ten.
	DefaultBudget = 6 * time.Minute
)

// Config says what to qualify, and how.
type Config struct {
	// Model is a file, a folder, an hf: reference or a profile.
	Model string
	// Features are those to judge, or empty for all that can run.
	Features []string
	// Sweep, if not nil, takes their place.
	Sweep *Sweep
	// Options set up the device, the run, the matrix and the parameters. They turn no feature on or off.
	Options []jacquard.Option
	// Enable and Disable are the user's switches. They shape the plan that features are judged within.
	Enable, Disable []string
	// Quant, Pure and Context are as for the library's options. The context is raised to what the checks take.
	Quant   string
	Pure    bool
	Context int
	// Text stands in for the built-in one if it is not empty.
	Text string
	// Depth is how many positions the checks reach, and where decode is timed.
	Depth int
	// Prompt is the tokens of one turn of timing prefill, or 0 for the usual number.
	Prompt int
	// Budget bounds all the timing together, and CoolDown is a rest before each process.
	Budget, CoolDown time.Duration
	// Progress is told how far a task has got.
	Progress func(task string, done, total int)
	// Spawn starts a fresh process that calls [TimeJob] with the file, and waits for it. Its error
	// completes the sentence "The process …". If it is nil, nothing is timed.
	Spawn func(ctx context.Context, jobFile string) error
}

// UsageError reports a name or a value that is wrong whatever is measured.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Run judges the features. One that fails is a result, and not an error.
func Run(ctx context.Context, config Config) (*Report, error) {
	return run(ctx, config, func(s *subject, report *Report, features []string) error {
		if config.Sweep != nil {
			return s.sweep(ctx, report)
		}
		return s.qualify(ctx, report, features)
	})
}

// run has judge fill in a report, once the back end has passed.
func run(ctx context.Context, config Config, judge func(s *subject, report *Report, features []string) error) (report *Report, err error) {
	s, err := openSubject(ctx, config)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	report = &Report{
		Date: time.Now().UTC().Format(time.DateOnly), Device: s.plan.Device, Model: s.model, Run: *s.plan.Run,
		Depth: config.Depth, Untimed: s.untimed(), Padded: s.padded, Results: []*Result{},
	}
	// The back end's name stands for its own check, which a GPU always gets.
	features := config.Features
	if api := s.plan.Device.API; api != matrix.CPU {
		features = lo.Reject(features, func(name string, _ int) bool { return strings.EqualFold(name, api) })
		if report.Backend, err = s.judgeBackend(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case report.Backend != nil && report.Backend.Verdict != Passed, len(features) == 0 && len(config.Features) > 0:
	default:
		err = judge(s, report, features)
	}
	if err != nil {
		return nil, err
	}
	report.Model.SHA256, err = hashModel(ctx, s.path)
	return report, err
}

// qualify adds the results of some features to a report.
func (s *subject) qualify(ctx context.Context, report *Report, names []string) (err error) {
	if report.Results, err = s.choose(report, names, nil); err != nil {
		return err
	}
	if err := s.check(ctx, report, report.Results); err != nil {
		return err
	}
	return s.timeResults(ctx, report, report.Results, s.Budget)
}

// check finds out which features are right.
func (s *subject) check(ctx context.Context, report *Report, results []*Result) error {
	for _, r := range results {
		if err := s.judge(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", r.Feature, err)
		}
	}
	if err := s.judgeTogether(ctx, report, results); err != nil {
		return err
	}
	noteOverlaps(results)
	return nil
}

// choose starts a result for each feature that is named or needed. With no names
// it takes all, and lists in the report those that cannot run. Each takes its own part of set.
func (s *subject) choose(report *Report, names, set []string) ([]*Result, error) {
	var wanted []string
	results := []*Result{}
	for _, name := range names {
		e, err := s.plan.Explain(name)
		if err != nil {
			return nil, UsageError{err}
		}
		if e.Decision.Feature == matrix.CPUSettings {
			r, err := s.chooseSettings(matrix.CPUSettings, set)
			if err != nil {
				return nil, err
			}
			results = append(results, r)
			continue
		}
		if !slices.Contains(s.features, e.Decision.Feature) {
			return nil, UsageError{fmt.Errorf("%s is no feature of this build", e.Decision.Feature)}
		}
		wanted = append(wanted, e.Decision.Feature)
	}
	for _, name := range s.withNeeds(lo.Ternary(len(names) == 0, s.features, wanted)...) {
		spec := s.specs[name]
		r := &Result{Feature: name, Revision: spec.Revision, Exact: spec.Exact, Verdict: NoVerdict, Prefill: s.prefillFor(name), open: isItSound}
		r.take(set)
		_, r.wasOn = s.plan.Active(name)
		plan, err := s.resolve(arm{s.withNeeds(name), r.Prefill, r.set})
		if err != nil {
			// The plan resolved before, so this feature broke a graph.
			r.conclude(Wrong, err.Error())
			results = append(results, r)
			continue
		}
		e, err := plan.Explain(name)
		if err != nil {
			return nil, err
		}
		d := e.Decision
		r.Params, r.nodes = d.Params, d.Nodes
		switch on := lo.FromPtr(d.Enabled); {
		case !on && len(names) == 0:
			report.Unable = append(report.Unable, Unable{name, d.Reason})
			continue
		case !on:
			r.conclude(NotExercised, d.Reason)
		case d.Idle:
			r.conclude(NotExercised, idleReason(d))
		case s.model.Random && !spec.Exact:
			r.conclude(NotExercised, "it is approximate, and random weights say nothing of quality")
		default:
			r.pending = true
		}
		results = append(results, r)
	}
	return results, nil
}
