package cpu

import (
	"fmt"
	"log/slog"
	"sync"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// Compiler is what kernels are built from. It records the first failure, and
// opening the model then fails with it.
type Compiler struct {
	tiers   []Tier
	passed  *sync.Map
	logger  *slog.Logger
	threads int
	batch   int
	caches  *cacheLayout
	err     error
	// sizesOnly says that nothing will run, so the file may be only a header.
	sizesOnly bool

	// settings are those of the graph in hand, and the columns are the most that any graph has in hand at once.
	settings                          settings
	mostTileColumns, mostFloatColumns int

	kernels map[string]Kernel
	// kinds lists the operations that the node in hand runs, and meters count their work.
	kinds  []string
	meters []meter

	// picked has the chosen version of each routine, by name.
	picked  map[string]any
	methods map[methodKey]method
	directs map[string]kernel.DirectFunc
	layouts map[dtype.Type]*panel.Layout
	vectors map[*graph.Weight][]float32
	stacks  map[*graph.Weight]*stack
	// packable lists the products whose experts may stay in their file.
	packable []packable
	// unwritten is the buffer that a source is offered, to see that it does not need one.
	unwritten []byte
	// matrices, floats and blocks get their memory once everything is compiled.
	matrices map[matrixKey]*matrix
	floats   map[*graph.Value]*Floats
	blocks   map[*graph.Value]*blocks
	scratch  int
	counters map[string]Counter
	// shared is scratch for a node's jobs to hand results on in.
	shared      *Floats
	sharedCount int
	// itinerary is that of the expert product in hand, and gatherBytes the most inputs that a worker holds for one.
	itinerary   itinerary
	gatherBytes int
}

// Fail records that a node cannot be compiled.
func (c *Compiler) Fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// Floats returns the memory of a Float value.
func (c *Compiler) Floats(v *graph.Value) *Floats {
	if v.Format != graph.Float {
		c.Fail(fmt.Errorf("a value of format %d is read as floats", v.Format))
	}
	if c.floats[v] == nil {
		c.floats[v] = &Floats{width: v.Width, stride: rowStride(v.Width)}
	}
	return c.floats[v]
}

func (c *Compiler) blocksOf(v *graph.Value) *blocks {
	if v.Format != graph.Int8 || v.Width%panel.Run != 0 {
		c.Fail(fmt.Errorf("a value of format %d and width %d is read as int8 blocks", v.Format, v.Width))
	}
	if c.blocks[v] == nil {
		c.blocks[v] = &blocks{domain: v.Domain}
	}
	return c.blocks[v]
}

// Vector returns a small weight as floats.
func (c *Compiler) Vector(w *graph.Weight) []float32 {
	if c.vectors[w] != nil {
		return c.vectors[w]
	}
	if c.sizesOnly {
		c.vectors[w] = make([]float32, w.Rows()*w.Cols())
		return c.vectors[w]
	}
	var err error
	c.vectors[w], err = quant.DecodeWeight(w)
	if err != nil {
		c.Fail(err)
	}
	return c.vectors[w]
}

// Reserve makes [Worker.Scratch] at least that many floats long.
func (c *Compiler) Reserve(floats int) { c.scratch = max(c.scratch, floats) }

// taskElements is about as much element-wise work as repays handing it to another thread.
const taskElements = 1 << 14

// EachRow is the job that calls do for every row of a value.
func (c *Compiler) EachRow(v *graph.Value, do func(w *Worker, row int)) Job {
	domain, together := v.Domain, max(1, taskElements/max(1, v.Width))
	return Job{
		Tasks: func(p *Pass) int { return ceilDiv(p.Rows(domain), together) },
		Run: func(w *Worker, task int) {
			for row := task * together; row < min((task+1)*together, w.Rows(domain)); row++ {
				do(w, row)
			}
		},
	}
}

func (c *Compiler) layout(t dtype.Type) *panel.Layout {
	if c.layouts[t] == nil {
		c.layouts[t] = panel.LayoutOf(t)
	}
	return c.layouts[t]
}

// Routine is an inner loop with a portable version and faster ones.
type Routine[F any] = kernel.Routine[F]

// Trial supplies the inputs that a [Routine] is checked on.
type Trial = kernel.Trial

// selfCheck is the trials that a routine must pass when a model opens. The sizes
// reach every unrolled loop and its tail.
var selfCheck = []Trial{{Size: 23}, {Size: 5, Extreme: true}, {Size: 2}}

// Pick returns the fastest version of a routine that this processor can run and
// that gives the bits of the portable version on a small input. One that does
// not is passed over, with a warning. The choice is made once for each name.
func Pick[F any](c *Compiler, r Routine[F]) F {
	if version, ok := c.picked[r.Name].(F); ok {
		return version
	}
	version, _ := accelerated(c, r)
	c.picked[r.Name] = version
	return version
}

// accelerated is Pick for a routine that is worth using only in assembly.
func accelerated[F any](c *Compiler, r Routine[F]) (version F, ok bool) {
	for _, tier := range c.tiers {
		if fast, ok := r.Fast[tier]; ok && passes(c, r, tier) {
			return fast, true
		}
	}
	return r.Portable, false
}

func passes[F any](c *Compiler, r Routine[F], tier Tier) bool {
	key := r.Name + " " + string(tier)
	if _, known := c.passed.Load(key); known {
		return true
	}
	for _, trial := range selfCheck {
		if err := r.Check(tier, trial); err != nil {
			c.logger.Warn("a CPU kernel failed its self-check, so a slower version runs in its place",
				"kernel", r.Name, "tier", tier, "reason", err)
			return false
		}
	}
	c.passed.Store(key, true)
	return true
}

// pickFor is Pick for a routine whose assembly takes only whole vectors.
func pickFor[F any](c *Compiler, r Routine[F], width int) F {
	if width == 0 || width%kernel.Lanes != 0 {
		return r.Portable
	}
	return Pick(c, r)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
