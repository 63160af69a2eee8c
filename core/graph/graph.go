// Package graph describes a forward pass as operations on rows of values, in a
// form that no back end owns. Architectures build graphs, features rewrite
// them, and back ends compile them.
//
// Beyond one step and one device:
//
//   - State outlives a step: a KVCache, a History of rows, or a recurrent Carry. A write yields an Effect value that reads take
//     as an input, so no rewrite can reorder them.
//   - Two devices share a model through a cut between layers, made before any rewrite. The second reads the first's result as
//     graph.Given. Experts that stay on the CPU become one graph.Delegated node, at which the GPU hands rows to small graphs of
//     their own, and waits.
package graph

import (
	"fmt"
	"math"
	"strings"
)

// Phase is a set of the kinds of step that a graph or a feature serves.
type Phase uint8

// The phases. Exact prefill gives the bits that decoding token by token gives;
// fast prefill may trade that for speed.
const (
	Decode Phase = 1 << iota
	ExactPrefill
	FastPrefill

	AllPhases = Decode | ExactPrefill | FastPrefill
)

// String lists the phases in words.
func (p Phase) String() string {
	var names []string
	for i, name := range []string{"decode", "exact prefill", "fast prefill"} {
		if p&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// Format is what a value's elements are. How they lie in memory is the back end's choice.
type Format uint8

// The formats.
const (
	// Float is float32.
	Float Format = iota
	// Int8 is blocks of 32 signed bytes, each block with a scale.
	Int8
	// Effect has no elements. It orders a write to a State before the reads.
	Effect
)

// Value is a matrix that one node writes and others read. Its number of rows is
// known only when a step runs.
type Value struct {
	Format Format
	Domain Domain
	Width  int

	producer *Node
	readers  []*Node
}

// Op is an operation with its attributes and weights. Any package may define
// one; a back end finds its kernel by Kind.
type Op interface{ Kind() string }

// Node applies an operation to values.
type Node struct {
	Op      Op
	In, Out []*Value
	// Layer is where the node belongs. A step can be cancelled between layers.
	Layer int

	// mark says how far the graph's latest walk has got with the node.
	mark int
}

// String gives the layer, the kind, and what the operation says of itself, as a plan lists the node.
func (n *Node) String() string {
	if s, ok := n.Op.(fmt.Stringer); ok {
		return fmt.Sprintf("%d:%s(%s)", n.Layer, n.Op.Kind(), s)
	}
	return fmt.Sprintf("%d:%s", n.Layer, n.Op.Kind())
}

// Graph is a forward pass for one signature, one phase and one range of step sizes.
type Graph struct {
	// Signature is set before any node is added.
	Signature
	Phase Phase
	// MinTokens and MaxTokens bound the steps that the graph serves.
	MinTokens, MaxTokens int
	// Context is how many positions a sequence may have, or 0 in a graph that is only looked at.
	Context int
	// Nodes are in an order in which they can run.
	Nodes []*Node
	// States is the same list in every graph of a model.
	States []State
	// Logits is the result, whichever Signature names. Its width may differ among a model's graphs.
	Logits *Value
	// InputWidth is that of the [Rows] that the graph takes, or 0.
	InputWidth int
	// Settings has the parameters of the matrix's block "cpu", or for any other back end "gpu". It may be nil.
	Settings map[string]any

	// offered is the result that the architecture has seen to.
	offered Result
	// reading is nil outside [Graph.Summarise].
	reading *Reading
	layer   int
	// statesBefore has, for each layer, how many states had been declared when it began.
	statesBefore map[int]int
	// The experts of the first delegatedLayers are [Delegated], and delegations counts those nodes.
	delegatedLayers, delegations int
	// writes has the effect of each write to a state, and kept those that stay whether or not they are read.
	writes, kept []*Value
	// listed is the mark of the nodes in Nodes. Each walk has a new one.
	listed int
	err    error
	// made remembers conversions of a value, so that its readers share them.
	made map[conversion]*Value
	// heads is the choices that the layers share in [Graph.HeadMatMul].
	heads *Value
}

// New starts the graph for steps of a phase that have minTokens tokens or more.
func New(phase Phase, minTokens int) *Graph {
	return &Graph{Phase: phase, MinTokens: minTokens, MaxTokens: math.MaxInt, statesBefore: map[int]int{}, made: map[conversion]*Value{}}
}

// AtLeast reports whether this graph's steps have n tokens or more. Asking
// narrows the graph to the steps for which the answer holds, and the engine
// builds another for the rest, so a choice by batch size costs nothing per token.
func (g *Graph) AtLeast(n int) bool {
	if g.MinTokens >= n {
		return true
	}
	g.MaxTokens = min(g.MaxTokens, n-1)
	return false
}

// Finish names the graph's result and puts its nodes in order. It returns the
// first mistake that was made while building.
func (g *Graph) Finish(logits *Value) error {
	g.checkSignature()
	if logits.Domain != PerOutput || logits.Format != Float {
		g.failf("the logits must be floats with a row for each output")
	}
	g.Logits = logits
	return g.order(logits)
}

func (g *Graph) failf(format string, args ...any) {
	if g.err == nil {
		g.err = fmt.Errorf(format, args...)
	}
}

// order lists the nodes that the logits and the kept writes depend on, inputs first, and drops the rest.
func (g *Graph) order(logits *Value) error {
	entered, listed := g.listed+1, g.listed+2
	g.listed = listed
	g.Nodes = make([]*Node, 0, len(g.Nodes))
	var visit func(v *Value)
	visit = func(v *Value) {
		n := v.producer
		switch {
		case n == nil:
			g.failf("a value is read that no node writes")
			return
		case n.mark == entered:
			g.failf("node %s depends on its own result", n)
			return
		case n.mark == listed:
			return
		}
		n.mark = entered
		for _, in := range n.In {
			visit(in)
		}
		for _, in := range n.In {
			in.readers = append(in.readers, n)
		}
		for _, out := range n.Out {
			if out.producer != n {
				g.failf("node %s was replaced for only some of its results", n)
			}
			out.readers = out.readers[:0]
		}
		n.mark = listed
		g.Nodes = append(g.Nodes, n)
	}
	visit(logits)
	for _, write := range g.kept {
		visit(write)
	}
	return g.err
}
