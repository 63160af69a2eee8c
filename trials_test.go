package jacquard_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/load"
	"github.com/jacquard/jacquard/internal/load/probe"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/planted"
)

// rig holds trials as the commands do, but in this process and by a clock of its own.
type rig struct {
	t       *testing.T
	path    string
	backend *fakegpu.Backend
	plugins []plugin.Plugin
	trials  load.Trials
	// speedups has each card's, by its index, and is 4 for any other.
	speedups map[int]float64
	// split, if not 0, is any card's speedup with its experts on the CPU.
	split float64
	// delay is what kernels have added to the clock.
	delay atomic.Int64
	held  int
	log   bytes.Buffer
}

func newRig(t *testing.T, cards ...fakegpu.Card) *rig {
	r := &rig{t: t, path: testmodel.GGUF(t, "llama", dtype.Q80), backend: fake(cards...)}
	r.plugins = []plugin.Plugin{r.backend}
	r.trials = load.Trials{Probe: probe.One, Spawn: r.hold}
	r.trials.Folder, r.trials.Program = filepath.Join(t.TempDir(), "trials"), func() string { return "this" }
	return r
}

func (r *rig) hold(ctx context.Context, jobFile string) error {
	r.held++
	job := lo.Must(load.ReadTrialJob(jobFile))
	resolver := lo.Must(jacquard.NewResolver(jacquard.WithEnvironment(nil), jacquard.WithPlugins(r.plugins...), job.Apply))
	var now time.Time
	var task string
	return job.Run(ctx, resolver, nil, func(begun string) { task = begun }, func() time.Time {
		tick := time.Second
		if r.split > 0 && strings.HasSuffix(task, "experts on the CPU") {
			tick = time.Duration(float64(tick) / r.split)
		} else if r.backend.Executors.Load() > 0 {
			tick = time.Duration(float64(tick) / lo.ValueOr(r.speedups, job.GPU.Index, 4))
		}
		now = now.Add(tick + time.Duration(r.delay.Swap(0)))
		return now
	})
}

func (r *rig) options(more ...jacquard.Option) []jacquard.Option {
	return append([]jacquard.Option{
		jacquard.WithEnvironment(nil), jacquard.WithPlugins(r.plugins...), jacquard.WithThreads(1),
		jacquard.WithLogger(slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelWarn}))),
		func(o *load.Options) { o.Trials = &r.trials },
	}, more...)
}

// open returns the plan of a model that has run, and is closed again.
func (r *rig) open(more ...jacquard.Option) *resolve.Plan {
	r.log.Reset()
	model, err := jacquard.Open(r.t.Context(), r.path, r.options(more...)...)
	require.NoError(r.t, err)
	assert.NotEmpty(r.t, modeltest.Logits(r.t, lo.Must(model.NewSession()), modeltest.Tokens(3, 1), 2))
	require.NoError(r.t, model.Close())
	assert.Zero(r.t, r.backend.Executors.Load())
	return model.Plan()
}

func deviceOf(plan *resolve.Plan) string { return matrix.DeviceName(plan.Device.Device) }

