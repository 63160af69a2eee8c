// Package planted holds features with a known fault, to test the tools that must
// find one. Each claims to be exact, acts in every phase and on any model, and is
// off until it is enabled. Only tests link it.
package planted

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// The features' names, which are also their operations' kinds.
const (
	// Bit flips the lowest bit of the first logit of each position.
	Bit = "planted_bit"
	// Late does the same, but only past position LateFrom.
	Late = "planted_late"
	// Slow is exact, and makes each step that yields logits longer by its parameter
	// "percent", 10 by default. A test reads its kernel calls, and not the clock.
	Slow = "planted_slow"
	// Never has a kernel, and rewrites nothing.
	Never = "planted_never"
	// Sound is exact, and only copies the logits: the control.
	Sound = "planted_sound"
)

// LateFrom is the last position at which Late is right.
const LateFrom = 1000

// All returns every planted feature.
func All() []plugin.Plugin {
	return []plugin.Plugin{New(Bit), New(Late), New(Slow), New(Never), New(Sound)}
}

// New returns the planted feature of that name.
func New(name string) plugin.Feature { return feature(name) }

type feature string

func (f feature) Spec() plugin.Spec {
	name := string(f)
	spec := plugin.Spec{
		Name: name, Exact: true, Phases: graph.AllPhases, Revision: 1,
		Order:      1000, // after the built-in features, so that it hides no pattern from them
		DisableEnv: "JACQUARD_DISABLE_" + strings.ToUpper(name),
		Kernels:    []plugin.Kernel{cpu.Kernel{Kind: name, Compile: compile}},
	}
	var params string
	if f == Slow {
		spec.Params, params = plugin.Params{"percent": 10}, `param "percent" { default = 10 }`
	}
	spec.Matrix = fmt.Sprintf("feature %q {\ndisable_env = %q\n%s\n}\n", name, spec.DisableEnv, params)
	return spec
}

// relay copies rows, and lets touch at each copy.
type relay struct {
	name  string
	touch func(row, position int, values []float32)
}

func (op relay) Kind() string { return op.name }

func (f feature) Rewrite(g *graph.Graph, params plugin.Params) {
	after := func(v *graph.Value, touch func(row, position int, values []float32)) {
		op, n, _ := graph.Match[graph.Op](v)
		g.SetLayer(n.Layer)
		g.Replace(relay{string(f), touch}, []*graph.Value{g.Apply(op, *v, n.In...)}, v)
	}
	switch f {
	case Bit:
		after(g.Logits, flipPast(-1))
	case Late:
		after(g.Logits, flipPast(LateFrom))
	case Sound:
		after(g.Logits, flipPast(math.MaxInt))
	case Slow:
		d := &delay{share: float64(params.Int("percent")) / 100}
		after(g.Nodes[0].Out[0], d.start)
		after(g.Logits, d.wait)
	}
}

func flipPast(last int) func(row, position int, values []float32) {
	flip := FlipPast(last)
	return func(_, position int, values []float32) { flip(position, values) }
}

// delay spins at the end of a step for a share of the time since its first node.
type delay struct {
	share float64
	began time.Time
}

func (d *delay) start(row, _ int, _ []float32) {
	if row == 0 {
		d.began = time.Now()
	}
}

func (d *delay) wait(row, _ int, _ []float32) {
	end := time.Duration((1 + d.share) * float64(time.Since(d.began)))
	for row == 0 && time.Since(d.began) < end {
		continue
	}
}

func compile(c *cpu.Compiler, n *graph.Node) []cpu.Job {
	op, in, out, domain := n.Op.(relay), c.Floats(n.In[0]), c.Floats(n.Out[0]), n.Out[0].Domain
	return []cpu.Job{c.EachRow(n.Out[0], func(w *cpu.Worker, row int) {
		copy(out.Row(row), in.Row(row))
		op.touch(row, w.Position(domain, row), out.Row(row))
	})}
}
