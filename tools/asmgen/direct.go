package main

import (
	"maps"
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// directTypes are those that get the routine. The others take so long to decode that neither
// the wait for memory nor the storing of tiles counts, and their blocks make long code.
var directTypes = []dtype.Type{
	dtype.Q40, dtype.Q41, dtype.Q50, dtype.Q51, dtype.Q80, dtype.IQ4NL, dtype.MXFP4, dtype.NVFP4, dtype.TQ41S, dtype.Q4K, dtype.Q5K, dtype.Q6K,
}

// packedRows decodes a multiplier's weights as it asks for them.
type packedRows struct {
	// decoders and halves have an entry for each vector.
	decoders []*decoder
	halves   []map[int]reg.VecPhysical
	run      *panel.RunFormat
	// signed asks for levels in place of codes.
	signed bool
}

func (p packedRows) codes(group int, dst []reg.VecPhysical) {
	for v, d := range p.decoders {
		if p.signed {
			d.level(p.run, group, dst[v])
		} else {
			d.code(p.run, group, dst[v])
		}
	}
}

func (p packedRows) scales(part int, scratch []reg.VecPhysical) []reg.VecPhysical {
	return p.factors(p.run.Scales[part], scratch)
}

func (p packedRows) mins(part int, scratch []reg.VecPhysical) []reg.VecPhysical {
	return p.factors(p.run.Mins[part], scratch)
}

func (p packedRows) factors(f panel.Factor, scratch []reg.VecPhysical) (factors []reg.VecPhysical) {
	for v, d := range p.decoders {
		factors = append(factors, d.factor(f, p.halves[v], scratch[v]))
	}
	return factors
}

// emitDirect takes a few tokens at a time through all the blocks, which it decodes once for them.
func emitDirect(a *asm, f *panel.Format) {
	a.function("direct"+f.Name, directSignature, func() {
		dec := newDecoder(a, f, a.GP64())
		least := 0
		if len(f.Runs) == 1 {
			least = f.BlockBytes * panel.Rows
		}
		dec.loadDistances(least)
		m := &multiplier{dots: newLone(dec).dots}
		constants := slices.Sorted(maps.Keys(a.pinned))
		done := a.GP64()
		a.XORQ(done, done)
		for height := 5; height > 0; height-- {
			for word := range a.pinned {
				a.unpin(word)
			}
			spare := len(a.free) - m.directRegisters(height)
			if spare < 0 || height == 5 && len(f.Runs) > 1 {
				continue
			}
			for _, word := range constants[:min(spare, len(constants))] {
				a.pin(word)
			}
			left := a.length("sums")
			a.SUBQ(done, left)
			a.while(left, height*panel.Rows, func() {
				m.direct(dec, height, done)
				a.advance(done, height*panel.Rows)
			})
		}
	})
}

// directRegisters is how many vectors so many tokens need: for their sums, a group's codes, its activations and a product.
func (m *multiplier) directRegisters(tokens int) int {
	n := width*tokens + width + 2
	switch {
	case m.saturates():
		n += width
	case m.needsShorts():
		n += width * tokens
	}
	return n
}

// direct emits one pass for some tokens, whose sums follow the first done.
func (m *multiplier) direct(dec *decoder, tokens int, done register) {
	f := dec.format
	dec.openStreams("streams")
	x := m.GP64()
	m.IMUL3Q(imm(blockSize), done, x)
	m.SHRQ(imm8(5), x)
	m.ADDQ(address(m.Param("x").Base()), x)
	m.x = x
	stride := m.integer("stride")
	m.IMUL3Q(imm(blockSize), stride, stride)
	dec.eachBlock(m.integer("runs"), width, func(prefetch func(int)) {
		m.sums = m.pointer("sums")
		m.LEAQ(indexed(m.sums, done, 4, 0), m.sums)
		m.LEAQ(indexed(m.sums, dec.row, 4, 0), m.sums)
		rows := packedRows{halves: make([]map[int]reg.VecPhysical, width), signed: m.saturates()}
		for v := range width {
			rows.decoders = append(rows.decoders, dec.vector(v))
		}
		// What serves all of a block's runs stays in registers, as far as there are any.
		fits := func(n int) bool { return len(f.Runs) > 1 && len(m.free)-n >= m.directRegisters(tokens) }
		if fits(2 * width) {
			for v, d := range rows.decoders {
				rows.halves[v] = d.halves()
				defer m.release(slices.Collect(maps.Values(rows.halves[v]))...)
			}
		}
		m.withSums(tokens, fits(tokens*width), func(integers, held grid) {
			for r := range f.Runs {
				prefetch(r)
				rows.run = &f.Runs[r]
				m.weights = rows
				m.run(integers, held)
				if len(f.Runs) > 1 {
					m.ADDQ(stride, x)
				}
			}
		})
		if len(f.Runs) > 1 {
			back := m.GP64()
			m.IMUL3Q(imm(len(f.Runs)), stride, back)
			m.SUBQ(back, x)
		}
	}, func() { m.LEAQ(indexed(x, stride, len(f.Runs), 0), x) })
}

// dotsBySign multiplies the levels' magnitudes, and moves their signs to the activations.
func (m *multiplier) dotsBySign(integers grid, part int) {
	levels := m.takeN(width)
	defer m.release(levels...)
	for i := range m.groups() {
		group := part*m.groups() + i
		m.weights.codes(group, levels)
		magnitudes, signed := m.takeN(width), m.takeN(width)
		for v := range levels {
			m.VPABSB(levels[v], magnitudes[v])
		}
		for token, sums := range integers {
			m.VPBROADCASTD(m.blockOf(token).Offset(4*group), signed[width-1])
			for v := range levels {
				m.VPSIGNB(levels[v], signed[width-1], signed[v])
			}
			m.addGroups(i, sums, sums, signed, magnitudes, signed)
		}
		m.release(slices.Concat(magnitudes, signed)...)
	}
}
