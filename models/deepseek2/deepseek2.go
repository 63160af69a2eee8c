// Package deepseek2 runs the models built like DeepSeek-V2, such as GLM-4.7-Flash. Attention
// caches one short latent for all heads. After a few dense layers, each has routed and shared experts.
package deepseek2

import (
	"math"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/rope"
)

const (
	name = "deepseek2"

	keySizeKey = "attention.key_length_mla"
	// yarnKey has a tenth of the weight in YaRN's magnitude.
	yarnKey = "rope.scaling.yarn_log_multiplier"
)

// New returns the architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	h := header.New(name, file)
	s := loadSizes(h)
	s.Layers = decoder.SkipPredictionLayers(h, file, s.Layers)
	if err := h.Err(); err != nil {
		return nil, err
	}
	return decoder.Assemble(h, s.Sizes, rope.LoadYaRN(h, "rope.freq_base", s.turned, graph.Adjacent), func(_ int, prefix string) decoder.Layer {
		block := loadMixture
		if h.Has(prefix + "ffn_gate.weight") {
			block = decoder.LoadDense
		}
		return decoder.Layer{
			MixerNorm: decoder.LoadNorm(h, prefix+"attn_norm", s.Width),
			Mixer:     loadAttention(h, prefix, s),
			MixerOut:  decoder.LoadLinear(h, prefix+"attn_output", s.Heads*s.valueSize, s.Width),
			BlockNorm: decoder.LoadNorm(h, prefix+"ffn_norm", s.Width),
			Block:     block(h, prefix, s.Sizes),
		}
	})
}

// sizes has the cache's one head as its HeadSize: the latent, and a key's turned part.
type sizes struct {
	decoder.Sizes
	// queryRank is 0 if the queries have no latent.
	queryRank, rank int
	// A head of queries or keys has a plain part, and one that RoPE turns.
	plain, turned, valueSize int
	scale                    float32
}

func loadSizes(h *header.Reader) *sizes {
	decoder.RefuseRareVariations(h)
	h.Refuse("attention.scale", "its own attention scale")
	if !h.Set(keySizeKey) {
		h.Failf("a %s file from before April 2025 is not supported (it lacks %s); use a newer one, or the model's folder", name, h.Key(keySizeKey))
	}
	s := &sizes{
		Sizes: decoder.Sizes{
			Layers: h.Count("block_count"), Width: h.Count("embedding_length"), Heads: h.Count("attention.head_count"), KVHeads: 1,
			Vocabulary: h.Rows("token_embd.weight"), Context: h.Count("context_length"),
		},
		queryRank: h.CountOrNone("attention.q_lora_rank"), rank: h.Count("attention.kv_lora_rank"),
		turned: h.Count("rope.dimension_count"), valueSize: h.Count("attention.value_length_mla"),
	}
	keySize := h.Count(keySizeKey)
	s.plain, s.HeadSize = keySize-s.turned, s.rank+s.turned
	if s.turned%2 != 0 || s.plain < 1 {
		h.Failf("%s is %d, but must be even and below the head size of %d", h.Key("rope.dimension_count"), s.turned, keySize)
	}
	if err := decoder.CheckHeadSize(s.HeadSize); err != nil {
		h.Failf("%w (%s and %s together)", err, h.Key("attention.kv_lora_rank"), h.Key("rope.dimension_count"))
	}
	s.scale = float32(math.Pow(loadMagnitude(h), 2) / math.Sqrt(float64(keySize)))
	return s
}

// loadMagnitude is YaRN's. In this family it multiplies the whole of a query and a key, and not just what turns.
func loadMagnitude(h *header.Reader) float64 {
	h.Refuse("rope.scaling.attn_factor", "a further factor on RoPE")
	if !h.Set("rope.scaling.factor") || h.StringOr("rope.scaling.type", "yarn") != "yarn" {
		return 1
	}
	if !h.Set(yarnKey) {
		h.Failf("a %s model with YaRN but no %s is not supported", name, h.Key(yarnKey))
	}
	return rope.YaRNMagnitude(h.Positive("rope.scaling.factor"), 10*h.Positive(yarnKey))
}
