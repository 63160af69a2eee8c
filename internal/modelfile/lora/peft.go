package lora

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
)

// peftConfig is adapter_config.json.
type peftConfig struct {
	Type   string   `json:"peft_type"`
	Rank   float64  `json:"r"`
	Alpha  float64  `json:"lora_alpha"`
	Stable bool     `json:"use_rslora"`
	Ranks  patterns `json:"rank_pattern"`
	Alphas patterns `json:"alpha_pattern"`
	Start  any      `json:"init_lora_weights"`
	Tied   bool     `json:"ensure_weight_tying"`
}

// understood has the keys that are followed, or that matter only to training. Each new variant of
// LoRA brings a key, so any other is refused unless it is off.
var understood = strings.Fields(`peft_type r lora_alpha use_rslora rank_pattern alpha_pattern init_lora_weights ensure_weight_tying
	target_modules exclude_modules layers_to_transform layers_pattern fan_in_fan_out lora_dropout eva_config corda_config loftq_config
	base_model_name_or_path revision task_type inference_mode auto_mapping peft_version runtime_config megatron_core qalora_group_size`)

func parseConfig(text []byte) (*peftConfig, error) {
	c, keys := &peftConfig{Rank: 8, Alpha: 8}, map[string]any{}
	for _, into := range []any{&keys, c} {
		if err := json.Unmarshal(text, into); err != nil {
			return nil, fmt.Errorf("adapter_config.json cannot be read: %w", err)
		}
	}
	if c.Type != "LORA" {
		return nil, fmt.Errorf("an adapter of the peft_type %.40q is not supported; LORA is", c.Type)
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if !slices.Contains(understood, key) && !slices.Contains([]string{"<nil>", "false", "none", "[]", "map[]"}, fmt.Sprint(keys[key])) {
			return nil, fmt.Errorf("adapter_config.json sets %.40q, which is not supported; merge the adapter with PEFT's merge_and_unload", key)
		}
	}
	// The other ways, such as PiSSA's, begin by changing the model's own weights.
	if start, named := c.Start.(string); named && !slices.Contains([]string{"gaussian", "eva", "orthogonal"}, strings.ToLower(start)) {
		return nil, fmt.Errorf("an adapter that began as %.40q (init_lora_weights) is not supported; have PEFT save it as a plain LoRA", start)
	}
	return c, nil
}

// patterns gives some modules a number of their own. The first that matches the end of a module's name counts.
type patterns []pattern

type pattern struct {
	modules *regexp.Regexp
	value   float64
}

func (p *patterns) UnmarshalJSON(data []byte) error {
	const maxBytes = 1 << 20 // room for every module of the largest model
	var values map[string]float64
	if len(data) > maxBytes {
		return errors.New("it has too many patterns")
	}
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	// A map has lost their order.
	for tokens := json.NewDecoder(bytes.NewReader(data)); ; {
		token, err := tokens.Token()
		if err != nil {
			return nil //nolint:nilerr // the end, since the text has been read once
		}
		if key, ok := token.(string); ok {
			modules, err := regexp.Compile(`^(?:.*\.)?(?:` + key + `)$`)
			if err != nil {
				return fmt.Errorf("the pattern %.80q is not supported", key)
			}
			*p = append(*p, pattern{modules, values[key]})
		}
	}
}

func (p patterns) of(module string, otherwise float64) float64 {
	for _, one := range p {
		if one.modules.MatchString(module) {
			return one.value
		}
	}
	return otherwise
}

// FromPEFT reads a PEFT folder's config and tensors. present is a family's ImportFactors.
func FromPEFT(config []byte, tensors []*graph.Weight, present func(graph.LowRank) ([]graph.LowRank, error)) (*Adapter, error) {
	c, err := parseConfig(config)
	if err != nil {
		return nil, err
	}
	var found pairs
	copies := map[string]*graph.Weight{}
	for _, w := range tensors {
		name := strings.TrimPrefix(w.Name, "base_model.model.")
		if module, ok := cutSuffix(name, ".lora_A.weight", ".lora_embedding_A"); ok {
			found.of(module).Down = w
		} else if module, ok := cutSuffix(name, ".lora_B.weight", ".lora_embedding_B"); ok {
			found.of(module).Up = w
		} else if module, ok := cutSuffix(name, ".base_layer.weight", ".weight"); ok && isEnd(module) {
			copies[module] = w // PEFT saves both ends of a model if it adapts either
		} else {
			return nil, errLeftOver(w.Name)
		}
	}
	if err := found.check(); err != nil {
		return nil, err
	}
	a := new(Adapter)
	for _, module := range found.names {
		if err := a.addModule(c, module, *found.factors[module], present); err != nil {
			return nil, err
		}
	}
	for _, module := range slices.Sorted(maps.Keys(copies)) {
		w := *copies[module]
		if w.Name = embeddingName; strings.HasSuffix(module, "lm_head") {
			w.Name = outputName
		}
		a.copies = append(a.copies, &w)
	}
	return a, nil
}

func isEnd(module string) bool {
	return strings.HasSuffix(module, "lm_head") || strings.HasSuffix(module, "embed_tokens")
}

func cutSuffix(name string, suffixes ...string) (string, bool) {
	for _, suffix := range suffixes {
		if before, ok := strings.CutSuffix(name, suffix); ok {
			return before, true
		}
	}
	return name, false
}

func (a *Adapter) addModule(c *peftConfig, module string, stored graph.LowRank, present func(graph.LowRank) ([]graph.LowRank, error)) error {
	rank := c.Ranks.of(module, c.Rank)
	if rank != float64(stored.Up.Cols()) {
		return fmt.Errorf("its %.100q has the rank %d, but adapter_config.json says %v", module, stored.Up.Cols(), rank)
	}
	if c.Stable {
		rank = math.Sqrt(rank)
	}
	if strings.Contains(module, ".experts.") {
		return errExperts(module)
	}
	down, up, isTable := *stored.Down, *stored.Up, strings.HasSuffix(stored.Down.Name, "_A")
	up.Name = module + ".weight"
	parts, err := present(graph.LowRank{Down: &down, Up: &up})
	if err != nil || len(parts) == 0 {
		return fmt.Errorf("it adapts %.100q, which is not in this model's language part or has another shape there", module)
	}
	for _, part := range parts {
		switch {
		case isTable != (part.Up.Name == embeddingName):
			return fmt.Errorf("it adapts %.100q, and only the tokens' own embedding is supported as a table", module)
		case isTable && c.Tied:
			return errors.New("an adapter that the embedding and the output share (ensure_weight_tying) is not supported")
		case isTable:
			part.Down = transposed(part.Down)
		}
		a.changes = append(a.changes, change{part, part.Up.Name, float32(c.Alphas.of(module, c.Alpha) / rank)})
	}
	return nil
}
