package cpu

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// values has the memory of every value that a kernel reads or writes.
type values struct {
	floats map[*graph.Value]*Floats
	blocks map[*graph.Value]*blocks
}

// show hands the results of the node that has just run to a step's watcher.
func (e *executor) show(n *graph.Node, watch func(plugin.Row)) {
	for _, v := range n.Out {
		var elements func(row int) []float32
		if f := e.values.floats[v]; f != nil {
			elements = f.Row
		} else if b := e.values.blocks[v]; b != nil {
			decoded := make([]float32, v.Width)
			elements = func(row int) []float32 { return b.decode(decoded, &e.pass, row) }
		} else {
			continue
		}
		for row := range e.pass.Rows(v.Domain) {
			watch(plugin.Row{Node: n, Value: v, Position: e.pass.Position(v.Domain, row), Elements: elements(row)})
		}
	}
}

func (b *blocks) decode(dst []float32, p *Pass, row int) []float32 {
	for run, stride := 0, b.stride(p); run < len(dst)/panel.Run; run++ {
		block := &b.data[run*stride+row]
		for i, code := range block.Codes {
			dst[run*panel.Run+i] = float32(code) * block.Scale
		}
	}
	return dst
}
