package main

import (
	"maps"
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// The shape of the value routines' work: kernel.ValueRows and kernel.ValueRuns, and the bytes of a panel.
const (
	valueRows  = 32
	valueRuns  = 4
	valuePanel = valueRows * wordRun
)

// valueDecoder compiles a format's description for rows as they are stored, not
// in panels: here a vector's lanes are neighbouring elements of one row.
type valueDecoder struct {
	*asm
	format *panel.Format
	// levels is the table of stored values, and scaled holds it times the block's scale.
	levels memory
	scaled []reg.VecPhysical
	scale  reg.VecPhysical
	// widened holds fields of the block in hand that several vectors take bits from.
	widened map[memory]reg.VecPhysical
}

func newValueDecoder(a *asm, f *panel.Format) *valueDecoder {
	d := &valueDecoder{asm: a, format: f, scale: a.take()}
	if !f.Signed {
		stored := 1
		for _, b := range f.Runs[0].Codes[0] {
			stored <<= b.Width
		}
		// Repeated to 16, so that whatever lies above an index does no harm.
		table := make([]float32, 16)
		for i := range table {
			table[i] = f.Level(uint8(i % stored))
		}
		d.levels, d.scaled = a.floats(table...), a.takeN((stored+a.lanes-1)/a.lanes)
	}
	return d
}

// eachRow loops over the picked rows. It decodes some runs of each, counted from
// rows, and prefetches the same share of a later row.
func (d *valueDecoder) eachRow(rows register, firstRun, runs int, begin func(row register), use func(vector int, value reg.VecPhysical)) {
	f, picked, rowBytes := d.format, d.pointer("picked"), d.integer("rowBytes")
	d.while(d.integer("count"), 1, func() {
		row, ahead := d.GP64(), d.GP64()
		d.MOVWQZX(at(picked, 0), row)
		d.MOVWQZX(at(picked, 2*valueRows), ahead)
		d.advance(picked, 2)
		begin(row)
		d.IMULQ(rowBytes, row)
		d.IMULQ(rowBytes, ahead)
		d.ADDQ(rows, row)
		for offset := firstRun * f.BlockBytes / len(f.Runs); offset < (firstRun+runs)*f.BlockBytes/len(f.Runs); offset += cacheLine {
			d.PREFETCHT0(indexed(rows, ahead, 1, offset))
		}
		d.PREFETCHT0(indexed(rows, ahead, 1, (firstRun+runs)*f.BlockBytes/len(f.Runs)-1))
		for r := firstRun; r < firstRun+runs; r++ {
			block := at(row, r/len(f.Runs)*f.BlockBytes)
			if r == firstRun || r%len(f.Runs) == 0 {
				d.beginBlock(block)
			}
			for element := 0; element < panel.Run; element += d.lanes {
				value := d.take()
				d.vector(block, f.Runs[r%len(f.Runs)].Codes[element/4], value)
				use(((r-firstRun)*panel.Run+element)/d.lanes, value)
				d.release(value)
			}
		}
		d.forget()
	})
}

func (d *valueDecoder) forget() {
	d.release(slices.Collect(maps.Values(d.widened))...)
	d.widened = map[memory]reg.VecPhysical{}
}

func (d *valueDecoder) beginBlock(block memory) {
	d.forget()
	halves := d.scale.AsX()
	if d.tier == avx512 {
		halves = d.scale.AsY()
	}
	d.VPBROADCASTW(block, halves)
	d.VCVTPH2PS(halves, d.scale)
	for i, table := range d.scaled {
		d.VMULPS(d.levels.Offset(i*d.bytes()), d.scale, table)
	}
}

// vector decodes the elements from a group on. The groups that follow it lie in the next bytes.
func (d *valueDecoder) vector(block memory, parts []panel.Bits, value reg.VecPhysical) {
	if d.format.Signed {
		d.VPMOVSXBD(block.Offset(parts[0].Field), value)
		d.VCVTDQ2PS(value, value)
		d.VMULPS(d.scale, value, value)
		return
	}
	index, t := d.take(), d.take()
	defer d.release(index, t)
	d.bits(block, parts[0], index)
	if len(parts) == 2 {
		// The second part's bits, and what lies above them, go over the first's.
		d.bits(block, parts[1], t)
		low := d.splat(parts[0].Mask())
		if d.tier == avx512 {
			const firstIfThirdElseSecond = 0xe4
			d.VPTERNLOGD(imm8(firstIfThirdElseSecond), low, t, index)
		} else {
			d.VANDPS(low, index, index)
			d.VANDPS(d.splat(parts[1].Mask()), t, t)
			d.VORPS(t, index, index)
		}
	}
	d.VPERMPS(d.scaled[0], index, value)
	if len(d.scaled) == 2 {
		d.VPERMPS(d.scaled[1], index, t)
		d.VPSLLD(imm8(28), index, index)
		d.VBLENDVPS(index, t, value, value)
	}
}

// bits widens bytes and moves a part to its place. It clears nothing around it.
func (d *valueDecoder) bits(block memory, b panel.Bits, dst reg.VecPhysical) {
	field := block.Offset(b.Field)
	wide := d.widened[field]
	if wide == nil {
		wide = dst
		if len(d.free) > 0 {
			wide = d.take()
			d.widened[field] = wide
		}
		d.VPMOVZXBD(field, wide)
	}
	switch by := b.To - b.Shift; {
	case by > 0:
		d.VPSLLD(imm8(by), wide, dst)
	case by < 0:
		d.VPSRLD(imm8(-by), wide, dst)
	case wide != dst:
		d.VMOVAPS(wide, dst)
	}
}

// eachStretch loops over the runs, as many at a time as make whole blocks.
func (d *valueDecoder) eachStretch(sizes []int, body func(rows register, runs int)) {
	rows, left := d.pointer("rows"), d.integer("runs")
	for _, runs := range sizes {
		if runs%len(d.format.Runs) == 0 {
			d.while(left, runs, func() {
				body(rows, runs)
				d.advance(rows, d.format.Bytes(runs*panel.Run))
			})
		}
	}
}

func emitValues(a *asm, f *panel.Format) {
	a.function("values"+f.Name, valuesSignature, func() {
		d, dst := newValueDecoder(a, f), a.pointer("dst")
		d.eachStretch([]int{valueRuns, 1}, func(rows register, runs int) {
			out, perRun := a.copyOf(dst), panel.Run/a.lanes
			d.eachRow(rows, 0, runs, func(register) { a.advance(out, wordRun) }, func(vector int, value reg.VecPhysical) {
				a.VMOVUPS(value, at(out, vector/perRun*valuePanel+vector%perRun*a.bytes()-wordRun))
			})
			a.advance(dst, runs*valuePanel)
		})
	})
}

// emitWeigh multiplies each vector of a row as it is decoded. The sums of a few
// queries stay in registers: for four runs in AVX-512, and for one in AVX2.
func emitWeigh(a *asm, f *panel.Format) {
	a.function("weigh"+f.Name, weighSignature, func() {
		d, heights, held := newValueDecoder(a, f), []int{3, 2, 1}, valueRuns
		if a.tier == avx2 {
			heights, held = []int{2, 1}, 1
		}
		sums, weights, queries := a.pointer("sums"), a.pointer("weights"), a.integer("queries")
		weightStride := a.integer("weightStride")
		a.SHLQ(imm8(2), weightStride)
		for _, height := range heights {
			a.while(queries, height, func() {
				out := a.copyOf(sums)
				d.eachStretch([]int{valueRuns, 2, 1}, func(rows register, runs int) {
					for first := 0; first < runs; first += held {
						d.weigh(rows, first, min(held, runs), height, at(out, first*wordRun), weights, weightStride)
					}
					a.advance(out, runs*wordRun)
				})
				step := a.integer("sumStride")
				for range height {
					a.LEAQ(indexed(sums, step, 4, 0), sums)
					a.ADDQ(weightStride, weights)
				}
			})
		}
	})
}

// weigh adds some runs of all the picked rows to the sums of height queries.
func (d *valueDecoder) weigh(rows register, firstRun, runs, height int, out memory, weights, weightStride register) {
	sums := make(grid, height)
	for query := range sums {
		sums[query] = d.takeN(runs * panel.Run / d.lanes)
	}
	factors := d.takeN(height)
	defer d.release(append(slices.Concat(sums...), factors...)...)
	eachSum := func(do func(sum reg.VecPhysical, home memory)) {
		pointer, step := d.GP64(), d.integer("sumStride")
		d.LEAQ(out, pointer)
		for _, vectors := range sums {
			for v, sum := range vectors {
				do(sum, at(pointer, v*d.bytes()))
			}
			d.LEAQ(indexed(pointer, step, 4, 0), pointer)
		}
	}
	eachSum(func(sum reg.VecPhysical, home memory) { d.VMOVUPS(home, sum) })
	d.eachRow(rows, firstRun, runs, func(row register) {
		weight := d.GP64()
		d.LEAQ(indexed(weights, row, 4, 0), weight)
		d.VBROADCASTSS(at(weight, 0), factors[0])
		for query := 1; query < height; query++ {
			d.VBROADCASTSS(indexed(weight, weightStride, query, 0), factors[query])
		}
	}, func(vector int, value reg.VecPhysical) {
		for query, factor := range factors {
			d.VFMADD231PS(value, factor, sums[query][vector])
		}
	})
	eachSum(func(sum reg.VecPhysical, home memory) { d.VMOVUPS(sum, home) })
}
