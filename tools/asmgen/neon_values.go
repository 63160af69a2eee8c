package main

import (
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// A piece is the 16 elements of a cached row that one vector of bytes holds.
const (
	pieceBytes   = 4 * vectorBytes // as floats
	piecesPerRun = panel.Run / vectorBytes
)

// loadScale puts the scale of a cached block in a first lane.
func (a *neon) loadScale(block gpr) vectors {
	scale := a.take(1)
	a.loadLow(2, scale, block.at(0))
	a.do(fcvtl, scale, scale)
	return scale
}

// decodePiece decodes a piece of a block that is stored as a row, not in a panel.
func (a *neon) decodePiece(f *panel.Format, block gpr, piece int, scale, dst vectors) {
	defer a.scope()()
	parts := f.Runs[piece/piecesPerRun].Codes[piece%piecesPerRun*4] // the next three groups lie in the next bytes
	stored := a.gather(8, parts, a.take(1), func(part int) vectors {
		a.load(dst.one(part), block.at(parts[part].Field))
		return dst.one(part)
	})
	if f.Signed {
		a.do(sxtl28, dst.one(2), stored)
		a.do(sxtl8, dst.one(0), stored)
		a.do(sxtl216, vectors{dst[1], dst[3]}, vectors{dst[0], dst[2]})
		a.do(sxtl16, vectors{dst[0], dst[2]}, vectors{dst[0], dst[2]})
		a.do(scvtf, dst, dst)
	} else {
		last := parts[len(parts)-1]
		levels := make([]float32, 1<<(last.To+last.Width))
		for i := range levels {
			levels[i] = f.Level(uint8(i))
		}
		a.lookUp(levels, dst, stored)
	}
	a.do(fmulLane(0), dst, dst, scale)
}

// eachPicked loops over the picked rows. Body gets a row's number, its bytes from base on, and those of a later row.
func (a *neon) eachPicked(base gpr, prefetch bool, body func(number, row, ahead gpr)) {
	defer a.scope()()
	picked, rowBytes, number, row, ahead := a.pointer("picked"), a.integer("rowBytes"), a.general(), a.general(), a.general()
	a.while(a.integer("count"), 1, func() {
		a.line("MOVHU %s, %s", picked.at(0), number)
		a.line("MADD %s, %s, %s, %s", rowBytes, base, number, row)
		if prefetch {
			a.line("MOVHU %s, %s", picked.at(2*valueRows), ahead)
			a.line("MADD %s, %s, %s, %s", rowBytes, base, ahead, ahead)
		}
		body(number, row, ahead)
		a.advance(2, picked)
	})
}

// prefetchBlock asks for both ends of a block, which starts anywhere in a line.
func (a *neon) prefetchBlock(f *panel.Format, block gpr) {
	a.prefetch(block.at(0), 1)
	a.prefetch(block.at(f.BlockBytes&^7), 1)
}

func (a *neon) emitValues(f *panel.Format) {
	a.function("values"+f.Name, valuesSignature, func() {
		dst, values := a.pointer("dst"), a.take(4)
		a.eachPicked(a.pointer("rows"), true, func(_, block, ahead gpr) {
			out := a.moved(dst)
			a.while(a.integer("runs"), len(f.Runs), func() {
				a.prefetchBlock(f, ahead)
				scale := a.loadScale(block)
				for piece := range piecesPerRun * len(f.Runs) {
					a.decodePiece(f, block, piece, scale, values)
					a.store(values, out.at(piece%piecesPerRun*pieceBytes))
					if (piece+1)%piecesPerRun == 0 {
						a.advance(valuePanel, out)
					}
				}
				a.advance(f.BlockBytes, block, ahead)
			})
			a.advance(wordRun, dst)
		})
	})
}

// emitWeigh multiplies each piece of a row as it is decoded. The sums of up to four queries
// stay in registers: for one piece, or if the queries are few for two.
func (a *neon) emitWeigh(f *panel.Format) {
	a.function("weigh"+f.Name, weighSignature, func() {
		sums, weights, left := a.pointer("sums"), a.pointer("weights"), a.integer("queries")
		sumStride, weightStride := a.times(a.integer("sumStride"), 4), a.times(a.integer("weightStride"), 4)
		for _, height := range []int{4, 3, 2, 1} {
			a.while(left, height, func() {
				outs, queries := a.strided(sums, sumStride, height), a.strided(weights, weightStride, height)
				block, pieces := a.pointer("rows"), piecesPerRun*len(f.Runs)
				held := min(4/height, 2)
				a.while(a.integer("runs"), len(f.Runs), func() {
					for first := 0; first < pieces; first += held {
						a.weigh(f, block, first, held, outs, queries)
					}
					a.advance(f.BlockBytes, block)
					a.advance(pieces*pieceBytes, outs...)
				})
				for range height {
					a.advanceBy(sumStride, sums)
					a.advanceBy(weightStride, weights)
				}
			})
		}
	})
}

// weigh adds some pieces of one block of all the picked rows to the queries' sums.
func (a *neon) weigh(f *panel.Format, base gpr, first, pieces int, outs, queries []gpr) {
	defer a.scope()()
	sums, values := a.grid(len(outs), 4*pieces), a.take(4)
	for query, out := range outs {
		a.load(sums[query], out.at(first*pieceBytes))
	}
	a.eachPicked(base, first == 0, func(number, block, ahead gpr) {
		if first == 0 {
			a.prefetchBlock(f, ahead)
		}
		scale, weight := a.loadScale(block), a.take(1)
		for piece := range pieces {
			a.decodePiece(f, block, first+piece, scale, values)
			for query, weights := range queries {
				a.line("FMOVS (%s)(%s<<2), F%d", weights, number, weight[0])
				a.do(fmlaLane(0), sums[query][4*piece:][:4], values, weight)
			}
		}
	})
	for query, out := range outs {
		a.store(sums[query], out.at(first*pieceBytes))
	}
}