func TestATrialDecidesOnAGPUThatNoRuleSpeaksOf(t *testing.T) {
	failing := func(err error) fakegpu.Card {
		return hopper(func(c *fakegpu.Card) { c.Stepping = func() error { return err } })
	}
	for name, c := range map[string]struct {
		card    fakegpu.Card
		speedup float64
		outcome resolve.TrialOutcome
		warning string
	}{
		"faster":         {fakegpu.Hopper(), 4, resolve.TrialFaster, ""},
		"slower":         {fakegpu.Hopper(), 0.5, resolve.TrialSlower, ""},
		"rounding apart": {hopper(func(c *fakegpu.Card) { c.Touch = fakegpu.Skew("matmul", 0.01, 0) }), 4, resolve.TrialFaster, ""},
		"wrong at depth": {hopper(func(c *fakegpu.Card) { c.Touch = fakegpu.Skew("attend", 0.03, 300) }), 4, resolve.TrialFailed, "node 0:attend differs"},
		"racing":         {hopper(func(c *fakegpu.Card) { c.Race = fakegpu.Skew("matmul", 0.1, 0) }), 4, resolve.TrialFailed, "does not wait after each node"},
		"lost":           {failing(errors.New("the device was lost")), 4, resolve.TrialFailed, "the device was lost"},
		"no kernel":      {hopper(func(c *fakegpu.Card) { c.Free, c.Refusal = 1<<30, errors.New("it does not compile") }), 4, resolve.TrialFailed, "does not compile"},
		"out of reach":   {hopper(func(c *fakegpu.Card) { c.Refusal = errors.New("it is busy") }), 4, resolve.TrialUnavailable, "could not be tried: it is busy"},
		"full":           {failing(fmt.Errorf("the device is %w", plugin.ErrNoMemory)), 4, resolve.TrialUnavailable, "could not be tried: out of memory"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.card)
			r.speedups = map[int]float64{0: c.speedup}
			for range 2 {
				plan := r.open()
				require.Len(t, plan.Trials, 1)
				assert.Equal(t, c.outcome, plan.Trials[0].Outcome, plan.Trials[0].Reason)
				assert.Contains(t, r.log.String(), c.warning)
				assert.Equal(t, min(1, len(c.warning)), bytes.Count(r.log.Bytes(), []byte("\n")), &r.log)
				if c.warning == "" {
					assert.InEpsilon(t, c.speedup, plan.Trials[0].Speedup, 1e-9)
				}
				if c.outcome != resolve.TrialFaster {
					assert.Equal(t, "cpu", deviceOf(plan))
					continue
				}
				assert.Equal(t, "fake:0", deviceOf(plan))
				assert.Equal(t, resolve.ByTrial, plan.Admission.DecidedBy)
				assert.Equal(t, matrix.Untested, plan.Admission.Status)
			}
			assert.Equal(t, lo.Ternary(c.outcome == resolve.TrialUnavailable, 2, 1), r.held)
		})
	}
}

func TestNoTrialIsHeldWhereSomethingElseDecides(t *testing.T) {
	const onHopper = "devices = [\"hopper\"]\n"
	for name, c := range map[string]struct {
		option jacquard.Option
		device string
		probes int
	}{
		"admitted":         {admitting(t, "fake", onHopper+"enabled = true"), "fake:0", 1},
		"barred":           {admitting(t, "fake", onHopper+"enabled = false"), "cpu", 1},
		"barred for it":    {admitting(t, "fake", "models = [\"dense\"]\nenabled = false"), "cpu", 1},
		"barred wholesale": {admitting(t, "fake", "enabled = false"), "cpu", 0},
		"named":            {jacquard.WithDevice("fake"), "fake:0", 1},
		"the CPU":          {jacquard.WithDevice("cpu"), "cpu", 0},
		"no layers":        {jacquard.WithGPULayers(0), "cpu", 0},
		"the library":      {func(o *load.Options) { o.Trials = nil }, "cpu", 0},
	} {
		r := newRig(t, fakegpu.Hopper())
		assert.Equal(t, c.device, deviceOf(r.open(c.option)), name)
		assert.EqualValues(t, c.probes, r.backend.Probes.Load(), name)
		assert.Zero(t, r.held, name)
		assert.NoDirExists(t, r.trials.Folder, name)
	}
	r := newRig(t, hopper(func(c *fakegpu.Card) { c.Emulated = true }))
	assert.Empty(t, r.open().Trials)

	r = newRig(t, fakegpu.Hopper())
	assert.Equal(t, "fake:0", deviceOf(r.open(admitting(t, "fake", "models = [\"moe\"]\nenabled = true"))), "that rule is for other models")
	assert.Equal(t, "cpu", deviceOf(r.open(admitting(t, "fake", onHopper+"enabled = false"))), "a bar beats a verdict")
}

