package fusions

import (
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/graph"
)

// gatheredRowsOp takes the queries, packed once, through the window's rows and
// on through the compressed ones. Inputs: those of each AttendRows in turn.
type gatheredRowsOp struct {
	parts []graph.AttendRows
	// selects says which of the parts have a third input.
	selects []bool
}

func (gatheredRowsOp) Kind() string { return "fuse_gathered_kv_stage" }

func gatheredRows() fusion {
	return fusion{kernels: on(compileGatheredRows, gpuGatheredRows), fuse: fuseGatheredRows, ds4: "GATHERED_KV_STAGE", phases: decoding}
}

func fuseGatheredRows(g *graph.Graph, n *graph.Node) {
	for _, q := range n.Out {
		var op gatheredRowsOp
		var in, out []*graph.Value
		for _, reader := range q.Readers() {
			part, ok := reader.Op.(graph.AttendRows)
			if !ok || reader.In[0] != q || len(out) > 0 && (part.Scale != op.parts[0].Scale || part.History.Width != op.parts[0].History.Width) {
				continue
			}
			op.parts, op.selects = append(op.parts, part), append(op.selects, len(reader.In) > 2)
			in, out = append(in, reader.In...), append(out, reader.Out[0])
		}
		if len(out) > 1 {
			g.Replace(op, in, out...)
		}
	}
}

// selections gives each part's third input, or nil.
func (op gatheredRowsOp) selections(n *graph.Node) []*graph.Value {
	selected, in := make([]*graph.Value, len(op.parts)), n.In
	for i := range selected {
		in = in[2:]
		if op.selects[i] {
			selected[i], in = in[0], in[1:]
		}
	}
	return selected
}

func compileGatheredRows(c *cpu.Compiler, op gatheredRowsOp, n *graph.Node) []cpu.Job {
	var sources []cpu.RowSource
	for i, selected := range op.selections(n) {
		sources = append(sources, cpu.RowSource{History: op.parts[i].History, Selected: selected, Result: n.Out[i]})
	}
	return []cpu.Job{c.AttendRows(n.In[0], op.parts[0].Scale, sources...)}
}
