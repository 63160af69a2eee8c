package jacquard_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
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
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/planted"
)

// onUnits is an approximate feature with a kernel of its own, which an untested rule turns on for the fake GPU.
type onUnits struct{ planted.Meddler }

func units(name, nodes string, running func()) onUnits {
	return onUnits{planted.Meddler{Name: name, Nodes: nodes, Phases: graph.FastPrefill, Tolerance: 0.01, Touch: func(int, []float32) { running() }}}
}

func (u onUnits) Spec() plugin.Spec {
	spec := u.Meddler.Spec()
	spec.Kernels = []plugin.Kernel{fakegpu.Kernel{Kernel: spec.Kernels[0], API: "fake"}}
	spec.Matrix = strings.TrimSuffix(spec.Matrix, "}\n") + "rule \"gpu\" {\nbackends = [\"fake\"]\nenabled = true\n}\n}\n"
	return spec
}

func fateOf(plan *resolve.Plan, feature string) string {
	d := decisionOn(plan, feature)
	return fmt.Sprint(*d.Enabled, " ", d.DecidedBy, ": ", d.Reason)
}

func TestAKernelThatBreaksTheTrialCostsItsFeatureAndNotTheGPU(t *testing.T) {
	for _, outcome := range []resolve.TrialOutcome{resolve.TrialCrashed, resolve.TrialHung, resolve.TrialFailed} {
		// Once the kernel has run, the device is lost to that process.
		var ran atomic.Bool
		r := newRig(t, hopper(func(c *fakegpu.Card) {
			c.Stepping = func() error { return lo.Ternary(ran.Load(), errors.New("the device was lost"), nil) }
		}))
		r.plugins = append(r.plugins, units("units", "ffn_down", func() { ran.Store(true) }), units("idle", "no such node", nil))
		r.trials.Spawn = func(ctx context.Context, jobFile string) error {
			err := r.hold(ctx, jobFile)
			if ran.Swap(false) && outcome != resolve.TrialFailed {
				return load.Lost(outcome, errors.New(string(outcome)))
			}
			return err
		}
		for _, draft := range []string{"", r.path} {
			plan := r.open(jacquard.WithDraftModel(draft))
			require.Equal(t, "fake:0", deviceOf(plan), &r.log)
			assert.Regexp(t, "^false self_check: .*only without units; before that, .*"+string(outcome), fateOf(plan, "units"))
			assert.Contains(t, fateOf(plan, "idle"), "true matrix")
			assert.Contains(t, r.log.String(), "units: off")
		}
		assert.Equal(t, 2, r.held, outcome)
	}
}

func TestAGPUThatBreaksWithoutItsApproximationsTooIsPassedOver(t *testing.T) {
	for held, nodes := range map[int]string{1: "no such node", 2: "ffn_down"} {
		r := newRig(t, fakegpu.Hopper())
		r.plugins = append(r.plugins, units("units", nodes, func() {}))
		r.trials.Spawn = func(context.Context, string) error {
			r.held++
			return load.Lost(resolve.TrialCrashed, errors.New("crashed"))
		}
		r.open()
		assert.Equal(t, resolve.TrialCrashed, r.open().Trials[0].Outcome)
		assert.Equal(t, held, r.held)
	}
}

func TestAKernelThatIsRightButSlowerLosesUnlessItIsAskedFor(t *testing.T) {
	r := newRig(t, fakegpu.Hopper())
	costing := func(each time.Duration) func() { return func() { r.delay.Add(int64(each)) } }
	r.plugins = append(r.plugins, units("slow", "ffn_down", costing(time.Second)), units("level", "ffn_up", costing(time.Microsecond)))
	plan := r.open()
	require.Equal(t, "fake:0", deviceOf(plan), "the GPU is judged without it")
	assert.Regexp(t, "^false trial: .*times as long with it", fateOf(plan, "slow"))
	assert.Contains(t, fateOf(plan, "level"), "true matrix")
	assert.Empty(t, r.log.String())
	assert.Contains(t, fateOf(r.open(jacquard.WithEnable("slow")), "slow"), "true option")
	assert.Equal(t, 1, r.held)
}

func TestAFaultInWideDecodeStepsAloneIsFound(t *testing.T) {
	for _, fault := range [][2]int{{3, 1}, {9, 1}, {3, 3}, {9, 3}} {
		r := newRig(t, hopper(func(c *fakegpu.Card) {
			c.Wide = func(rows, sequences int) func(plugin.Row) {
				return lo.Ternary(fault == [2]int{rows, sequences}, fakegpu.Skew("matmul", 0.1, 0), nil)
			}
		}))
		want := fmt.Sprintf("differs in decode at position .*, in a step of %d rows", fault[0])
		assert.Regexp(t, want, r.open().Trials[0].Reason)
		_, err := jacquard.Open(t.Context(), r.path, r.options(jacquard.WithDevice("fake"))...)
		assert.Regexp(t, "self-check.*"+want, err)
	}
}

func TestDraftersAreOffOnAGPUWhereGuessesWouldChangeAReply(t *testing.T) {
	lastBit := func(least int) func(*fakegpu.Card) {
		return func(c *fakegpu.Card) {
			c.Wide = func(rows, _ int) func(plugin.Row) {
				return lo.Ternary(rows >= least, fakegpu.Skew("matmul", 1e-6, 0), nil)
			}
		}
	}
	for _, name := range []string{"llama", "qwen35"} {
		for want, fault := range map[string]func(*fakegpu.Card){
			"^true matrix": func(*fakegpu.Card) {},
			"^false self_check: .*step of [34] tokens gives them other logits":   lastBit(2),
			"^false self_check: .*step of (9|10) tokens gives them other logits": lastBit(8),
			"^false self_check: .*goes back to position 0":                       func(c *fakegpu.Card) { c.Forgets = true },
		} {
			r := newRig(t, hopper(fault))
			r.path, r.plugins = testmodel.GGUF(t, name, dtype.F32), []plugin.Plugin{fakegpu.Rewinding{Backend: r.backend}}
			assert.Regexp(t, want, fateOf(r.open(jacquard.WithDevice("fake")), "spec_lookup"), name)
		}
	}
}

func TestEveryFamilyPassesTheChecksOfASoundGPU(t *testing.T) {
	for i, name := range testmodel.Names() {
		r := newRig(t, fakegpu.Hopper())
		r.path, r.plugins = testmodel.GGUF(t, name, dtype.F32), []plugin.Plugin{fakegpu.Rewinding{Backend: r.backend}}
		for _, batch := range []int{128, 1 + i%8} {
			r.open(jacquard.WithDevice("fake"), jacquard.WithBatch(batch))
			assert.Empty(t, r.log.String(), "%s, batch %d", name, batch)
		}
	}
}

// The child refuses a job whose key is not its own.
func TestAPredictionLayerNeedsNoTrialOfItsOwn(t *testing.T) {
	for _, name := range []string{"qwen35moe+mtp", "gemma4+clusters"} {
		r := newRig(t, fakegpu.Hopper())
		var layer jacquard.Option
		r.path, layer = predictor(t, name, dtype.F32)
		r.plugins = []plugin.Plugin{fakegpu.Rewinding{Backend: r.backend}}
		plan := r.open(layer)
		assert.Equal(t, "fake:0", deviceOf(plan), &r.log)
		assert.Contains(t, fateOf(plan, "spec_mtp"), "true matrix")
		assert.Equal(t, "fake:0", deviceOf(r.open(noPrediction)), &r.log)
		assert.Equal(t, 1, r.held, name)
	}
}
