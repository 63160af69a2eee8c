package gemma

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/hf"
	"github.com/jacquard/jacquard/models/internal/view"
)

type config3 struct {
	config
	ScoreDivisor float64 `json:"query_pre_attn_scalar"`
}

func (gemma3) ModelTypes() []string { return []string{"gemma3", "gemma3_text"} }

func (a gemma3) Import(data []byte, tensors []*graph.Weight) (*plugin.File, error) {
	c := config3{defaults(a.Name(), 26, 4096), 256}
	c.embeds = true
	tensors, err := c.parse(&c, data, tensors)
	if err != nil {
		return nil, err
	}
	if c.ScoreDivisor <= 0 {
		return nil, errors.New("config.json: query_pre_attn_scalar must be above 0")
	}
	keys := plugin.Metadata{}
	// Every version of llama.cpp reads a period, and only the newer ones a list.
	period := slices.Index(append(slices.Clone(c.LayerTypes), fullType), fullType) + 1
	if slices.Equal(c.LayerTypes, periodic(int(c.Layers), period)) {
		keys[patternKey] = uint32(period)
	}
	scale := 1 / float32(math.Sqrt(c.ScoreDivisor))
	if scale != scoreScale3(int(c.Layers), int(c.Width), int(c.Heads), c.HeadSize()) {
		keys[scaleKey] = scale
	}
	architecture := a.Name()
	if c.Bidirectional == true {
		architecture, keys[scaleKey], keys[decoder.PoolingKey], keys["text.normalize"] = embeddingName, scale, decoder.PoolMean, false
	}
	file, err := c.file(architecture, tensors, keys)
	if err != nil {
		return nil, err
	}
	for _, w := range file.Weights {
		if !strings.HasSuffix(w.Name, "norm.weight") {
			continue
		}
		if err := view.Map(w, view.PlusOne); err != nil {
			return nil, err
		}
	}
	return file, nil
}

// ImportFactors implements plugin.AdapterImporter.
func (gemma3) ImportFactors(_ *plugin.File, _ plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.Factors(f, names)
}
