package qwen35

import (
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/hf"
)

// ImportFactors implements plugin.AdapterImporter. What convert does to a matrix's rows is done to Up's, and to its columns to Down's.
func (a architecture) ImportFactors(file *plugin.File, _ plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	parts, err := hf.Factors(f, lo.Assign(names, nextNames))
	if len(parts) == 0 {
		return nil, err
	}
	heads, up := loadDeltaHeads(header.New(a.Name(), &plugin.File{Metadata: file.Metadata})), parts[0].Up
	heads.Grouped = a.next
	if strings.HasSuffix(up.Name, ".ssm_out.weight") {
		return parts, reorderColumns(f.Down, valueOrder(heads))
	}
	if a.next {
		ups, err := splitAllInputs([]*graph.Weight{up}, heads)
		return hf.WithUps(f, ups...), err
	}
	return parts, convert(up, heads)
}
