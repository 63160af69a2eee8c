package gpu

import (
	"slices"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// watch runs a span a node at a time, and shows each result to the step's watcher.
func (e *executor) watch(g *compiled, span plugin.Span) error {
	shape, room := Shape{len(span.Tokens), span.Outputs}, 4
	for _, n := range g.nodes {
		room = max(room, bytesOf(span, n.node.Out...))
	}
	memory, bytes, err := e.device.AllocateHost(room)
	if err != nil {
		return err
	}
	defer memory.Free()

	commands := e.opening()
	for i := range g.nodes {
		n := &g.nodes[i]
		for j, next := range e.pieces(n, shape, e.depthOf(span.Position, shape.Tokens)) {
			if j > 0 {
				if err := e.runOnce(commands); err != nil {
					return err
				}
				commands = nil
			}
			commands = append(commands, next.commands...)
		}
		// What the watcher changes goes back with the next node's commands.
		var back []driver.Command
		for j, v := range n.node.Out {
			if size := bytesOf(span, v); size > 0 {
				there, here := e.Buffer(v).address().Slice(0, size), driver.Buffer{Memory: memory, Offset: bytesOf(span, n.node.Out[:j]...), Bytes: size}
				commands, back = append(commands, driver.Copy(there, here)), append(back, driver.Copy(here, there))
			}
		}
		if err := e.ctx.Err(); err != nil {
			return err
		}
		if err := e.runOnce(commands); err != nil {
			return err
		}
		for j, v := range n.node.Out {
			e.show(n.node, v, span, bytes[bytesOf(span, n.node.Out[:j]...):][:bytesOf(span, v)])
		}
		commands = back
	}
	return e.runOnce(e.closing(commands, g, shape))
}

func bytesOf(span plugin.Span, values ...*graph.Value) (total int) {
	for _, v := range values {
		total += rowsOf(span, v.Domain) * rowBytes(v)
	}
	return total
}

func (e *executor) show(n *graph.Node, v *graph.Value, span plugin.Span, rows []byte) {
	for row := 0; row*rowBytes(v) < len(rows); row++ {
		stored := rows[row*rowBytes(v):][:rowBytes(v)]
		elements := view[float32](stored)
		if v.Format == graph.Int8 {
			elements = nil
			for run := range slices.Chunk(stored, runBytes) {
				for _, code := range run[:panel.Run] {
					elements = append(elements, float32(int8(code))*view[float32](run[panel.Run:])[0])
				}
			}
		}
		e.current.Watch(plugin.Row{Node: n, Value: v, Position: positionOf(span, v.Domain, row), Elements: elements})
	}
}
