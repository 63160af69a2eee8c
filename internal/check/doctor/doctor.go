// Package doctor looks for the reason why a model's output is garbage on one
// machine. docs/doctor.md describes the checks and their limits.
package doctor

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// DefaultDepth is past 1,024, where many kernels start to split their work, and ends a block of any size up to 256.
const DefaultDepth = 1280

// Case is what to examine.
type Case struct {
	crosscheck.Model
	// Stored has the tensors as the mapped files hold them.
	Stored []*graph.Weight
	// Plan has not been through the self-check.
	Plan  *resolve.Plan
	Words *tokenizer.Tokenizer
	// Processor is what a GPU is compared with.
	Processor capabilities.Device
	// Depth is the position to go past.
	Depth int
	// Private lists paths that the report must not show, beside whatever looks like one.
	Private []string
	// Progress, if not nil, is told how many positions of each run are done.
	Progress func(task string, done, total int)
}

// examination is a case under way.
type examination struct {
	Case
	report *Report
	// whole has all the layers, layers one of each kind, and small is the miniature of that, or nil.
	whole, layers, small *crosscheck.Subject
	tokens               []int32
	warnings             *collector
}

// Examine makes every check. A fault is a finding in the report; an error means that the checks could not be made.
func Examine(ctx context.Context, c Case) (*Report, error) {
	e := &examination{
		Case: c, report: newReport(c), tokens: tokens(c.Words, c.Depth), warnings: new(collector),
		whole: crosscheck.Whole(c.Network), layers: crosscheck.Thin(c.Network),
	}
	if small, err := c.Miniature(); err == nil {
		e.small = small
	} else {
		e.report.note("The checks on a miniature were left out: %v.", err)
	}
	if err := e.examine(ctx); err != nil {
		return nil, err
	}
	for _, warning := range e.warnings.lines {
		e.report.note("The back end warns: %s.", warning)
	}
	e.report.Healthy = len(e.report.Findings) == 0
	e.report.redact(c.Private)
	return e.report, nil
}

// examine goes from the ground up. Features share their inner loops with the plain
// graph, so a fault in one of those must be found first, or a feature would get the blame.
func (e *examination) examine(ctx context.Context) error {
	if err := e.checkTensors(ctx); err != nil {
		return err
	}
	if e.Device.API != matrix.CPU {
		if goOn, err := e.checkGPU(ctx); !goOn {
			return err
		}
	}
	sound, err := e.checkKernels(ctx)
	if err != nil {
		return err
	}
	features := e.lab("").Enabled()
	if sound != e.Device {
		// The kernels that are left may be far too slow for the whole model.
		e.report.note("The whole model was not run, since its kernels cannot be trusted. Run doctor again with the switch above.")
		e.Device = sound
		_, err := e.checkFeatures(ctx, onMiniature, e.small, e.small, features)
		return err
	}
	plain, err := e.checkPlain(ctx)
	if err != nil {
		return err
	}
	onWhole, err := e.checkFeatures(ctx, onModel, e.whole, e.layers, features)
	if err != nil {
		return err
	}
	// Its windows are short and its indexer chooses early, which the model's may not at this depth.
	onSmall, err := e.checkFeatures(ctx, onMiniature, e.small, e.small, onWhole.Sound)
	if err != nil {
		return err
	}
	return e.measureApproximations(ctx, plain, lo.Intersect(onWhole.Tried, onSmall.Sound))
}

func (e *examination) lab(task string) *crosscheck.Lab {
	return &crosscheck.Lab{
		Registry: e.Registry, Device: e.Device, Plan: e.Plan, Prefills: []string{"fast", "exact"},
		Threads: e.Plan.Run.Threads, Depth: e.Depth, Tokens: e.tokens, Logger: slog.New(e.warnings),
		Progress: func(narrowing bool, done, total int) {
			if e.Progress != nil {
				e.Progress(task+lo.Ternary(narrowing, ", narrowing down a difference", ""), done, total)
			}
		},
	}
}

// checkFeatures compares the plan with the plain graph. Without a subject, it leaves the features as they are.
func (e *examination) checkFeatures(ctx context.Context, on string, exact, approximate *crosscheck.Subject, features []string) (crosscheck.Result, error) {
	if exact == nil {
		return crosscheck.Result{Sound: features}, nil
	}
	name := "features against the plain graph, on " + on
	result, err := e.lab(name).Try(ctx, exact, approximate, features)
	if err != nil {
		return result, fmt.Errorf("comparing %s: %w", name, err)
	}
	for _, fault := range result.Faults {
		e.report.Findings = append(e.report.Findings, Finding{
			Kind: FeatureFault, Feature: fault.Feature, With: fault.With, On: on, Difference: fault.Difference,
			Switch: e.rollback(fault.Feature), SelfCheck: e.selfCheckCatches(ctx, fault.Feature),
		})
	}
	switch {
	case len(result.Faults) > 0:
		e.report.check(name, Failed, "")
	case len(result.Tried) == 0:
		e.report.check(name, Skipped, "no feature that is left on has anything to do")
	default:
		e.report.check(name, Passed, fmt.Sprintf("%d at work", len(result.Tried)))
	}
	return result, nil
}

func (e *examination) rollback(feature string) string {
	d, _ := lo.Find(e.Plan.Decisions, func(d resolve.Decision) bool { return d.Feature == feature })
	return d.Reverse
}

// selfCheckCatches reports whether opening the model turns a feature off anyway.
func (e *examination) selfCheckCatches(ctx context.Context, feature string) bool {
	// If the self-check cannot finish, the features that it has not turned off stay on.
	result, _ := crosscheck.SelfCheck(ctx, e.Model, e.Plan)
	return !slices.Contains(result.Sound, feature)
}
