package hf

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/rope"
)

// ropeParameters is rope_scaling in transformers 4, and rope_parameters in 5.
// Zero stands for a field that is absent.
type ropeParameters struct {
	Type    string  `json:"rope_type"`
	OldType string  `json:"type"`
	Theta   float64 `json:"rope_theta"`
	Share   float64 `json:"partial_rotary_factor"`
	Factor  float64 `json:"factor"`
	Context float64 `json:"original_max_position_embeddings"`

	// Llama 3.
	Low  float64 `json:"low_freq_factor"`
	High float64 `json:"high_freq_factor"`

	// YaRN.
	BetaFast      float32 `json:"beta_fast"`
	BetaSlow      float32 `json:"beta_slow"`
	Truncate      *bool   `json:"truncate"`
	Magnitude     float64 `json:"attention_factor"`
	Weight        float64 `json:"mscale"`
	DivisorWeight float64 `json:"mscale_all_dim"`

	// The parameters for each type of layer, in a family that tells them apart.
	Full    *ropeParameters `json:"full_attention"`
	Sliding *ropeParameters `json:"sliding_attention"`

	// Sections is refused, unless the family takes it.
	Sections []int32 `json:"mrope_section"`
}

func (p ropeParameters) kind() string { return cmp.Or(p.Type, p.OldType, "default") }

// SplitRoPE takes the parameters of the sliding layers out of the config, and
// returns their base, or 0 if none is given. Those of the full layers stay.
func (c *Config) SplitRoPE() (slidingBase float64, err error) {
	both := cmp.Or(c.RopeParameters, &ropeParameters{})
	if both.Full != nil || both.Sliding != nil {
		c.RopeParameters = both.Full
	}
	sliding := cmp.Or(both.Sliding, &ropeParameters{})
	if sliding.kind() != "default" || cmp.Or(sliding.Share, 1) != 1 {
		return 0, errors.New("scaled or partial RoPE in sliding layers (rope_parameters.sliding_attention) is not supported")
	}
	return sliding.Theta, nil
}

// DefaultToProportionalRoPE turns only a share of each head, if the config has no RoPE parameters.
func (c *Config) DefaultToProportionalRoPE(share float64) {
	c.RopeParameters = cmp.Or(c.RopeParameters, &ropeParameters{Type: "proportional", Share: share})
}

// TakePartialRoPE takes out of the config how many elements of a head turn.
func (c *Config) TakePartialRoPE() uint32 {
	share := cmp.Or(c.RopeShare, 1)
	for _, p := range []*ropeParameters{c.RopeParameters, c.RopeScaling} {
		if p != nil {
			share, p.Share = cmp.Or(p.Share, share), 0
		}
	}
	c.RopeShare = 0
	return uint32(min(max(share*float64(c.HeadSize()), 0), math.MaxInt32))
}

// TakeSections takes out of the config the sections of multimodal RoPE, of which GGUF always has four.
func (c *Config) TakeSections(defaults []int32) []int32 {
	sections := make([]int32, 4)
	copy(sections, defaults)
	for _, p := range []*ropeParameters{c.RopeParameters, c.RopeScaling} {
		if p != nil {
			copy(sections, p.Sections)
			p.Sections = nil
		}
	}
	return sections
}

// addRoPE writes the RoPE keys, and returns a tensor of divisors if the scaling needs one.
func (c *Config) addRoPE(keys plugin.Metadata) (*graph.Weight, error) {
	p := *cmp.Or(c.RopeScaling, c.RopeParameters, &ropeParameters{})
	if c.RopeParameters != nil {
		// A model card's advice to add rope_scaling is also followed in newer files.
		p.Theta = cmp.Or(p.Theta, c.RopeParameters.Theta)
	}
	p.Theta = cmp.Or(p.Theta, c.RopeTheta, rope.DefaultBase)
	p.Context = cmp.Or(p.Context, float64(c.Context))
	p.Share = cmp.Or(p.Share, c.RopeShare, 1)
	switch {
	case p.Share != 1 && p.kind() != "proportional":
		return nil, fmt.Errorf("RoPE on only part of each head is not supported (partial_rotary_factor is %g)", p.Share)
	case p.Sections != nil:
		return nil, errors.New("multimodal RoPE (mrope_section) is not supported")
	case p.Full != nil:
		return nil, errors.New("rope_parameters for each type of layer are not supported in this family")
	case min(p.Theta, p.Factor, p.Low, p.High, p.Magnitude, p.Share) < 0 || p.Context < 1 || p.Context > math.MaxInt32:
		return nil, errors.New("a RoPE parameter is negative or out of range")
	}

	keys["rope.freq_base"] = float32(p.Theta)
	switch kind := p.kind(); kind {
	case "default":
	case "linear":
		if p.Factor == 0 {
			return nil, errors.New("linear RoPE scaling lacks its factor")
		}
		keys["rope.scaling.type"], keys["rope.scaling.factor"] = kind, float32(p.Factor)
	case "yarn":
		p.Factor = cmp.Or(p.Factor, float64(c.Context)/p.Context)
		p.addYaRN(keys)
	case "llama3":
		scaling := rope.Llama3{Factor: cmp.Or(p.Factor, 8), Low: cmp.Or(p.Low, 1), High: cmp.Or(p.High, 4), Context: p.Context}
		return graph.Vector(rope.DivisorsName, scaling.Divisors(p.Theta, c.HeadSize())), nil
	case "proportional":
		if p.Factor != 0 {
			keys["rope.scaling.type"], keys["rope.scaling.factor"] = "linear", float32(p.Factor)
		}
		return graph.Vector(rope.DivisorsName, rope.Proportional(p.Share, c.HeadSize())), nil
	default:
		return nil, fmt.Errorf("RoPE scaling %.40q is not supported; default, linear, llama3, proportional and yarn are", kind)
	}
	return nil, nil
}

func (p ropeParameters) addYaRN(keys plugin.Metadata) {
	keys["rope.scaling.type"] = "yarn"
	keys["rope.scaling.factor"] = float32(p.Factor)
	keys["rope.scaling.original_context_length"] = uint32(p.Context)
	if p.BetaFast != 0 {
		keys["rope.scaling.yarn_beta_fast"] = p.BetaFast
	}
	if p.BetaSlow != 0 {
		keys["rope.scaling.yarn_beta_slow"] = p.BetaSlow
	}
	if p.Truncate != nil {
		keys["rope.scaling.yarn_truncate"] = *p.Truncate
	}
	if p.Magnitude == 0 && p.Weight != 0 && p.DivisorWeight != 0 {
		p.Magnitude = rope.YaRNMagnitude(p.Factor, p.Weight) / rope.YaRNMagnitude(p.Factor, p.DivisorWeight)
	}
	if p.Magnitude != 0 {
		// The converter's own key for this, yarn_attn_factor, is one that llama.cpp
		// never reads. This one multiplies the usual magnitude, there and here.
		keys["rope.scaling.attn_factor"] = float32(p.Magnitude / rope.YaRNMagnitude(p.Factor, 1))
	}
}
