// Package sparsev skips the rows of a quantised value cache that attention gives
// little weight: they are neither loaded nor decoded. Every key is still read.
//
// sparse_v drops rows that are next to nothing even together. What sparse_v_tau leaves out,
// the tail, can hold half of the weight, so it reads a sample of that to stand for the rest.
//
// Both features are approximate. They act in decode, and in exact prefill, which
// must give decode's bits. A row is measured against the whole context, and sampled with no
// random draw, so what is skipped does not depend on how the work is shared out.
//
// The tail is the rows under tau of the peak, and is sampled so:
//
//  1. A row's chance is its weight over tau times the peak, for whichever query head that shares the row makes that largest. The
//     first 4 and the last 32 positions are certain.
//  2. The chances are added up in the order of position, from a half, and a row is read whenever the sum passes a whole number.
//  3. A sampled row's weight is divided by its chance. Each head's sample is then scaled to the true weight of its tail.
//
// The peak counts as at most a 25th (spread) of a head's total weight. Otherwise a head with one towering row would get only a
// few samples, and such heads make most of the error.
//
// There is no random draw and the sum is in fixed point, so threads and tiles change nothing.
package sparsev

import (
	"errors"
	"math"

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// The counters that both features keep. A row is one position of one key head.
const (
	seenCounter    = "v_rows_seen"
	skippedCounter = "v_rows_skipped"
)

// New returns sparse_v and sparse_v_tau. Where both are on, the second takes its nodes first.
func New() []plugin.Plugin {
	return []plugin.Plugin{
		feature{
			plugin.Spec{Name: "sparse_v", Revision: 1, Order: 11, Env: "TURBO_SPARSE_V", Params: plugin.Params{"threshold": 1e-6}},
			func(p plugin.Params) rule { return rule{share: float32(p.Float("threshold")), spread: 1} },
		},
		feature{
			plugin.Spec{
				Name: "sparse_v_tau", Revision: 2, Order: 10, DisableEnv: "JACQUARD_DISABLE_SPARSE_V_TAU",
				Params: plugin.Params{"tau": 0.05, "spread": 25, "sink": 4, "recent": 32},
			},
			func(p plugin.Params) rule {
				return rule{
					share: float32(p.Float("tau")), spread: float32(p.Int("spread")), samples: true,
					sink: min(p.Int("sink"), math.MaxInt32), recent: min(p.Int("recent"), math.MaxInt32),
				}
			},
		},
	}
}

type feature struct {
	spec plugin.Spec
	rule func(plugin.Params) rule
}

func (f feature) Spec() plugin.Spec {
	spec := f.spec
	spec.Phases, spec.Requires, spec.Tolerance = graph.Decode|graph.ExactPrefill, requires, f.tolerance
	spec.Kernels = append(gpu.Kernel{Kind: spec.Name, Compile: compileGPU}.Everywhere(), cpu.Kernel{Kind: spec.Name, Compile: compile})
	return spec
}

// tolerance allows for every row that may be skipped holding the share of the weight,
// and for a value row a hundred times the size of the result, as beside a sink.
func (f feature) tolerance(params plugin.Params, positions int) float64 {
	r := f.rule(params)
	return 100 * float64(r.share) * float64(max(0, positions-r.sink-r.recent))
}

func requires(_ capabilities.Device, _ *capabilities.Model, run capabilities.Run) error {
	if !run.QuantizedV() {
		return errors.New("needs a quantised V cache")
	}
	return nil
}

// rule says which rows are read. A row is certain if some query head gives it a share of
// that head's peak weight, or if it is among the first sink positions or the last recent ones.
type rule struct {
	share        float32
	sink, recent int
	// samples gives any other row a chance, in step with its weight.
	samples bool
	// spread caps the peak at one part in so many of the head's total. A head with
	// one towering row would otherwise have a handful of samples for all the rest.
	spread float32
}

// attend is graph.Attend under a rule. It bears its feature's name.
type attend struct {
	plain graph.Attend
	rule  rule
	name  string
}

func (op attend) Kind() string { return op.name }

func (f feature) Rewrite(g *graph.Graph, params plugin.Params) {
	r := f.rule(params)
	for _, n := range g.Nodes {
		// A sliding window has too few rows for a sample to save much, and it would add as much error.
		if op, ok := n.Op.(graph.Attend); ok && r.share > 0 && (!r.samples || op.Cache.Window == 0) {
			g.Replace(attend{op, r, f.spec.Name}, n.In, n.Out...)
		}
	}
}
