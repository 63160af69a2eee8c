// Package flashattention takes both of attention's products on a GPU's matrix unit in fast prefill.
//
// The unit multiplies binary16, so the queries, the softmax's weights and quantised
// caches are rounded to that. This makes it approximate.
package flashattention

import (
	"embed"
	"slices"
	"strconv"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

//go:embed kernels
var sources embed.FS

const (
	name = "flash_attention"
	// A work group takes that many queries, of up to that many elements.
	groupQueries, largestHead = 64, 256
)

type feature struct{}

// New returns the feature flash_attention.
func New() plugin.Feature { return feature{} }

func (feature) Spec() plugin.Spec {
	kernels := gpu.For(compile).Everywhere()
	forCUDA := gpu.For(compileForCUDA)
	forCUDA.API = "cuda"
	kernels[slices.IndexFunc(kernels, func(k plugin.Kernel) bool { return k.Backend() == forCUDA.API })] = forCUDA
	return plugin.Spec{
		Name:       name,
		Phases:     graph.FastPrefill,
		Revision:   2,
		DisableEnv: "JACQUARD_DISABLE_FLASH_ATTENTION",
		Kernels:    kernels,
		Idle:       "no plain attention has heads of up to 256 elements, with keys and values apart",
		Requires: func(device capabilities.Device, _ *capabilities.Model, _ capabilities.Run) error {
			return gpu.CheckUnit(device)
		},
		// Rounding a query moves a score by up to 0.05% of its terms, which may come to some tens.
		Tolerance: func(plugin.Params, int) float64 { return 0.02 },
	}
}

// attend has the inputs and the result of the plain operation.
type attend struct{ plain graph.Attend }

func (attend) Kind() string { return name }

func (feature) Rewrite(g *graph.Graph, _ plugin.Params) {
	for _, n := range g.Nodes {
		if op, ok := n.Op.(graph.Attend); ok && op.Cache.HeadSize <= largestHead && op.Cache.Latent == 0 {
			g.Replace(attend{op}, n.In, n.Out...)
		}
	}
}

func program(file, variant string) gpu.Program {
	return gpu.Program{Library: gpu.Library{Files: sources, Folder: "kernels"}, File: file, Variant: variant}
}

// compile puts two programs in the place of attention's first half: one rounds the queries, and one takes them through the cache.
func compile(c *gpu.Compiler, op attend, n *graph.Node) []gpu.Launch {
	a := c.Attention(op.plain, n)
	plain, padded := a.Partials.Args, 64
	for padded < max(plain["key_padded"].(int), plain["value_padded"].(int)) {
		padded *= 2
	}
	// The heads of a work group share a key head, and with its tokens they fill it.
	group := a.Heads / op.plain.Cache.Heads
	heads := min(group&-group, 8)
	tokens, queries := groupQueries/heads, c.Scratch(c.Largest().Tokens*a.Heads*padded/2)
	round := gpu.Launch{
		Program: program("flash_queries", ""), Groups: gpu.EachRow(graph.PerToken, a.Heads),
		Args: lo.PickByKeys(plain, []string{"q", "heads", "head_size", "key_type", "score_scale"}).With(gpu.Args{"queries": queries, "padded": padded}),
	}
	args := lo.PickByKeys(plain, []string{
		"partials", "heads", "group_heads", "window", "keys", "values", "key_type", "key_padded", "value_type", "value_padded", "key_heads", "table", "ring_rows",
	})
	return []gpu.Launch{round, {
		Program: program("flash_tiles", strconv.Itoa(padded)),
		Args:    args.With(gpu.Args{"queries": queries, "heads_together": heads, "partial_size": a.Merge.Args["partial_size"]}),
		Groups:  func(s gpu.Shape) [3]int { return [3]int{a.Heads / heads, s.Lots(tokens), 1} },
		Cut: &gpu.Cut{
			Together: tokens, Work: a.Partials.Cut.Work,
			RowBytes: map[string]int{"queries": 2 * a.Heads * padded, "partials": a.Partials.Cut.RowBytes["partials"]},
		},
	}, a.Merge}
}

// compileForCUDA knows which thread holds which element, and so takes caches of binary16 straight to registers.
func compileForCUDA(c *gpu.Compiler, op attend, n *graph.Node) []gpu.Launch {
	// Each of a work group's warps takes a lot of one head's tokens, and sums up to that many of its elements.
	const groupWarps, groupElements = 4, 128
	size := op.plain.Cache.HeadSize
	if !c.CachesHalves(op.plain.Cache) || !slices.Contains([]int{64, 128, 256}, size) {
		return compile(c, op, n)
	}
	plain, rowBytes := c.Attention(op.plain, n), 4*n.Out[0].Width
	args := lo.PickByKeys(plain.Partials.Args, []string{"q", "keys", "values", "heads", "group_heads", "key_heads", "table", "ring_rows", "window", "score_scale"})
	return []gpu.Launch{{
		Program: program("flash", strconv.Itoa(size)), Args: args.With(gpu.Args{"y": c.Buffer(n.Out[0])}).With(c.SinkArgs(op.plain)),
		Cut: &gpu.Cut{Together: groupQueries, Work: plain.Partials.Cut.Work, RowBytes: map[string]int{"q": rowBytes, "y": rowBytes}},
		Groups: func(s gpu.Shape) [3]int {
			return [3]int{(s.Lots(groupQueries/groupWarps) + groupWarps - 1) / groupWarps, plain.Heads, max(1, size/groupElements)}
		},
	}}
}
