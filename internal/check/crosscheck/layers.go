package crosscheck

import (
	"hash/maphash"
	"reflect"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
)

func producer(v *graph.Value) *graph.Node {
	_, n, _ := graph.Match[graph.Op](v)
	return n
}

// excerpt is some layers of a graph, with the others left out from between them.
type excerpt map[int]bool

// distinctLayers picks each layer that has a node like none before it, and those
// that these cannot do without, such as one whose keys and values they share.
// It keeps so many leading layers in any case.
func distinctLayers(g *graph.Graph, leading int) excerpt {
	kept, seen, seed := excerpt{}, map[uint64]bool{}, maphash.MakeSeed()
	for layer := range leading {
		kept[layer] = true
	}
	for _, n := range g.Nodes {
		if sign := signature(n, seed); !seen[sign] {
			seen[sign], kept[n.Layer] = true, true
		}
	}
	for before := 0; before < len(kept); {
		before = len(kept)
		for _, n := range g.Nodes {
			for _, in := range n.In {
				if kept[n.Layer] && kept.standIn(g, in) == nil {
					kept[producer(in).Layer] = true
				}
			}
		}
	}
	return kept
}

// standIn returns v if its layer is kept. Otherwise it returns the latest value of
// that shape that a kept layer hands on, which for a residual is the residual, or nil.
func (kept excerpt) standIn(g *graph.Graph, v *graph.Value) (latest *graph.Value) {
	layer := producer(v).Layer
	if kept[layer] {
		return v
	}
	if v.Format != graph.Float {
		return nil
	}
	for _, n := range g.Nodes {
		if n.Layer >= layer || !kept[n.Layer] || latest != nil && n.Layer < producer(latest).Layer {
			continue
		}
		for _, out := range n.Out {
			if out.Format == v.Format && out.Domain == v.Domain && out.Width == v.Width && leavesLayer(out) {
				latest = out
			}
		}
	}
	return latest
}

func leavesLayer(v *graph.Value) bool {
	for _, reader := range v.Readers() {
		if reader.Layer > producer(v).Layer {
			return true
		}
	}
	return false
}

// signature stands for what picks a node's kernel and the patterns that it is part
// of: its kind, its shapes, what feeds it, the roles and types of its weights, and
// whether its cache slides. Other attributes may be different in every layer.
func signature(n *graph.Node, seed maphash.Seed) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	write := func(numbers ...int) {
		for _, number := range numbers {
			maphash.WriteComparable(&h, number)
		}
	}
	_, _ = h.WriteString(n.Op.Kind())
	for _, in := range n.In {
		// What feeds a layer says nothing about the layer.
		if from := producer(in); from.Layer == n.Layer {
			_, _ = h.WriteString(from.Op.Kind())
		}
	}
	for _, out := range n.Out {
		write(int(out.Format), int(out.Domain), out.Width)
	}
	op := reflect.Indirect(reflect.ValueOf(n.Op))
	for i := 0; op.Kind() == reflect.Struct && i < op.NumField(); i++ {
		if field := op.Field(i); field.Kind() == reflect.Pointer && !field.IsNil() && field.CanInterface() {
			switch attribute := field.Interface().(type) {
			case *graph.Weight:
				_, _ = h.WriteString(strings.TrimLeft(strings.TrimPrefix(attribute.Name, "blk."), "0123456789"))
				write(int(attribute.Type))
			case *graph.KVCache:
				write(attribute.Heads, attribute.HeadSize, attribute.Window, attribute.Latent)
			}
		}
	}
	return h.Sum64()
}
