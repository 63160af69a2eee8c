package main

import (
	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// Where bytes would saturate, the multiplier takes both operands as 16-bit integers. That needs
// as many instructions as moving signs does, but only half of them wait for the two multipliers.

// widen stores the even bytes of v as 16-bit integers, and the odd ones. It overwrites v.
func (m *multiplier) widen(v reg.VecPhysical, even, odd memory) {
	t := m.take()
	defer m.release(t)
	m.VPSLLW(imm8(8), v, t)
	m.VPSRAW(imm8(8), t, t)
	m.VPSRAW(imm8(8), v, v)
	m.VMOVUPS(t, even)
	m.VMOVUPS(v, odd)
}

// widenCodes leaves the tiles' even levels in place of their codes, and the odd ones in their spare room.
func (m *multiplier) widenCodes() {
	tile, v := m.pointer("tiles"), m.take()
	defer m.release(v)
	m.while(m.length("tiles"), 1, func() {
		m.upTo(imm(panel.Groups*wordRun), wordRun, func(group register) {
			for offset := 0; offset < wordRun; offset += m.bytes() {
				codes := indexed(tile, group, 1, offset)
				m.VMOVUPS(codes, v)
				m.VXORPS(m.splat(0x80*everyByte), v, v)
				m.widen(v, codes, codes.Offset(tileSpare))
			}
		})
		m.advance(tile, tileSize)
	})
}

// widenTokens gives each tile the activations that it will meet: a token's even ones, then its odd ones.
func (m *multiplier) widenTokens(tokens int, x, stride register) {
	tile, v := m.pointer("tiles"), m.take()
	defer m.release(v)
	m.x = m.copyOf(x)
	m.while(m.length("tiles"), 1, func() {
		for token := range tokens {
			m.VMOVUPS(m.blockOf(token), v)
			m.widen(v, at(tile, wideAt(token, 0)), at(tile, wideAt(token, 1)))
		}
		m.advance(tile, tileSize)
		m.ADDQ(stride, m.x)
	})
}

func wideAt(token, parity int) int { return tileWide + (2*token+parity)*panel.Run }

func (m *multiplier) dotsWide(integers grid, part int) {
	for i := range 2 * m.groups() {
		group, parity := part*m.groups()+i/2, i%2
		load := func(levels []reg.VecPhysical) { m.loadRows(levels, parity*tileSpare+group*wordRun) }
		word := func(token int) memory { return at(m.whole, wideAt(token, parity)+4*group) }
		m.eachPair(len(integers), load, word, func(token int, levels, activations, products []reg.VecPhysical) {
			if i == 0 {
				products = integers[token]
			}
			for v, product := range products {
				m.VPMADDWD(activations[v], levels[v], product)
			}
			for v := 0; i > 0 && v < width; v++ {
				m.VPADDD(products[v], integers[token][v], integers[token][v])
			}
		})
	}
}
