package hf

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/view"
)

// Mixture is the part of a config that describes experts, in Qwen's terms.
type Mixture struct {
	// HasExperts is set by a family that has them. The others refuse LocalExperts.
	HasExperts bool `json:"-"`
	// Experts and LocalExperts are two names for their number.
	Experts           uint32 `json:"num_experts"`
	LocalExperts      uint32 `json:"num_local_experts"`
	ExpertsUsed       uint32 `json:"num_experts_per_tok"`
	ExpertFeedForward uint32 `json:"moe_intermediate_size"`
	SharedFeedForward uint32 `json:"shared_expert_intermediate_size"`
	// Normalized makes the chosen experts' weights add up to 1.
	Normalized bool `json:"norm_topk_prob"`
}

func (m Mixture) count() int { return int(cmp.Or(m.LocalExperts, m.Experts)) }

func (m Mixture) addExperts(keys plugin.Metadata) {
	keys["expert_count"], keys["expert_used_count"] = uint32(m.count()), m.ExpertsUsed
	keys["expert_feed_forward_length"] = m.ExpertFeedForward
	if m.SharedFeedForward > 0 {
		keys["expert_shared_feed_forward_length"] = m.SharedFeedForward
	}
	if !m.Normalized {
		keys["expert_weights_norm"] = false // llama.cpp has this key, but ignores it for Qwen
	}
}

var oneExpert = regexp.MustCompile(`^(.*\.experts)\.\d+(\.\w+\.weight)$`)

// stackExperts gives each layer a stack of gate, of up and of down matrices. A
// checkpoint has a tensor for each expert, or else stacks in which an expert's
// up follows its gate.
func (m Mixture) stackExperts(tensors []*graph.Weight) ([]*graph.Weight, error) {
	if m.count() == 0 {
		return nil, errors.New("config.json: num_experts is 0")
	}
	byName, members := map[string]*graph.Weight{}, map[string]int{}
	for _, t := range tensors {
		byName[t.Name] = t
		members[oneExpert.ReplaceAllString(t.Name, "$1$2")]++
	}
	var result []*graph.Weight
	for _, t := range tensors {
		match, name := oneExpert.FindStringSubmatch(t.Name), strings.TrimSuffix(t.Name, ".weight")
		switch {
		case match != nil:
			stack := match[1] + match[2]
			if members[stack] == 0 {
				continue // done at its first member
			}
			if members[stack] != m.count() {
				return nil, fmt.Errorf("the model has %d tensors like %s, but config.json gives %d experts", members[stack], t.Name, m.count())
			}
			w, odd := view.Stack(stack, m.count(), func(i int) *graph.Weight { return byName[fmt.Sprintf("%s.%d%s", match[1], i, match[2])] })
			if w == nil {
				return nil, fmt.Errorf("expert %d has no matrix of the type and shape of tensor %s; download the model again", odd, t.Name)
			}
			result, members[stack] = append(result, w), 0
		case strings.HasSuffix(name, ".experts.gate_up_proj"):
			if len(t.Shape) != 3 || t.Shape[1]%2 != 0 || t.Shape[2] != m.count() || t.Bytes() == 0 {
				return nil, fmt.Errorf("tensor %s has shape %v, but must hold two matrices for each of %d experts", t.Name, t.Shape, m.count())
			}
			prefix := strings.TrimSuffix(name, "gate_up_proj")
			result = append(result, view.Half(prefix+"gate_proj.weight", t, 0), view.Half(prefix+"up_proj.weight", t, 1))
		case strings.HasSuffix(name, ".experts.down_proj"):
			w := *t
			w.Name = name + ".weight"
			result = append(result, &w)
		default:
			result = append(result, t)
		}
	}
	return result, nil
}
