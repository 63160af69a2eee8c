package deepseek4

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

const (
	// roundingKey is ours. It switches the rounding of cached rows to FP8 and FP4, and
	// their storage as float16. The model was trained with it; transformers has none.
	roundingKey = "attention.rounding"
	// dsparkKey is ours too. It says that the model's folder had DSpark's layers, which are left out.
	dsparkKey = "dspark"

	// The compression ratios. Layers of the first overlap their blocks, and have an indexer.
	sparseRatio, heavyRatio = 4, 128
	// sqrtSoftplus is GGUF's number for the router's function.
	sqrtSoftplus = 4

	// These bound what no tensor's size does.
	maxIterations, maxSelected = 1000, 1 << 16
)

type sizes struct {
	decoder.Sizes
	streams, iterations int
	streamEpsilon       float32

	queryRank, groups, groupRank int
	window, turned               int
	ratios                       []int
	rounding                     bool

	indexHeads, indexSize, selected int

	// The experts' FeedForward is by layer, in expertWidths.
	experts              decoder.ExpertSizes
	shared, hashLayers   int
	expertWidths         []float64
	limits, sharedLimits []float64
	weightScale          float32
	normalized           bool

	dspark bool
}

func loadSizes(h *header.Reader, file *plugin.File) *sizes {
	s := &sizes{
		Sizes:         decoder.LoadSizes(h),
		streams:       h.Count("hyper_connection.count"),
		iterations:    h.Count("hyper_connection.sinkhorn_iterations"),
		streamEpsilon: float32(h.Positive("hyper_connection.epsilon")),
		queryRank:     h.Count("attention.q_lora_rank"),
		groups:        h.Count("attention.output_group_count"),
		groupRank:     h.Count("attention.output_lora_rank"),
		window:        h.Count("attention.sliding_window"),
		turned:        h.Count("rope.dimension_count"),
		rounding:      h.BoolOr(roundingKey, !isReference(file)),
		indexHeads:    h.Count("attention.indexer.head_count"),
		indexSize:     h.Count("attention.indexer.key_length"),
		selected:      h.Count("attention.indexer.top_k"),
		experts:       decoder.ExpertSizes{Count: h.Count("expert_count"), Used: h.Count("expert_used_count")},
		shared:        h.CountOr("expert_shared_count", 1),
		hashLayers:    h.CountOrNone("hash_layer_count"),
		weightScale:   float32(h.PositiveOr("expert_weights_scale", 1)),

		normalized: h.BoolOr("expert_weights_norm", true),
		dspark:     h.BoolOr(dsparkKey, false),
	}
	s.dropPredictionLayers(h, file)
	if s.Layers > len(file.Weights) {
		h.Failf("%s is %d, but the file has only %d tensors", h.Key("block_count"), s.Layers, len(file.Weights))
		s.Layers = 0
	}
	s.expertWidths, s.limits = h.ByLayer("expert_feed_forward_length", s.Layers), h.ByLayer("swiglu_clamp_exp", s.Layers)
	s.sharedLimits = s.limits
	if h.Set("swiglu_clamp_shexp") {
		s.sharedLimits = h.ByLayer("swiglu_clamp_shexp", s.Layers)
	}
	for i, ratio := range h.ByLayer("attention.compress_ratios", s.Layers) {
		// A miniature has shorter blocks in place of the heavy ones.
		s.ratios = append(s.ratios, int(ratio))
		if ratio != 0 && ratio != sparseRatio && ratio != heavyRatio && file.Reshape == nil {
			h.Failf("layer %d has the ratio %g in %s; 0, %d and %d are supported", i, ratio, h.Key("attention.compress_ratios"), sparseRatio, heavyRatio)
		}
	}
	s.check(h)
	return s
}

// isReference reports whether even the experts are F32. The real model would take
// over a terabyte so; such a file is made to be compared with transformers.
func isReference(file *plugin.File) bool {
	return !slices.ContainsFunc(file.Weights, func(w *graph.Weight) bool { return strings.Contains(w.Name, "_exps.") && w.Type != dtype.F32 })
}

// dropPredictionLayers leaves out the layers that draft further tokens. Some files count one that they lack.
func (s *sizes) dropPredictionLayers(h *header.Reader, file *plugin.File) {
	for _, w := range file.Weights {
		if strings.HasPrefix(w.Name, ownPrefix) {
			h.Ignore(w.Name)
		}
	}
	for range min(h.CountOrNone("nextn_predict_layers"), s.Layers-1) {
		prefix := fmt.Sprintf("blk.%d.", s.Layers-1)
		if !h.Has(prefix + "nextn.eh_proj.weight") {
			return
		}
		s.Layers--
		for _, w := range file.Weights {
			if strings.HasPrefix(w.Name, prefix) {
				h.Ignore(w.Name)
			}
		}
	}
}

func (s *sizes) check(h *header.Reader) {
	if s.KVHeads != 1 {
		h.Refuse("attention.head_count_kv", "more than one key head")
	}
	if h.CountOr("expert_gating_func", sqrtSoftplus) != sqrtSoftplus {
		h.Refuse("expert_gating_func", "another router than the root of softplus")
	}
	for _, limit := range []struct {
		key         string
		value, most int
	}{
		{"hyper_connection.sinkhorn_iterations", s.iterations, maxIterations},
		{"attention.indexer.top_k", s.selected, maxSelected},
		{"expert_used_count", s.experts.Used, s.experts.Count},
		{"rope.dimension_count", s.turned, min(s.HeadSize, s.indexSize)},
	} {
		if limit.value > limit.most {
			h.Failf("%s is %d, but can be %d at most", h.Key(limit.key), limit.value, limit.most)
		}
	}
	if s.turned%2 != 0 {
		h.Failf("%s is %d, but RoPE turns pairs", h.Key("rope.dimension_count"), s.turned)
	}
	if s.Heads*s.HeadSize%s.groups != 0 {
		h.Failf("%d heads of %d do not divide into %d groups (%s)", s.Heads, s.HeadSize, s.groups, h.Key("attention.output_group_count"))
	}
	if s.rounding && ((s.HeadSize-s.turned)%graph.FP8Block != 0 || s.indexSize < graph.FP4Block || bits.OnesCount(uint(s.indexSize)) != 1) {
		h.Failf("heads of %d with %d turned, and indexer heads of %d, cannot be rounded in blocks; use --override-kv %s=bool:false",
			s.HeadSize, s.turned, s.indexSize, h.Key(roundingKey))
	}
}
