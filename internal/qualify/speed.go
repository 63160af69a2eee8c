package qualify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/sys/gobfile"
)

const (
	// A turn of prefill has shortestTurn tokens, which hide the reading of the weights and leave time for many
	// rounds. It has more, up to longestTurn, on a device that would be through them before turnTime.
	shortestTurn, longestTurn, turnTime = 32, 128, 25 * time.Millisecond
	// shallowDepth is timed beside any depth past the usual one, where a gain could hide a loss.
	shallowDepth = MinDepth
)

// timing is an experiment on the subject, in one prefill mode.
type timing struct {
	experiment
	subject *subject
	base    arm
	job     job
	// arms has each plan's number, by its key.
	arms map[string]int
}

// newTiming starts an experiment with a plan and its control.
func (s *subject) newTiming(ctx context.Context, base arm) (*timing, error) {
	plan, err := s.resolve(base)
	if err != nil {
		return nil, err
	}
	t := &timing{subject: s, base: base, arms: map[string]int{keyOf(plan): baseArm}}
	t.risk, t.least, t.process = runRisk, leastProcesses, t.spawn
	t.job = job{
		Architecture: s.model.Architecture, Device: plan.Device.Device, Run: *plan.Run,
		Plans: []fixedPlan{fix(plan), fix(plan)}, Openings: []opening{s.opening(base), s.opening(base)}, Tokens: s.tokens, Room: s.longestStride(),
	}
	if t.job.Saved, err = s.savePrompt(ctx); err != nil {
		return nil, err
	}
	t.job.Model, err = s.storedModel(ctx)
	return t, err
}

// longestStride is the most tokens that a turn of prefill may take.
func (s *subject) longestStride() int {
	return max(2, min(s.Depth/2, cmp.Or(s.Prompt, min(s.plan.Run.Batch, longestTurn))))
}

// stride is short in exact prefill, where the plain graph takes the tokens one by one.
func (s *subject) stride(prefill string, wholeBatch bool) int {
	if s.Prompt != 0 || wholeBatch && prefill == "fast" {
		return s.longestStride()
	}
	tokens := shortestTurn
	for prefill == "fast" && tokens < longestTurn && time.Duration(tokens)*s.perToken < turnTime {
		tokens *= 2
	}
	return min(tokens, s.longestStride())
}

// workloads has both phases at the depth, and past the usual one at a shallow depth too.
func (s *subject) workloads(stride int) []Workload {
	deep := []Workload{{inDecode, s.Depth, 0}, {inPrefill, s.Depth, stride}}
	if s.Depth <= DefaultDepth {
		return deep
	}
	return append(deep, Workload{inDecode, shallowDepth, 0}, Workload{inPrefill, shallowDepth, stride})
}

// timedFrom is the first position that is timed at the depth.
func (s *subject) timedFrom() int { return startOf(s.Depth, s.longestStride()) }

// storedModel is a file that a process can load as it is, so that none quantises again.
func (s *subject) storedModel(ctx context.Context) (string, error) {
	if s.Quant == "" {
		return s.path, nil
	}
	path := filepath.Join(s.dir, "quantised.gguf")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	report := func(p jacquard.Progress) { s.progress("quantising", int(p.Done>>20), int(p.Total>>20)) }
	return path, jacquard.Quantize(ctx, s.path, path, append(slices.Clip(s.Options), jacquard.WithProgress(report))...)
}

// compare adds two arms, which differ in some features or in their parameters. It returns nil if they come to one plan.
func (t *timing) compare(on, off arm, open question, names ...string) (*comparison, error) {
	var numbers [2]int
	for i, a := range []arm{on, off} {
		plan, err := t.subject.resolve(a)
		if err != nil {
			return nil, err
		}
		key := keyOf(plan)
		if !lo.HasKey(t.arms, key) {
			t.arms[key], t.job.Plans = len(t.job.Plans), append(t.job.Plans, fix(plan))
			t.job.Openings = append(t.job.Openings, t.subject.opening(a))
		}
		numbers[i] = t.arms[key]
	}
	if numbers[0] == numbers[1] {
		return nil, nil //nolint:nilnil // there is nothing to compare
	}
	// Settings have no work that can be counted, and may shape the tiles of a whole batch.
	settings := slices.Contains(names, matrix.CPUSettings)
	c := &comparison{on: numbers[0], off: numbers[1], open: open, workloads: t.subject.workloads(t.subject.stride(t.base.prefill, settings))}
	if len(names) > 0 && lo.EveryBy(names, t.subject.drafts) {
		c.workloads = []Workload{{inCopying, replyDepth, 0}, {inWriting, replyDepth, 0}}
	} else if !settings {
		c.acts = func(on, off work) bool {
			return on.differs(off) || lo.SomeBy(names, func(name string) bool { return on.Kernels[name] > 0 })
		}
	}
	t.comparisons = append(t.comparisons, c)
	return c, nil
}