func TestTheFastestGPUThatHoldsTheModelIsTaken(t *testing.T) {
	ada := func(room int) fakegpu.Card { return hopper(func(c *fakegpu.Card) { c.Arch, c.Room = "8.9", room }) }
	r := newRig(t, fakegpu.Hopper(), ada(0), ada(0))
	r.speedups = map[int]float64{0: 2, 1: 8}
	assert.Equal(t, "fake:1", deviceOf(r.open()))
	assert.Equal(t, 2, r.held, "cards of one kind share a trial")

	r.backend.Cards[1] = ada(100)
	assert.Equal(t, "fake:2", deviceOf(r.open()))
	assert.Contains(t, r.log.String(), "fake:1 is passed over: the device is out of memory")
}

func TestACardThatFailsThroughOneAPIIsTriedThroughTheNext(t *testing.T) {
	card := hopper(func(c *fakegpu.Card) { c.UUID = "ab" })
	wrong := card
	wrong.Touch = fakegpu.Skew("rope", 0.1, 0)
	r := newRig(t, card)
	r.plugins = []plugin.Plugin{&fakegpu.Backend{API: "early", Cards: []fakegpu.Card{wrong}}, r.backend, &fakegpu.Backend{API: "late", Cards: []fakegpu.Card{card}}}
	assert.Equal(t, "fake:0", deviceOf(r.open()))
	assert.Equal(t, 2, r.held)
}

func TestAVerdictHoldsUntilSomethingThatItTurnsOnChanges(t *testing.T) {
	r := newRig(t, fakegpu.Hopper())
	file := r.open().Trials[0].File
	holds := func(name string, want bool, options ...jacquard.Option) {
		plan, err := jacquard.Resolve(r.path, append(r.options(options...), func(o *load.Options) {
			o.Trials = &load.Trials{Cache: r.trials.Cache, Probe: probe.One}
		})...)
		require.NoError(t, err, name)
		assert.Equal(t, lo.Ternary(want, resolve.TrialFaster, resolve.TrialDue), plan.Trials[0].Outcome, name)
		assert.Equal(t, lo.Ternary(want, "fake:0", "cpu"), deviceOf(plan), name)
	}
	holds("nothing", true)
	holds("context", true, jacquard.WithContext(200))
	holds("layers", true, jacquard.WithGPULayers(1))
	holds("drafters", true, jacquard.WithDisable("speculation"))
	holds("a draft model", true, jacquard.WithDraftModel(r.path))
	holds("cache", false, jacquard.WithCacheTypes("", "q8_0"))
	holds("prefill", false, jacquard.WithPrefill("exact"))
	holds("threads", false, jacquard.WithThreads(2))
	holds("quantised", false, jacquard.WithQuant("q4_0", true))
	holds("the CPU's features", false, jacquard.WithPlugins(planted.New(planted.Sound)), jacquard.WithEnable(planted.Sound))
	holds("settings", false, jacquard.WithParam("gpu", "submission_gib", 8))
	holds("library", false, jacquard.WithEnvironment(map[string]string{resolve.LibraryEnv("fake"): "other.so"}))

	r.backend.Cards[0].Memory /= 2
	holds("memory", true)
	for name, change := range map[string]func(*fakegpu.Card){
		"driver": func(c *fakegpu.Card) { c.Driver = "2.0" },
		"card":   func(c *fakegpu.Card) { c.UUID = "ab" },
	} {
		r.backend.Cards[0] = hopper(change)
		holds(name, false)
	}
	r.backend.Cards[0] = fakegpu.Hopper()
	llama := r.path
	r.path = testmodel.GGUF(t, "qwen3", dtype.Q80)
	holds("model", false)
	r.path = "llama"
	holds("a profile", false)
	r.path, r.trials.Program = llama, func() string { return "another" }
	holds("build", false)
	assert.Equal(t, 1, r.held, "resolve holds none")
	assert.Equal(t, file, r.open().Trials[0].File)
	assert.Equal(t, 2, r.held)
}

