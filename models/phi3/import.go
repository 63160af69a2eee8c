package phi3

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/hf"
)

var names = map[string]string{"self_attn.qkv_proj": "attn_qkv", "mlp.gate_up_proj": "ffn_up"}

// config is the family's own part of config.json.
type config struct {
	// Original stands, whatever the RoPE parameters say.
	Original   uint32    `json:"original_max_position_embeddings"`
	Scaling    *rotation `json:"rope_scaling"`
	Parameters *rotation `json:"rope_parameters"`
}

type rotation struct {
	Type      string    `json:"rope_type"`
	OldType   string    `json:"type"`
	Theta     float64   `json:"rope_theta"`
	Short     []float32 `json:"short_factor"`
	Long      []float32 `json:"long_factor"`
	Factor    float64   `json:"factor"`
	Magnitude float64   `json:"attention_factor"`
}

func (architecture) ModelTypes() []string { return []string{name} }

func (architecture) Import(data []byte, tensors []*graph.Weight) (*plugin.File, error) {
	common, err := hf.Parse(data, func(string) hf.Config {
		return hf.Config{Context: 4096, Epsilon: 1e-5, Names: names}
	})
	if err != nil {
		return nil, err
	}
	c := config{Original: 4096}
	if err := hf.Unmarshal(data, &c); err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	r, turned := cmp.Or(c.Scaling, c.Parameters, &rotation{}), common.TakePartialRoPE()
	common.RopeTheta = cmp.Or(r.Theta, cmp.Or(c.Parameters, r).Theta, common.RopeTheta)
	common.RopeScaling, common.RopeParameters = nil, nil
	common.UseWindow, common.FullLayers, common.LayerTypes = true, 0, nil
	file, err := common.File(name, tensors)
	if err != nil {
		return nil, err
	}
	file.Metadata[name+".rope.dimension_count"], file.Metadata[name+"."+originalKey] = turned, c.Original
	if key := name + "." + windowKey; file.Metadata[key] == nil {
		file.Metadata[key] = uint32(0) // or the loader might take it for an old file
	}
	if err := r.addLongRoPE(file, int(turned/2), float64(c.Original), float64(common.Context)); err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	return file, nil
}

// ImportFactors implements plugin.AdapterImporter.
func (architecture) ImportFactors(_ *plugin.File, _ plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.Factors(f, names)
}

func (r *rotation) addLongRoPE(file *plugin.File, pairs int, original, context float64) error {
	switch kind := cmp.Or(r.Type, r.OldType, "default"); kind {
	case "default":
		return nil
	case "longrope", "su", "yarn": // the last two were its names in the first configs
	default:
		return fmt.Errorf("RoPE scaling %.40q is not supported; default and longrope are", kind)
	}
	for _, factors := range [][]float32{r.Short, r.Long} {
		if len(factors) != pairs || pairs == 0 || slices.Min(factors) <= 0 {
			return fmt.Errorf("short_factor and long_factor must each list %d numbers above 0", pairs)
		}
	}
	if original < 2 {
		return errors.New("original_max_position_embeddings must be 2 or more")
	}
	stretch := max(cmp.Or(r.Factor, context/original), 1)
	file.Metadata[name+".rope.scaling.attn_factor"] = float32(cmp.Or(r.Magnitude, math.Sqrt(1+math.Log(stretch)/math.Log(original))))
	file.Weights = slices.Insert(file.Weights, 0, graph.Vector(longFactors, r.Long), graph.Vector(shortFactors, r.Short))
	return nil
}
