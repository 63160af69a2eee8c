package cpu

import (
	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// storeRows is how many tokens a task stores. Their keys share cache lines.
const storeRows = 2 * panel.Rows

// storeFunc writes one head's keys or values to a row of a frame.
type storeFunc func(dst []byte, at int, x, scratch []float32)

func compileStore(c *Compiler, op graph.Store, n *graph.Node) []Job {
	return []Job{c.Store(op, n.In[0], n.In[1], nil)}
}

// Store returns the operation's job. If turn is not nil, each head of the keys goes through it on the way.
func (c *Compiler) Store(op graph.Store, keys, values *graph.Value, turn func(dst, head []float32, row int)) Job {
	cache, k, v := c.caches.layers[op.Cache.Index], c.Floats(keys), c.Floats(values)
	size, storeKey, storeValue := cache.HeadSize, c.keyStore(cache), c.valueStore(cache)
	room := 2 * max(cache.keyWidth, cache.valueWidth)
	c.Reserve(room + size)
	return Job{
		Tasks: func(p *Pass) int { return cache.Heads * ceilDiv(len(p.rows), storeRows) },
		Run: func(w *Worker, task int) {
			pieces := ceilDiv(len(w.rows), storeRows)
			head, first := task/pieces, task%pieces*storeRows
			for i := first; i < min(first+storeRows, len(w.rows)); i++ {
				position := w.rows[i].position
				keys, values, row, _ := w.rows[i].sequence.head(cache, head, position, position+1)
				key := k.Row(i)[head*size:][:size]
				if turn != nil {
					turn(w.Scratch[room:][:size], key, i)
					key = w.Scratch[room:][:size]
				}
				if cache.hasKeys() {
					storeKey(keys, row, key, w.Scratch)
				}
				storeValue(values, row, v.Row(i)[head*size:][:size], w.Scratch)
			}
		},
	}
}

// padded copies a head to the start of scratch, and fills it up with zeros.
func padded(scratch, x []float32, width int) []float32 {
	clear(scratch[copy(scratch, x):width])
	return scratch[:width]
}

func (c *Compiler) keyStore(cache *layerCache) storeFunc {
	t, width := c.caches.keys, cache.keyWidth
	rowBytes := t.Bytes(width)
	if t.Format != nil {
		return func(dst []byte, at int, x, scratch []float32) {
			row := kernel.View[byte](scratch[width:])[:rowBytes]
			t.Encode(row, padded(scratch, x, width))
			t.PackRow(dst[at/panel.Rows*panel.Rows*rowBytes:], row, at%panel.Rows)
		}
	}
	toHalves := pickFor(c, kernel.Halves(), width)
	return func(dst []byte, at int, x, scratch []float32) {
		halves := kernel.View[uint16](scratch)[:width]
		toHalves(halves, x)
		keys := kernel.View[uint16](dst)[at/panel.Rows*panel.Rows*width+at%panel.Rows:]
		for element, h := range halves {
			keys[element*panel.Rows] = h
		}
	}
}

func (c *Compiler) valueStore(cache *layerCache) storeFunc {
	t, width := c.caches.values, cache.valueWidth
	if t.Format != nil {
		rowBytes := t.Bytes(width)
		return func(dst []byte, at int, x, scratch []float32) { t.Encode(dst[at*rowBytes:], padded(scratch, x, width)) }
	}
	toHalves := pickFor(c, kernel.Halves(), cache.HeadSize)
	return func(dst []byte, at int, x, scratch []float32) {
		halves := kernel.View[uint16](scratch)[:len(x)]
		toHalves(halves, x)
		values := kernel.View[uint16](dst)[at*panel.Rows:]
		for element := 0; element < len(x); element += panel.Rows {
			copy(values[element*segment:][:panel.Rows], halves[element:])
		}
	}
}
