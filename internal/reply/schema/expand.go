package schema

import (
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/internal/reply/jsontree"
)

// maxAlternatives bounds what one value's anyOf and oneOf multiply out to.
const maxAlternatives = 512

// expand lists the ways to satisfy all of some nodes. In each, only the nodes' own keywords count.
func (d *document) expand(nodes []*node) [][]*node {
	d.link()
	return d.expandAll(nodes, 0)
}

func (d *document) expandAll(nodes []*node, depth int) [][]*node {
	ways := [][]*node{nil}
	for _, n := range nodes {
		ways = d.cross(n.path, ways, d.expandOne(n, depth))
	}
	return ways
}

func (d *document) expandOne(n *node, depth int) [][]*node {
	if depth > jsontree.MaxDepth {
		d.fail(n.path, fmt.Errorf(`"$ref" leads in a circle, or further than the limit of %d, without entering a value`, jsontree.MaxDepth))
	}
	if !d.spend(n.path, 4) {
		return nil
	}
	ways := [][]*node{{n}}
	if len(n.all) > 0 {
		ways = d.cross(n.path, ways, d.expandAll(n.all, depth+1))
	}
	if n.anyOf != nil {
		ways = d.cross(n.path, ways, slices.Concat(d.branches(n.anyOf, depth)...))
	}
	if n.oneOf != nil {
		branches := d.branches(n.oneOf, depth)
		d.checkDisjoint(n, branches)
		ways = d.cross(n.path, ways, slices.Concat(branches...))
	}
	return ways
}

func (d *document) branches(nodes []*node, depth int) (branches [][][]*node) {
	for _, n := range nodes {
		branches = append(branches, d.expandOne(n, depth+1))
	}
	return branches
}

func (d *document) cross(path string, these, those [][]*node) (ways [][]*node) {
	if len(these)*len(those) > maxAlternatives {
		d.fail(path, fmt.Errorf("a value has more alternatives than the limit of %d", maxAlternatives))
	}
	for _, a := range these {
		for _, b := range those {
			if !d.spend(path, 8+2*len(a)+2*len(b)) {
				return nil
			}
			ways = append(ways, distinct(slices.Concat(a, b)))
		}
	}
	return ways
}

// checkDisjoint makes sure that no value fits two branches of a oneOf, which is then an anyOf.
func (d *document) checkDisjoint(n *node, branches [][][]*node) {
	if n.disjoint || d.lenient && !d.checked {
		return
	}
	n.disjoint = true
	for i, branch := range branches {
		for j, other := range branches[:i] {
			for _, both := range d.cross(n.path, branch, other) {
				if !d.empty(append(both, n), 0) {
					d.unsupported(n.path, fmt.Errorf(`"oneOf" cannot be enforced, since a value might fit both %d and %d of its branches; use "anyOf"`, j, i))
				}
			}
		}
	}
}

// empty reports whether it is plain that no value satisfies some nodes' own keywords.
func (d *document) empty(nodes []*node, depth int) bool {
	if !d.spend(nodes[0].path, 4*len(nodes)) {
		return true
	}
	allowed := allowedTypes(nodes)
	if values, listed := d.enum(nodes); listed {
		return !slices.ContainsFunc(values, func(v any) bool { return typeOf(v)&allowed != 0 })
	}
	if r := d.numbers(nodes); r.Min != nil && r.Max != nil {
		if order := r.Min.Cmp(r.Max); order > 0 || order == 0 && (r.ExclusiveMin || r.ExclusiveMax) {
			allowed &^= numberType
		}
	}
	const deepest = 2
	if allowed != objectType || depth == deepest {
		return allowed == 0
	}
	for _, n := range nodes {
		for _, name := range n.required {
			if part := property(nodes, name); len(part) > 0 &&
				!slices.ContainsFunc(d.expand(part), func(way []*node) bool { return !d.empty(way, depth+1) }) {
				return true
			}
		}
	}
	return false
}
