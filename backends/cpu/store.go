package cpu

import (
	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// storeRows is how many tokens a task stores. Their keys share cache lines.
const storeRows = 2 * panel.Rows

// store writes keys, or values, a few heads at a time.
type store struct {
	// width is a head's size with its padding, and rowBytes its size once encoded.
	width, rowBytes int
	encode          kernel.EncodeFunc
	// place puts an encoded head into a row of a frame.
	place func(frame []byte, at int, encoded []byte)
}

func compileStore(c *Compiler, op graph.Store, n *graph.Node) []Job {
	return []Job{c.Store(op, n.In[0], n.In[1], nil)}
}

// Store returns the operation's job. If turn is not nil, each head of the keys goes through it on the way.
func (c *Compiler) Store(op graph.Store, keys, values *graph.Value, turn func(dst, head []float32, row int)) Job {
	cache, k, v := c.caches.layers[op.Cache.Index], c.Floats(keys), c.Floats(values)
	size, ofKeys, ofValues := cache.HeadSize, c.keyStore(cache), c.valueStore(cache)
	// No type takes more room than half of its floats.
	room := kernel.EncodeBatch * max(ofKeys.width, ofValues.width)
	c.Reserve(room + room/2)
	// Heads are counted through all rows of the first, then of the second.
	write := func(w *Worker, s *store, from *Floats, first, count int) {
		x, encoded := w.Scratch[:count*s.width], kernel.View[byte](w.Scratch[room:])[:count*s.rowBytes]
		for i := range count {
			head, row := (first+i)/len(w.rows), (first+i)%len(w.rows)
			dst, src := x[i*s.width:][:s.width], from.Row(row)[head*size:][:size]
			if s == ofKeys && turn != nil {
				turn(dst[:size], src, row)
			} else {
				copy(dst, src)
			}
			clear(dst[size:])
		}
		s.encode(encoded, x)
		for i := range count {
			head, row := (first+i)/len(w.rows), &w.rows[(first+i)%len(w.rows)]
			keys, frame, at, _ := row.sequence.head(cache, head, row.position, row.position+1)
			if s == ofKeys {
				frame = keys
			}
			s.place(frame, at, encoded[i*s.rowBytes:][:s.rowBytes])
		}
	}
	// A task takes storeRows of one head. But a batch of turbo blocks costs what one does, so with few rows it takes several heads.
	turbo := c.caches.values.Format != nil && c.caches.values.Format.Centroids != nil
	shape := func(rows int) (heads, pieces int) {
		if turbo && rows < kernel.EncodeBatch {
			return kernel.EncodeBatch / max(rows, 1), min(rows, 1)
		}
		return 1, ceilDiv(rows, storeRows)
	}
	return Job{
		Tasks: func(p *Pass) int {
			heads, pieces := shape(len(p.rows))
			return ceilDiv(cache.Heads, heads) * pieces
		},
		Run: func(w *Worker, task int) {
			heads, pieces := shape(len(w.rows))
			head := task / pieces * heads
			first := head*len(w.rows) + task%pieces*storeRows
			for end := min(first+storeRows, min(head+heads, cache.Heads)*len(w.rows)); first < end; first += kernel.EncodeBatch {
				count := min(kernel.EncodeBatch, end-first)
				if cache.hasKeys() {
					write(w, ofKeys, k, first, count)
				}
				write(w, ofValues, v, first, count)
			}
		},
	}
}

// newStore lacks its place.
func (c *Compiler) newStore(t *panel.Cache, size int) *store {
	s := &store{width: t.Padded(size), rowBytes: t.Bytes(t.Padded(size))}
	if t.Format != nil {
		s.encode = Pick(c, kernel.Encode(t))
	} else {
		toHalves := pickFor(c, kernel.Halves(), size)
		s.encode = func(dst []byte, x []float32) { toHalves(kernel.View[uint16](dst), x) }
	}
	return s
}

func (c *Compiler) keyStore(cache *layerCache) *store {
	t := c.caches.keys
	s := c.newStore(t, cache.HeadSize)
	s.place = func(frame []byte, at int, encoded []byte) {
		panelOf := frame[at/panel.Rows*panel.Rows*len(encoded):]
		if t.Format != nil {
			t.PackRow(panelOf, encoded, at%panel.Rows)
			return
		}
		keys := kernel.View[uint16](panelOf)[at%panel.Rows:]
		for element, h := range kernel.View[uint16](encoded) {
			keys[element*panel.Rows] = h
		}
	}
	return s
}

func (c *Compiler) valueStore(cache *layerCache) *store {
	t := c.caches.values
	s := c.newStore(t, cache.HeadSize)
	s.place = func(frame []byte, at int, encoded []byte) {
		if t.Format != nil {
			copy(frame[at*len(encoded):], encoded)
			return
		}
		values, halves := kernel.View[uint16](frame)[at*panel.Rows:], kernel.View[uint16](encoded)
		for element := 0; element < len(halves); element += panel.Rows {
			copy(values[element*segment:][:panel.Rows], halves[element:])
		}
	}
	return s
}
