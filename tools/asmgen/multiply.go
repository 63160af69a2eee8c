package main

import (
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// width is the number of vectors of rows that share each broadcast activation.
const width = 2

// multiplier emits the product of weights with several tokens. It takes a few at a time
// through all the runs, with an integer sum for each token and vector of rows.
//
// AVX-512 keeps the float sums in registers too: storing 64 bytes after each run
// costs it a fifth of its speed. AVX2 gains more from using them for tokens.
type multiplier struct {
	dots
	weights weights
	// tile points at the rows in hand, and x and sums at the first token's.
	tile, x, sums register
	// whole points at the start of the tile, for dotsWide.
	whole register
}

// weights supplies the vectors of rows in hand, of one run. Factors come in scratch, or in registers of its own.
type weights interface {
	codes(group int, dst []reg.VecPhysical)
	scales(part int, scratch []reg.VecPhysical) []reg.VecPhysical
	mins(part int, scratch []reg.VecPhysical) []reg.VecPhysical
}

// tileRows is the weights at a multiplier's tile.
type tileRows struct{ *multiplier }

func (t tileRows) codes(group int, dst []reg.VecPhysical) { t.loadRows(dst, group*wordRun) }

func (t tileRows) scales(part int, scratch []reg.VecPhysical) []reg.VecPhysical {
	return t.loadRows(scratch, tileScales+part*wordRun)
}

func (t tileRows) mins(part int, scratch []reg.VecPhysical) []reg.VecPhysical {
	return t.loadRows(scratch, tileMins+part*wordRun)
}

// grid has a register for each token and vector of rows.
type grid [][]reg.VecPhysical

func (a *asm) takeGrid(tokens int) grid {
	g := make(grid, tokens)
	for token := range g {
		g[token] = a.takeN(width)
	}
	return g
}

func (g grid) each(do func(token, v int, r reg.VecPhysical)) {
	for token, vectors := range g {
		for v, r := range vectors {
			do(token, v, r)
		}
	}
}

func emitMultiply(a *asm, class panel.Class) {
	a.function("multiply"+class.String(), multiplySignature, func() {
		m := &multiplier{dots: dots{asm: a, class: class}}
		m.weights = tileRows{m}
		heights := []int{6, 5, 4, 3, 2, 1}
		switch {
		case a.tier == avx512:
			m.pinConstants()
		case m.needsShorts():
			heights = []int{3, 2, 1}
		}
		if m.saturates() {
			m.widenCodes()
		}
		sums, x := a.pointer("sums"), a.pointer("x")
		tokens, stride := a.length("sums"), a.integer("stride")
		a.SHRQ(imm8(5), tokens)
		a.IMUL3Q(imm(blockSize), stride, stride)
		prefetch := m.prefetcher(tokens)
		for _, height := range heights {
			a.while(tokens, height, func() {
				if m.saturates() {
					m.widenTokens(height, x, stride)
				}
				a.upTo(imm(wordRun), width*a.bytes(), func(offset register) {
					m.tile, m.x, m.sums = a.pointer("tiles"), a.copyOf(x), a.copyOf(sums)
					if m.saturates() {
						m.whole = a.copyOf(m.tile)
					}
					a.ADDQ(offset, m.tile)
					a.ADDQ(offset, m.sums)
					m.allRuns(height, func() {
						prefetch(height)
						for line := 0; line < height*blockSize; line += cacheLine {
							a.PREFETCHT0(at(m.x, height*blockSize+line))
						}
						a.advance(m.tile, tileSize)
						if m.saturates() {
							a.advance(m.whole, tileSize)
						}
						a.ADDQ(stride, m.x)
					})
				})
				a.advance(x, height*blockSize)
				a.advance(sums, height*wordRun)
			})
		}
	})
}

// prefetcher returns the step that asks for some tokens' share of the weights ahead, for one pass over
// one tile. Spread so, the wait for memory hides behind the arithmetic, where a burst of misses would stall it.
func (m *multiplier) prefetcher(tokens register) func(height int) {
	ahead := m.pointer("ahead")
	passes, share := m.length("tiles"), m.GP64()
	m.IMULQ(tokens, passes)
	m.IMUL3Q(imm(panel.Rows/(width*m.lanes)), passes, passes)
	m.ORQ(imm(1), passes) // never 0
	m.Load(m.Param("ahead").Len(), reg.RAX)
	m.ADDQ(passes, reg.RAX)
	m.XORL(reg.EDX, reg.EDX)
	m.DIVL(passes.(reg.GPVirtual).As32())
	m.MOVQ(reg.RAX, share)
	return func(height int) {
		bytes := m.GP64()
		m.IMUL3Q(imm(height), share, bytes)
		m.upTo(bytes, cacheLine, func(line register) { m.PREFETCHT1(indexed(ahead, line, 1, 0)) })
		m.ADDQ(bytes, ahead)
	}
}

func (m *multiplier) sumOf(token, v int) memory { return at(m.sums, token*wordRun+v*m.bytes()) }
func (m *multiplier) blockOf(token int) memory  { return at(m.x, token*blockSize) }

// allRuns adds all the tiles' products to the sums of some tokens.
func (m *multiplier) allRuns(tokens int, next func()) {
	m.withSums(tokens, m.tier == avx512, func(integers, held grid) {
		m.while(m.length("tiles"), 1, func() {
			m.run(integers, held)
			next()
		})
	})
}

// withSums gives body registers for some tokens' integer sums, and with hold has their float sums in registers meanwhile.
func (m *multiplier) withSums(tokens int, hold bool, body func(integers, held grid)) {
	var held grid
	if hold {
		held = m.takeGrid(tokens)
	}
	integers := m.takeGrid(tokens)
	defer m.release(slices.Concat(slices.Concat(held, integers)...)...)
	held.each(func(token, v int, sum reg.VecPhysical) { m.VMOVUPS(m.sumOf(token, v), sum) })
	body(integers, held)
	held.each(func(token, v int, sum reg.VecPhysical) { m.VMOVUPS(sum, m.sumOf(token, v)) })
}

// run adds the products of the run in hand to the float sums.
func (m *multiplier) run(integers, held grid) {
	for part := range m.class.Parts {
		switch {
		case m.vnni:
			m.dotsVNNI(integers, part)
		case !m.saturates():
			m.dotsAVX2(integers, part)
		case m.whole != nil:
			m.dotsWide(integers, part)
		default:
			m.dotsBySign(integers, part)
		}
		m.accumulate(integers, part, held)
	}
}

// productFunc gets the vectors' codes, a token's activations once for each, and room for their
// products. The last product takes the place of the activations.
type productFunc func(token int, codes, activations, products []reg.VecPhysical)

// eachProduct calls do for each token, for a group.
func (m *multiplier) eachProduct(tokens, group int, do productFunc) {
	load := func(codes []reg.VecPhysical) { m.weights.codes(group, codes) }
	m.eachPair(tokens, load, func(token int) memory { return m.blockOf(token).Offset(4 * group) }, do)
}

// eachPair is eachProduct for any codes, and a word of each token.
func (m *multiplier) eachPair(tokens int, load func(codes []reg.VecPhysical), word func(token int) memory, do productFunc) {
	codes := m.takeN(width)
	load(codes)
	products := m.takeN(width)
	defer m.release(slices.Concat(codes, products)...)
	for token := range tokens {
		m.VPBROADCASTD(word(token), products[width-1])
		do(token, codes, slices.Repeat(products[width-1:], width), products)
	}
}

func (m *multiplier) loadRows(dst []reg.VecPhysical, offset int) []reg.VecPhysical {
	for v, r := range dst {
		m.VMOVUPS(at(m.tile, offset+v*m.bytes()), r)
	}
	return dst
}

func (m *multiplier) dotsVNNI(integers grid, part int) {
	for token, sums := range integers {
		m.start(m.blockOf(token), part, sums...)
	}
	for i := range m.groups() {
		m.eachProduct(len(integers), part*m.groups()+i, func(token int, codes, activations, _ []reg.VecPhysical) {
			for v, sum := range integers[token] {
				m.dot(activations[v], codes[v], sum)
			}
		})
	}
}

func (m *multiplier) dotsAVX2(integers grid, part int) {
	shorts := integers
	if m.needsShorts() {
		shorts = m.takeGrid(len(integers))
		defer m.release(slices.Concat(shorts...)...)
	}
	for i := range m.groups() {
		m.eachProduct(len(integers), part*m.groups()+i, func(token int, codes, activations, products []reg.VecPhysical) {
			m.addGroups(i, integers[token], shorts[token], products, codes, activations)
		})
	}
}

// accumulate adds one part's integer sums to the float sums, held or in memory.
func (m *multiplier) accumulate(integers grid, part int, held grid) {
	scratch := m.takeN(width)
	m.scale(integers, m.weights.scales(part, scratch), m.blockOf, part)
	factor := m.take()
	defer m.release(append(scratch, factor)...)
	if m.class.HasMins() {
		rows := m.weights.mins(part, scratch)
		integers.each(func(token, v int, t reg.VecPhysical) {
			if v == 0 {
				m.VBROADCASTSS(m.sumAt(m.blockOf(token), part), factor)
			}
			m.VFMADD231PS(rows[v], factor, t)
		})
	}
	integers.each(func(token, v int, t reg.VecPhysical) {
		if v == 0 {
			m.VBROADCASTSS(m.blockOf(token).Offset(blockScale), factor)
		}
		if held != nil {
			m.VFMADD231PS(t, factor, held[token][v])
			return
		}
		m.VFMADD213PS(m.sumOf(token, v), factor, t)
		m.VMOVUPS(t, m.sumOf(token, v))
	})
}