func TestTheTrialIsOfThePlanThatWasAskedFor(t *testing.T) {
	r := newRig(t, fakegpu.Hopper())
	plan := r.open(jacquard.WithQuant("q4_0", true), jacquard.WithCacheTypes("q8_0", "q8_0"), jacquard.WithPrefill("exact"), jacquard.WithBatch(16),
		jacquard.WithMetadata("llama.context_length", 64), jacquard.WithDisable("all"), jacquard.WithParam("gpu", "submission_gib", 8))
	assert.Equal(t, "fake:0", deviceOf(plan), &r.log)
}

func TestADamagedOrUnwritableCacheCostsOnlyATrial(t *testing.T) {
	r := newRig(t, fakegpu.Hopper())
	file := r.open().Trials[0].File
	whole := lo.Must(os.ReadFile(file))
	for _, text := range [][]byte{nil, whole[:len(whole)/2], bytes.Replace(whole, []byte(`"faster"`), []byte(`"better"`), 1)} {
		require.NoError(t, os.WriteFile(file, text, 0o600))
		r.held = 0
		assert.Equal(t, []string{"fake:0", "fake:0"}, []string{deviceOf(r.open()), deviceOf(r.open())})
		assert.Equal(t, 1, r.held)
		assert.Empty(t, r.log.String())
	}
	for _, r.trials.Folder = range []string{filepath.Join(file, "below a file"), ""} {
		assert.Equal(t, "fake:0", deviceOf(r.open()))
		assert.Contains(t, r.log.String(), "its verdict cannot be kept")
	}
}

func TestADamagedModelIsNotHeldAgainstAGPU(t *testing.T) {
	r := newRig(t, fakegpu.Hopper())
	file, damaged := lo.Must(testmodel.File("llama", dtype.Q80)), filepath.Join(t.TempDir(), "damaged.gguf")
	norm, _ := lo.Find(file.Weights, func(w *graph.Weight) bool { return w.Name == "blk.0.attn_norm.weight" })
	*norm = *graph.Vector(norm.Name, slices.Repeat([]float32{float32(math.NaN())}, norm.Cols()))
	require.NoError(t, testmodel.Write(t.Context(), damaged, file))
	model, err := jacquard.Open(t.Context(), damaged, r.options()...)
	require.NoError(t, err)
	require.NoError(t, model.Close())
	assert.Contains(t, r.log.String(), "not numbers on the CPU either")
	assert.Equal(t, "fake:0", deviceOf(r.open()))
}

// variants is a feature that doubles the logits in some of its variants.
type variants []string

func (variants) Spec() plugin.Spec {
	return plugin.Spec{
		Name: "tiles", Exact: true, Phases: graph.AllPhases, Revision: 1, Order: 1000, DisableEnv: "JACQUARD_DISABLE_TILES",
		Params: plugin.Params{"variant": "portable"},
		Matrix: `feature "tiles" {
  disable_env = "JACQUARD_DISABLE_TILES"
  param "variant" { default = "portable" }
  rule "gpu" {
    backends = ["fake"]
    enabled  = true
    params   = { variant = "mma" }
  }
}`,
	}
}

func (wrong variants) Rewrite(g *graph.Graph, params plugin.Params) {
	op, n, _ := graph.Match[graph.Op](g.Logits)
	g.SetLayer(n.Layer)
	by := lo.Ternary[float32](slices.Contains(wrong, params.Text("variant")), 2, 1)
	g.Replace(graph.Scale{Factor: by}, []*graph.Value{g.Apply(op, *g.Logits, n.In...)}, g.Logits)
}

