package main

import (
	"slices"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// SMMLA multiplies 8 codes of two tokens by 8 weights of two rows, and gives the lanes
// (token 0, row 0), (0, 1), (1, 0) and (1, 1). The routine first puts all else in that form, in
// the tile's own memory:
//
//   - Codes has, for each two groups, rows 0 and 1 of every four and then rows 2 and 3.
//   - Spare has the scales and then the minimums, paired alike and each pair twice.
//   - Scales and Mins make room for the tokens in hand. Each vector below comes once for each pair of them.
const (
	pairedMins = 4 * wordRun
	// The tokens' vectors: four of codes, their scales, and their sums under each part.
	pairedScale  = 4
	pairedTotals = 5
)

// emitMatrixMultiply keeps the integer and float sums of 8 rows and 6 tokens in registers.
func (a *neon) emitMatrixMultiply(class panel.Class) {
	a.function("multiply"+class.String(), multiplySignature, func() {
		p := &tileProduct{neon: a, class: class}
		p.pairRows()
		p.eachHeight([]int{6, 4, 2, 1}, func(tokens int) {
			p.pairTokens(tokens)
			sums, out, first := a.grid((tokens+1)/2, 4), a.moved(p.out), a.pointer("tiles")
			a.repeat(rowVectors/2, func() {
				p.loadPairedSums(sums, out, tokens)
				codes, factors, x := a.moved(first), a.offset(first, tileSpare), a.pointer("tiles")
				a.advance(tileScales, x)
				p.eachTile(func() {
					p.prefetchLine()
					for part := range class.Parts {
						p.matrixPart(sums, codes, factors, x, part)
					}
				}, codes, factors, x)
				p.storePairedSums(sums, out, tokens)
				a.advance(2*vectorBytes, out, first)
			})
		})
	})
}

// interleave puts the lower halves of x and y, interleaved, in the first half of dst, and the upper in the second.
func (a *neon) interleave(width int, dst, x, y vectors) {
	a.do(zip1(width), dst[:len(x)], x, y)
	a.do(zip2(width), dst[len(x):], x, y)
}

func (p *tileProduct) pairRows() {
	defer p.scope()()
	tile, zero, paired := p.pointer("tiles"), p.take(1), p.take(2*rowVectors)
	x, y := p.take(rowVectors/2), p.take(rowVectors/2)
	p.fill(zero, uint32(p.class.Zero)*everyByte)
	// pair interleaves two words of each row.
	pair := func(width int, first, second place) {
		for v := 0; v < rowVectors; v += len(x) {
			other := x
			p.load(x, first.plus(v*vectorBytes))
			if second != first {
				other = y
				p.load(y, second.plus(v*vectorBytes))
			}
			p.interleave(width, slices.Concat(paired[v:][:len(x)], paired[rowVectors+v:][:len(x)]), x, other)
		}
	}
	p.eachTile(func() {
		for g := 0; g < panel.Groups; g += 2 {
			pair(32, tile.at(g*wordRun), tile.at((g+1)*wordRun))
			if p.class.Zero != 0 {
				p.do(sub(8), paired, paired, zero)
			}
			p.store(paired, tile.at(g*wordRun))
		}
		spare := p.offset(tile, tileSpare)
		for part := range p.class.Parts {
			scales, mins := spare.at(tileScales-tileSpare+part*wordRun), spare.at(tileMins-tileSpare+part*wordRun)
			pair(64, scales, scales)
			p.store(paired, spare.at(2*part*wordRun))
			if p.class.HasMins() {
				pair(64, mins, mins)
				p.store(paired, spare.at(pairedMins+2*part*wordRun))
			}
		}
	}, tile)
}

// pairTokens pairs a lone token with itself.
func (p *tileProduct) pairTokens(tokens int) {
	defer p.scope()()
	pairs, dst, x := (tokens+1)/2, p.pointer("tiles"), p.moved(p.x)
	first, second, paired := p.take(3), p.take(3), p.take(4)
	p.advance(tileScales, dst)
	p.eachTile(func() {
		for pair := range pairs {
			put := func(v vectors, index int) { p.store(v, dst.at((index*pairs+pair)*vectorBytes)) }
			p.load(first, x.at(2*pair*blockSize))
			p.load(second, x.at(min(2*pair+1, tokens-1)*blockSize))
			p.interleave(64, paired, first[:2], second[:2])
			for step, v := range []int{0, 2, 1, 3} {
				put(paired.one(v), step)
			}
			p.interleave(32, paired[:2], first[2:], second[2:])
			twice := func(lane, index int) {
				p.do([]instruction{zip1(32), zip2(32)}[lane%2], paired.one(2), paired.one(lane/2), paired.one(lane/2))
				put(paired.one(2), index)
			}
			twice(scaleLane, pairedScale)
			for part := 0; p.class.HasMins() && part < p.class.Parts; part++ {
				twice(totalLane(p.class, part), pairedTotals+part)
			}
		}
		p.advanceBy(p.stride, x)
	}, dst)
}

func (p *tileProduct) loadPairedSums(sums []vectors, out gpr, tokens int) {
	defer p.scope()()
	first, second := p.take(2), p.take(2)
	for pair, v := range sums {
		p.load(first, out.at(2*pair*wordRun))
		p.load(second, out.at(min(2*pair+1, tokens-1)*wordRun))
		p.interleave(64, v, first, second)
	}
}

func (p *tileProduct) storePairedSums(sums []vectors, out gpr, tokens int) {
	defer p.scope()()
	t := p.take(2)
	for token := range tokens {
		v := sums[token/2]
		p.do([]instruction{zip1(64), zip2(64)}[token%2], t, v[:2], v[2:])
		p.store(t, out.at(token*wordRun))
	}
}

// matrixPart adds to each pair's sums its products with the weights under one scale.
func (p *tileProduct) matrixPart(sums []vectors, codes, factors, x gpr, part int) {
	defer p.scope()()
	dots, weights, inputs := p.grid(len(sums), 4), p.take(4), p.take(len(sums))
	// each applies an instruction to all the sums, with the rows' operand and the tokens'.
	each := func(in instruction, rows place, index int) {
		p.load(weights[:2], rows)
		p.load(weights[2:], rows.plus(wordRun))
		p.load(inputs, x.at(index*len(inputs)*vectorBytes))
		for pair, v := range dots {
			p.do(in, v, inputs.one(pair), weights)
		}
	}
	all, steps := slices.Concat(dots...), panel.Groups/2/p.class.Parts
	p.fillFloat(all, noFraction)
	for step := part * steps; step < (part+1)*steps; step++ {
		each(smmla, codes.at(2*step*wordRun), step)
	}
	p.do(fsub, all, all, p.splatFloat(noFraction))
	p.load(weights[:2], factors.at(2*part*wordRun))
	p.load(weights[2:], factors.at((2*part+1)*wordRun))
	for _, v := range dots {
		p.do(fmul, v, v, weights)
	}
	if p.class.HasMins() {
		each(fmla, factors.at(pairedMins+2*part*wordRun), pairedTotals+part)
	}
	p.load(inputs, x.at(pairedScale*len(inputs)*vectorBytes))
	for pair, v := range dots {
		p.do(fmla, sums[pair], v, inputs.one(pair))
	}
}