// time runs the experiment. A process that fails is the report's failure, and not an error.
func (t *timing) time(ctx context.Context, report *Report, task string, budget time.Duration) (time.Duration, error) {
	t.progress = func(spent time.Duration, open int) {
		t.subject.progress(fmt.Sprintf("%s (%d of %d open)", task, open, len(t.comparisons)), int(spent.Seconds()), int(budget.Seconds())+1)
	}
	spent, err := t.run(ctx, budget)
	if err != nil && ctx.Err() == nil {
		report.Failure = err.Error()
	}
	return spent, ctx.Err()
}

func (t *timing) spawn(ctx context.Context, shifts []shift) (results []shiftResult, err error) {
	s, file := t.subject, filepath.Join(t.subject.dir, "job")
	select {
	case <-time.After(s.CoolDown):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	t.job.Shifts = shifts
	if err := gobfile.Write(file, t.job); err != nil {
		return nil, fmt.Errorf("could not be given its job: %w", err)
	}
	if err := s.Spawn(ctx, file); err != nil {
		return nil, err
	}
	if err := errors.Join(gobfile.Read(resultsOf(file), &results), os.Remove(resultsOf(file))); err != nil {
		return nil, fmt.Errorf("left no results: %w", err)
	}
	return results, nil
}

// timeResults judges each correct feature within the plan that would really run. It shares the
// budget and the risk between the prefill modes, and what the other mode leaves goes to the asked one.
func (s *subject) timeResults(ctx context.Context, report *Report, results []*Result, budget time.Duration) error {
	due := s.timeable(results)
	if report.Untimed != "" || budget <= 0 {
		return nil
	}
	asked, other := lo.FilterReject(due, func(r *Result, _ int) bool { return r.Prefill == s.plan.Run.Prefill })
	left := len(due)
	for _, group := range [][]*Result{other, asked} {
		if len(group) == 0 || report.Failure != "" {
			continue
		}
		base, err := s.baseArm(report, results, group[0].Prefill)
		if err != nil {
			return err
		}
		t, err := s.newTiming(ctx, base)
		if err != nil {
			return err
		}
		t.risk *= float64(len(group)) / float64(len(due))
		spent, err := t.judge(ctx, report, group, budget/time.Duration(left)*time.Duration(len(group)))
		if err != nil {
			return err
		}
		budget, left = budget-spent, left-len(group)
	}
	s.reconcile(due)
	return nil
}

// judge times the plan with each feature against the plan without it.
func (t *timing) judge(ctx context.Context, report *Report, results []*Result, budget time.Duration) (spent time.Duration, err error) {
	compared, against := map[*Result]*comparison{}, map[*Result]*comparison{}
	for _, r := range results {
		on, off := t.subject.sides(t.base, r)
		if r.Group, err = t.subject.groupOf(r, on, off); err != nil {
			return 0, err
		}
		if compared[r], err = t.compare(on, off, r.open, r.Feature); err != nil {
			return 0, err
		}
		if r.challenges {
			if against[r], err = t.compare(on, arm{features: on.features, prefill: on.prefill}, isItFaster, r.Feature); err != nil {
				return 0, err
			}
		}
	}
	if spent, err = t.time(ctx, report, "timing", budget); err != nil {
		return 0, err
	}
	for _, r := range results {
		switch c := compared[r]; {
		case report.Failure != "":
		case c == nil:
			r.Verdict, r.Note = NotExercised, "it is right, but in this plan other features leave it nothing to do"
		default:
			if err := t.conclude(r, c); err != nil {
				return 0, err
			}
		}
		if c := against[r]; c != nil && report.Failure == "" {
			r.Against = c.speed()
		}
	}
	return spent, nil
}

// conclude gives no pass to a feature that acts in a phase, but not in the steps of it that were timed.
func (t *timing) conclude(r *Result, c *comparison) error {
	if speed := c.speed(); len(c.cells) > 0 {
		r.Verdict, r.Note = speed.verdict()
		if len(speed.Paces) > 0 {
			r.Speed, speed.PeakOn, speed.PeakOff = speed, r.peakOn, r.peakOff
		}
	}
	if r.On == nil || r.Verdict == Slower || t.subject.drafts(r.Feature) {
		return nil
	}
	timed := func(p phase) bool { return slices.ContainsFunc(c.cells, func(c *cell) bool { return c.Phase == p }) }
	if (r.On.DecodeCalls == 0 || timed(inDecode)) && (r.On.PrefillCalls == 0 || timed(inPrefill)) {
		return nil
	}
	on, _ := t.subject.sides(t.base, r)
	plan, err := t.subject.resolve(on)
	if err != nil {
		return err
	}
	var rivals []string
	for _, d := range plan.Decisions {
		if !slices.Contains(r.On.Features, d.Feature) && lo.Some(d.Nodes, r.nodes) {
			rivals = append(rivals, d.Feature)
		}
	}
	if len(rivals) == 0 {
		r.Verdict, r.Note = NoVerdict, "its kernels did not run in the steps that were timed; try another -p or -d"
	} else if len(c.cells) == 0 {
		r.Verdict, r.Note = NotExercised, "it is right, but in this plan its work goes to "+strings.Join(rivals, ", ")
	}
	return nil
}