func TestAFailingVariantFallsBackToThePortableOneAndThenOff(t *testing.T) {
	for _, c := range []struct {
		wrong            variants
		variant, warning string
	}{
		{nil, "mma", ""},
		{variants{"mma"}, "portable", "tiles: in its variant portable, since its variant mma failed its self-check: node"},
		{variants{"mma", "portable"}, "", "tiles: off, since it failed its self-check"},
	} {
		r := newRig(t, fakegpu.Hopper())
		r.plugins = append(r.plugins, c.wrong)
		// The trial finds it, then its verdict alone says it, and on a named device the self-check finds it.
		for _, option := range []jacquard.Option{jacquard.WithoutSelfCheck(), jacquard.WithoutSelfCheck(), jacquard.WithDevice("fake")} {
			plan := r.open(option)
			assert.Equal(t, "fake:0", deviceOf(plan))
			params, _ := plan.Active("tiles")
			assert.Equal(t, c.variant, params.Text("variant"))
			assert.Contains(t, r.log.String(), c.warning)
			assert.Equal(t, c.warning == "", r.log.Len() == 0, &r.log)
		}
		assert.Equal(t, 1, r.held)
	}
}

func TestTheCPULoadsWhileTheDriversAreAsked(t *testing.T) {
	r, loading := newRig(t), make(chan struct{})
	r.backend.Probing = func() { <-loading }
	began := sync.OnceFunc(func() { close(loading) })
	assert.Equal(t, "cpu", deviceOf(r.open(jacquard.WithProgress(func(jacquard.Progress) { began() }))))
	assert.Empty(t, r.log.String())
}

func TestAGPUThatHasLostItsTrialCostsNoSecondLoad(t *testing.T) {
	r := newRig(t, fakegpu.Hopper())
	r.speedups = map[int]float64{0: 0.5}
	r.open()

	loaded, loads := make(chan struct{}), 0
	r.backend.Probing = func() { <-loaded }
	plan := r.open(jacquard.WithProgress(func(p jacquard.Progress) {
		if p.Task == "loading" && p.Done == p.Total {
			if loads++; loads == 1 {
				close(loaded)
			}
		}
	}))
	assert.Equal(t, 1, loads)
	assert.Equal(t, resolve.TrialSlower, plan.Trials[0].Outcome)
}

// A layer takes a quarter of the CPU's time on this card, and twice that time without its experts.
func TestAGPUIsPassedOverWhereItsShareWouldBeSlowerThanTheCPU(t *testing.T) {
	r := newRig(t, hopper(func(c *fakegpu.Card) { c.Free = 1 << 30 }))
	r.path, r.split = testmodel.GGUF(t, "qwen35moe", dtype.F32), 0.5
	options := []jacquard.Option{jacquard.WithContext(128), jacquard.WithBatch(8), jacquard.WithParam("gpu", "margin_mib", 0)}
	assert.InEpsilon(t, 0.5, r.open(options...).Trials[0].SplitSpeedup, 1e-9)

	r.backend.Cards[0].Free = needOf(t, r.path, share{0, 1}, jacquard.WithThreads(1))
	plan := r.open(options...)
	assert.Equal(t, "fake:0 1", fmt.Sprint(deviceOf(plan), " ", plan.CPUExperts))

	r.backend.Cards[0].Free = needOf(t, r.path, share{0, 2}, jacquard.WithThreads(1))
	assert.Equal(t, "cpu", deviceOf(r.open(options...)))
	assert.Contains(t, r.log.String(), "it then has 0.89 times the CPU's speed")
	assert.Equal(t, 2, r.open(append(options, jacquard.WithDevice("fake"))...).CPUExperts)
	assert.Equal(t, 1, r.held)
}

func TestEachFamilysExpertsAreTimedOnTheCPUToo(t *testing.T) {
	for _, name := range []string{"gemma4-experts", "deepseek4"} {
		r := newRig(t, fakegpu.Hopper())
		r.path, r.split = testmodel.GGUF(t, name, dtype.F32), 2
		assert.InEpsilon(t, 2, r.open().Trials[0].SplitSpeedup, 1e-9, "%s: %s", name, &r.log)
	}
}
