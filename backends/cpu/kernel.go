package cpu

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// Kernel implements an operation on this back end.
type Kernel struct {
	// Kind is the operation's.
	Kind string
	// Compile is called once for each node, when the model opens. The jobs run in
	// order, each to its end, in every step in which the node has rows.
	Compile func(c *Compiler, n *graph.Node) []Job

	// product is set for a graph.Product or a graph.ExpertProduct.
	product func(c *Compiler, op graph.Op, in []*graph.Value) *Product
}

// For makes the kernel of the operation whose type is T.
func For[T graph.Op](compile func(c *Compiler, op T, n *graph.Node) []Job) Kernel {
	var zero T
	return Kernel{Kind: zero.Kind(), Compile: func(c *Compiler, n *graph.Node) []Job { return compile(c, n.Op.(T), n) }}
}

// ForProduct makes the kernel of a graph.Product or a graph.ExpertProduct. It runs as
// a node of its own, and through [Compiler.Product] within another.
func ForProduct[T graph.Op](build func(c *Compiler, op T, in []*graph.Value) *Product) Kernel {
	k := For(func(c *Compiler, op T, n *graph.Node) []Job {
		return []Job{build(c, op, n.In).Into(c.Floats(n.Out[0]))}
	})
	k.product = func(c *Compiler, op graph.Op, in []*graph.Value) *Product { return build(c, op.(T), in) }
	return k
}

// Backend implements plugin.Kernel.
func (Kernel) Backend() string { return name }

// Op implements plugin.Kernel.
func (k Kernel) Op() string { return k.Kind }

// Job is work that splits into tasks, which run in any order on any thread. So
// that results do not depend on that, each element is written by one task.
// Neither function should allocate.
type Job struct {
	Tasks func(p *Pass) int
	Run   func(w *Worker, task int)
}

// Worker is one thread of the pool.
type Worker struct {
	*Pass
	// Scratch has at least as many floats as [Compiler.Reserve] was asked for. It
	// keeps nothing from one task to the next.
	Scratch []float32

	index int
	// packed, tiles and expanded hold the weights that a product is working on.
	packed   []byte
	tiles    []panel.Tile
	expanded []float32
	gathered gathered
	// stretch and streams say where those lie. Copying them from call to call would slow a small panel.
	stretch stretch
	streams [panel.Streams][]byte
	// Every task writes those, so they must share no pair of cache lines with the next worker.
	_ [2 * cacheLine]byte
}

// Floats is the memory of a Float value.
type Floats struct {
	data          []float32
	width, stride int
}

// Row returns one row. It is for jobs to call: the memory is not there while compiling.
func (f *Floats) Row(i int) []float32 { return f.data[i*f.stride:][:f.width:f.width] }

// blocks is the memory of an Int8 value. One run of every token lies side by
// side, which is the order in which a product reads them.
type blocks struct {
	data   []panel.Block
	domain graph.Domain
}

// stride is the distance between a token's runs. It is odd, so that they do not
// crowd into a few sets of the cache.
func (b *blocks) stride(p *Pass) int { return p.Rows(b.domain) | 1 }
