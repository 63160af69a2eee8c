package planted

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// Meddler is a feature with a fault that a test describes. It meddles with the results of some nodes.
type Meddler struct {
	Name string
	// Nodes is a part of those nodes' names, such as ":rope" or "ffn_down".
	Nodes string
	// Touch may change a row. Nil leaves it as it is.
	Touch func(position int, row []float32)
	// Beside, if set, is the kind of a node without which Touch is not called.
	Beside string
	// Phases, if not 0, are the only ones that it acts in.
	Phases graph.Phase
	Needs  []string
	// Tolerance, if not 0, makes it approximate.
	Tolerance float64
	// Order is 0 for one that comes before the built-in features.
	Order int
	// Rewriting and Compiling, if not nil, are called at those times.
	Rewriting, Compiling func()
}

// FlipPast is a Touch that flips the lowest bit of a row's first element, past a position.
func FlipPast(last int) func(position int, row []float32) {
	return func(position int, row []float32) {
		if position > last {
			row[0] = math.Float32frombits(math.Float32bits(row[0]) ^ 1)
		}
	}
}

// Spec implements plugin.Feature.
func (m Meddler) Spec() plugin.Spec {
	rollback := "JACQUARD_DISABLE_" + strings.ToUpper(m.Name)
	needs := ""
	if len(m.Needs) > 0 {
		needs = `needs = ["` + strings.Join(m.Needs, `", "`) + `"]`
	}
	return plugin.Spec{
		Name: m.Name, Exact: m.Tolerance == 0, Phases: cmp.Or(m.Phases, graph.AllPhases), Revision: 1, Order: m.Order,
		DisableEnv: rollback, Needs: m.Needs,
		Tolerance: func(plugin.Params, int) float64 { return m.Tolerance },
		Matrix:    fmt.Sprintf("feature %q {\ndisable_env = %q\n%s\n}\n", m.Name, rollback, needs),
		Kernels: []plugin.Kernel{cpu.Kernel{Kind: m.Name, Compile: func(c *cpu.Compiler, n *graph.Node) []cpu.Job {
			if m.Compiling != nil {
				m.Compiling()
			}
			return compile(c, n)
		}}},
	}
}

// Rewrite implements plugin.Feature.
func (m Meddler) Rewrite(g *graph.Graph, _ plugin.Params) {
	if m.Rewriting != nil {
		m.Rewriting()
	}
	touches := m.Touch != nil && (m.Beside == "" || slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Op.Kind() == m.Beside }))
	op := relay{m.Name, func(_, position int, row []float32) {
		if touches {
			m.Touch(position, row)
		}
	}}
	for _, n := range g.Nodes {
		if v := n.Out[0]; strings.Contains(n.String(), m.Nodes) && len(n.Out) == 1 && v.Format == graph.Float {
			g.SetLayer(n.Layer)
			g.Replace(op, []*graph.Value{g.Apply(n.Op, *v, n.In...)}, v)
		}
	}
}
