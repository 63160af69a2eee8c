package gemma

import (
	"maps"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

const embeddingName = "gemma-embedding"

// NewEmbedding returns EmbeddingGemma: Gemma 3, with tokens that see both ways. Its folders are read by [New3]'s.
func NewEmbedding() plugin.Architecture { return embedding{} }

type embedding struct{}

func (embedding) Name() string { return embeddingName }

func (embedding) Load(file *plugin.File) (plugin.Network, error) {
	own := *file
	own.Metadata = maps.Clone(file.Metadata)
	delete(own.Metadata, embeddingName+".attention.causal") // which a decoder would refuse
	h := header.New(embeddingName, &own)
	if !h.Has("dense_2.weight") && file.Metadata[embeddingName+".text.normalize"] == nil { // a folder gives that key
		h.Failf("the file lacks EmbeddingGemma's dense layers, so its vectors would not be the model's; " +
			"use the folder, or convert it with --sentence-transformers-dense-modules")
	}
	p := loadPlan(h)
	p.scoreScale = 1 / root(p.headSizes[full])
	summary := decoder.LoadSummary(h, p.Width, false)
	n, err := p.load(h)
	if err != nil {
		return nil, err
	}
	return summary.Of(n), nil
}
