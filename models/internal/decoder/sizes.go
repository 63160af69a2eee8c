package decoder

import (
	"fmt"

	"github.com/jacquard/jacquard/models/internal/header"
)

// maxHeadSize is the widest attention head that back ends must handle.
const maxHeadSize = 1024

// Sizes are the dimensions of a model.
type Sizes struct {
	Layers, Width, FeedForward int
	Heads, KVHeads, HeadSize   int
	Vocabulary, Context        int
}

// LoadSizes reads them, all but FeedForward, which a model with experts need not
// have. It refuses keys that ask for arithmetic that this package lacks.
func LoadSizes(h *header.Reader) Sizes {
	h.Refuse("attention.scale", "its own attention scale")
	h.Refuse("final_logit_softcapping", "capped logits")
	RefuseRareVariations(h)
	s := Sizes{
		Layers:     h.Count("block_count"),
		Width:      h.Count("embedding_length"),
		Heads:      h.Count("attention.head_count"),
		Vocabulary: h.Rows("token_embd.weight"),
		Context:    h.Count("context_length"),
	}
	s.KVHeads = h.CountOr("attention.head_count_kv", s.Heads)
	s.CheckGroups(h)
	s.HeadSize = loadHeadSize(h, "", s.Width/s.Heads)
	return s
}

// CheckGroups refuses query heads that the key heads do not share out evenly.
func (s Sizes) CheckGroups(h *header.Reader) {
	if s.Heads%s.KVHeads != 0 {
		h.Failf("%d query heads do not divide among %d key heads (%s)", s.Heads, s.KVHeads, h.Key("attention.head_count_kv"))
	}
}

// LoadHeadSize reads the size of a head that RoPE turns whole, from the keys that end in suffix.
func LoadHeadSize(h *header.Reader, suffix string, fallback int) int {
	size := loadHeadSize(h, suffix, fallback)
	refusePartialRoPE(h, suffix, size)
	return size
}

func loadHeadSize(h *header.Reader, suffix string, fallback int) int {
	key := "attention.key_length" + suffix
	size := h.CountOr(key, fallback)
	if err := CheckHeadSize(size); err != nil {
		h.Failf("%w (%s)", err, h.Key(key))
	}
	key = "attention.value_length" + suffix
	if h.CountOr(key, size) != size {
		h.Refuse(key, "keys and values of different sizes")
	}
	return size
}

func refusePartialRoPE(h *header.Reader, suffix string, size int) {
	key := "rope.dimension_count" + suffix
	if h.CountOr(key, size) != size {
		h.Refuse(key, "RoPE on only part of each head")
	}
}

// LoadTurned reads how many elements of each head RoPE turns, in a family where that may be a part.
func LoadTurned(h *header.Reader, s Sizes) int {
	const key = "rope.dimension_count"
	turned := h.CountOr(key, s.HeadSize)
	if turned%2 != 0 || turned > s.HeadSize {
		h.Failf("%s is %d, but must be even and at most the head size of %d", h.Key(key), turned, s.HeadSize)
	}
	return turned
}

// CheckHeadSize refuses a head that RoPE cannot pair up, or that is too wide.
func CheckHeadSize(size int) error {
	if size < 2 || size > maxHeadSize || size%2 != 0 {
		return fmt.Errorf("the head size is %d, but must be even and from 2 to %d", size, maxHeadSize)
	}
	return nil
}

// RefuseRareVariations stops models whose keys ask for arithmetic that a family lacks unless it accepts the key.
func RefuseRareVariations(h *header.Reader) {
	h.Refuse("attention.max_alibi_bias", "ALiBi")
	h.Refuse("attention.clamp_kqv", "clamped projections")
	h.Refuse("attention.temperature_scale", "queries that grow with their position")
	h.Refuse("embedding_scale", "its own embedding scale")
	h.Refuse("residual_scale", "scaled residuals")
	h.Refuse("logit_scale", "scaled logits")
	h.Refuse("attn_logit_softcapping", "capped attention scores")
	if !h.BoolOr("attention.causal", true) {
		h.Failf("a model with bidirectional attention is not supported (%s is false)", h.Key("attention.causal"))
	}
}

// LoadWindows tells each layer's sliding window, or 0 if it sees the whole context.
func LoadWindows(h *header.Reader, s Sizes) func(layer int) int {
	window := h.CountOrNone("attention.sliding_window")
	slides := h.Flags("attention.sliding_window_pattern", s.Layers)
	return func(layer int) int {
		if slides != nil && !slides[layer] {
			return 0
		}
		return window
	}
}
