package qualify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/sys/gobfile"
)

const (
	// lap has few enough positions that a sliding window's ring can take them back.
	lap = 64
	// block is one period of a compressor that works at every fourth position.
	block = 4
)

// job is all that a timing process needs. It holds decisions and not rules, so the
// process starts quickly, and times the same plans whatever becomes of an overlay meanwhile.
type job struct {
	Model, Architecture string
	Device              capabilities.Device
	Run                 capabilities.Run
	Plans               []fixedPlan
	// Openings has each plan's, for timing replies.
	Openings []opening
	Tokens   []int32
	Saved    savedPrompt
	// Room is the positions short of a depth that are left for a turn of prefill.
	Room   int
	Shifts []shift
}

// fixedPlan has the parameters of the features that are on, and those of the back end.
type fixedPlan struct {
	Features map[string]plugin.Params
	Settings plugin.Params
}

func (p fixedPlan) BackendSettings() plugin.Params { return maps.Clone(p.Settings) }

func (p fixedPlan) Active(name string) (plugin.Params, bool) {
	params, on := p.Features[name]
	return maps.Clone(params), on
}

func (fixedPlan) Took(string, []string)    {}
func (fixedPlan) Cut(string, string, bool) {}

// resultsOf names the file in which a process answers the job in another.
func resultsOf(jobFile string) string { return jobFile + ".results" }

// TimeJob is the whole work of a process that [Config.Spawn] starts. It calls alive as it goes.
func TimeJob(ctx context.Context, jobFile string, plugins []plugin.Plugin, alive func(task string)) error {
	options := []jacquard.Option{jacquard.WithPlugins(plugins...), jacquard.WithoutOverlays(), jacquard.WithLogger(slog.New(slog.DiscardHandler))}
	return timeJob(ctx, jobFile, options, alive, func(*engine.Engine) time.Time { return time.Now() })
}

func timeJob(ctx context.Context, jobFile string, options []jacquard.Option, alive func(string), clock func(*engine.Engine) time.Time) error {
	t := &timer{alive: alive, clock: clock, random: rand.New(rand.NewPCG(rand.Uint64(), 0))}
	if err := gobfile.Read(jobFile, &t.job); err != nil {
		return err
	}
	resolver, err := jacquard.NewResolver(options...)
	if err != nil {
		return err
	}
	t.registry = resolver.Registry()
	results := make([]shiftResult, len(t.Shifts))
	replies, steps := lo.FilterReject(lo.Range(len(t.Shifts)), func(i, _ int) bool { return t.Shifts[i].Phase.isReply() })
	if err := t.timeSteps(ctx, steps, results); err != nil {
		return err
	}
	if err := t.timeReplies(ctx, options, replies, results); err != nil {
		return err
	}
	return gobfile.Write(resultsOf(jobFile), results)
}

// timeSteps fills in the results of some shifts.
func (t *timer) timeSteps(ctx context.Context, shifts []int, results []shiftResult) (err error) {
	if len(shifts) == 0 {
		return nil
	}
	stored, err := modelfile.Open(t.Model, t.registry)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stored.Close()) }()
	t.order = lo.Uniq(lo.FlatMap(shifts, func(i, _ int) []int { return t.Shifts[i].Arms }))
	if err := t.open(ctx, &stored.File); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.engine.Close()) }()
	for _, i := range shifts {
		if results[i], err = t.time(ctx, t.Shifts[i]); err != nil {
			return err
		}
	}
	return nil
}

// timer is an engine with all of a job's arms on one copy of the weights.
type timer struct {
	job
	engine *engine.Engine
	// order lists the arms as the engine has them.
	order    []int
	lanes    map[int]*lane
	random   *rand.Rand
	registry *plugin.Registry
	clock    func(*engine.Engine) time.Time
	alive    func(task string)
}

func (t *timer) now() time.Time { return t.clock(t.engine) }

// open compiles the arms in an order of its own, so that no arm has the same place in memory in every process.
func (t *timer) open(ctx context.Context, file *plugin.File) error {
	architecture, err := t.registry.Architecture(t.Architecture)
	if err != nil {
		return err
	}
	network, err := architecture.Load(file)
	if err != nil {
		return err
	}
	t.random.Shuffle(len(t.order), func(i, j int) { t.order[i], t.order[j] = t.order[j], t.order[i] })
	plans := lo.Map(t.order, func(arm, _ int) engine.Plan { return t.Plans[arm] })
	t.lanes = map[int]*lane{}
	t.engine, err = engine.Open(ctx, engine.Config{
		Network: network, Registry: t.registry, Plan: plans[0], Alternates: plans[1:], Device: t.Device, Run: t.Run,
		Logger: slog.New(slog.DiscardHandler), Progress: func(_, _ int64) { t.alive("loading") },
	})
	return err
}

// time warms each arm up, counts what it ran, and then times the rounds. All arms share one cache.
func (t *timer) time(ctx context.Context, s shift) (shiftResult, error) {
	task, from := "timing "+s.String(), startOf(s.Depth, t.Room)
	if t.lanes[from] == nil {
		t.lanes[from] = &lane{engine: t.engine, plan: lo.IndexOf(t.order, baseArm), saved: t.Saved, progress: func(_, _ int) { t.alive(task) }}
	}
	l := t.lanes[from]
	// A turn of prefill takes the same tokens each time. One of decode takes the next, since few states can go back by one.
	phase, tokens, end := engine.Prefill, s.Tokens, from+s.Tokens
	if s.Phase == inDecode {
		phase, tokens, end = engine.Decode, 1, from+lap
	}
	last := engine.Results{Last: 1, Visit: func(int, []float32) {}}
	ready := func() error {
		t.alive(task)
		if l.sequence != nil && l.sequence.Len()+tokens <= end {
			return nil
		}
		return l.goTo(ctx, t.Tokens[:from])
	}
	turn := func(arm int) (float64, error) {
		if err := ready(); err != nil {
			return 0, err
		}
		l.sequence.Follow(lo.IndexOf(t.order, arm))
		began := t.now()
		err := l.sequence.Extend(ctx, phase, engine.Input{Tokens: t.Tokens[l.sequence.Len():][:tokens]}, last)
		return max(t.now().Sub(began), time.Nanosecond).Seconds() / float64(tokens), err
	}
	count := func(arm int) (work, error) {
		done, err := newWork(), ready()
		if err == nil {
			done.during(t.engine, func() { _, err = turn(arm) })
		}
		return done, err
	}
	if err := l.goTo(ctx, t.Tokens[:from]); err != nil {
		return shiftResult{}, err
	}
	if phase == engine.Decode {
		uneven, err := isUneven(func() (work, error) { return count(baseArm) })
		if err != nil {
			return shiftResult{}, err
		}
		if uneven {
			tokens = block
		}
	}
	done := map[int]work{}
	for _, arm := range s.Arms {
		var err error
		if done[arm], err = count(arm); err != nil {
			return shiftResult{}, fmt.Errorf("in %s: %w", s.Workload, err)
		}
	}
	result, err := s.run(t.random, t.now, turn)
	result.Work = done
	return result, err
}

// isUneven reports whether the steps of a block run different operations. A turn must then take
// a whole block, or the steps with more work would be left out as stalls.
func isUneven(step func() (work, error)) (bool, error) {
	var steps []work
	for range block {
		done, err := step()
		if err != nil {
			return false, err
		}
		steps = append(steps, done)
	}
	return lo.SomeBy(steps, func(w work) bool { return w.differs(steps[0]) }), nil
}

// startOf is the position from which a depth is timed.
func startOf(depth, room int) int { return max(0, depth-max(lap, room)) / block * block }
