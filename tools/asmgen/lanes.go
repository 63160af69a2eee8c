package main

import (
	"math"
	"slices"
)

// The encoders give each block a lane of its own. Every lane then does just what the portable code does, in the
// same order and with nothing fused. That needs so few instructions that one text serves for AVX2 and NEON.

const (
	laneCount = 8
	// laneBytes is the size of one word in every lane.
	laneBytes = 4 * laneCount
	// slotCount leaves a machine the sixteenth for itself.
	slotCount = 15
)

type (
	// slot is a register of eight lanes.
	slot int
	// cell is an address. Its base is a general register of the machine.
	cell struct {
		base   any
		offset int
	}
	// splatted is a constant in every lane.
	splatted uint32
	// source is a slot, a cell or a splatted.
	source any
)

func (c cell) plus(bytes int) cell { return cell{c.base, c.offset + bytes} }
func (c cell) row(i int) cell      { return c.plus(i * laneBytes) }
func number(x float32) splatted    { return splatted(math.Float32bits(x)) }

// operation is done lane by lane. A comparison gives all ones if true, and is false of a NaN.
type operation int

const (
	opAdd operation = iota
	opSub
	opMul
	opDiv
	opMin
	opMax
	opAbove
	opAtLeast
	opAnd
	opOr
	opAddInt
	opSubInt
	opMaxUnsigned
	// These interleave the words, or the pairs of words, from the low or high half of every four lanes.
	opZipLow
	opZipHigh
	opZipPairsLow
	opZipPairsHigh
	// These take one operand.
	opSqrt
	opTruncate
	opToFloat
)

// machine is an instruction set.
type machine interface {
	function(name, signature string, body func())
	// parameter loads a pointer, and numbers points to constants.
	parameter(name string) cell
	numbers(values ...float32) cell
	// loop runs body n times with copies of some pointers, which move on by their steps.
	loop(n int, from []cell, steps []int, body func(at []cell))

	do(o operation, dst, a slot, b source)
	load(dst slot, from source)
	store(to cell, v slot)
	// broadcast loads one word into every lane, and loadApart four words from each of two places.
	broadcast(dst slot, from cell)
	loadApart(dst slot, low, high cell)
	// shift goes left, or with a negative count right, and brings in zeros.
	shift(dst, v slot, by int)
	// replace copies v to dst where mask is set.
	replace(dst, v, mask slot)
	// lookUp reads a table of 2, 4 or 8 numbers. Its dst is not its index.
	lookUp(dst slot, table []float32, index slot)
}

// program writes routines for a machine.
type program struct {
	machine
	next slot
}

func (p *program) take() slot {
	if p.next == slotCount {
		panic("out of slots")
	}
	p.next++
	return p.next - 1
}

// scope returns a function that frees the slots taken since.
func (p *program) scope() func() {
	next := p.next
	return func() { p.next = next }
}

func (p *program) routine(name, signature string, body func()) {
	defer p.scope()()
	p.function(name, signature, body)
}

func (p *program) loaded(from source) slot {
	v := p.take()
	p.load(v, from)
	return v
}

// result is an operation into a new slot, and apply one in place.
func (p *program) result(o operation, a slot, b source) slot {
	v := p.take()
	p.do(o, v, a, b)
	return v
}

func (p *program) apply(o operation, v slot, b source) { p.do(o, v, v, b) }

// each runs body on n places, a step apart.
func (p *program) each(n int, from cell, step int, body func(at cell)) {
	defer p.scope()()
	p.loop(n, []cell{from}, []int{step}, func(at []cell) { body(at[0]) })
}

// eachPair is each for two places at a time.
func (p *program) eachPair(n int, a cell, aStep int, b cell, bStep int, body func(a, b cell)) {
	defer p.scope()()
	p.loop(n, []cell{a, b}, []int{aStep, bStep}, func(at []cell) { body(at[0], at[1]) })
}

// transpose turns eight blocks of n floats into n rows of lanes.
func (p *program) transpose(rows, blocks cell, n int) {
	p.eachPair(n/4, rows, 4*laneBytes, blocks, 16, func(rows, blocks cell) {
		var v [4]slot
		for i := range v {
			v[i] = p.take()
			p.loadApart(v[i], blocks.plus(4*n*i), blocks.plus(4*n*(i+4)))
		}
		for half, zip := range []operation{opZipLow, opZipHigh} {
			upper, lower := p.result(zip, v[0], v[1]), p.result(zip, v[2], v[3])
			p.store(rows.row(2*half), p.result(opZipPairsLow, upper, lower))
			p.store(rows.row(2*half+1), p.result(opZipPairsHigh, upper, lower))
		}
	})
}

// multiplyRows multiplies each row by its factor, and then by all, if there is one.
func (p *program) multiplyRows(rows cell, factors []float32, all ...source) {
	p.eachPair(len(factors), rows, laneBytes, p.numbers(factors...), 4, func(row, factor cell) {
		v := p.take()
		p.broadcast(v, factor)
		p.apply(opMul, v, row)
		for _, by := range all {
			p.apply(opMul, v, by)
		}
		p.store(row, v)
	})
}

// hadamard transforms n rows, up to three strides in a pass.
func (p *program) hadamard(rows cell, n int) {
	for stride := 1; stride < n; stride *= 8 {
		count := min(8, n/stride)
		p.each(n/stride/count, rows, stride*count*laneBytes, func(group cell) {
			p.each(stride, group, laneBytes, func(first cell) {
				v, spare := make([]slot, count), p.take()
				for i := range v {
					v[i] = p.loaded(first.row(i * stride))
				}
				for distance := 1; distance < count; distance *= 2 {
					for i := range v {
						if i&distance == 0 {
							p.do(opAdd, spare, v[i], v[i+distance])
							p.do(opSub, v[i+distance], v[i], v[i+distance])
							v[i], spare = spare, v[i]
						}
					}
				}
				for i := range v {
					p.store(first.row(i*stride), v[i])
				}
			})
		})
	}
}

// addProduct adds a times b to sum, with two roundings.
func (p *program) addProduct(sum, a slot, b source) {
	defer p.scope()()
	p.apply(opAdd, sum, p.result(opMul, a, b))
}

func (p *program) sumOfSquares(rows cell, n int) slot {
	sum := p.loaded(number(0))
	p.each(n, rows, laneBytes, func(row cell) { p.addProduct(sum, p.loaded(row), row) })
	return sum
}

// reciprocal is 1/d, or 0 unless d is above 1e-10.
func (p *program) reciprocal(d slot) slot {
	inverse := p.loaded(number(1))
	defer p.scope()()
	p.apply(opDiv, inverse, d)
	p.apply(opAnd, inverse, p.result(opAbove, d, number(1e-10)))
	return inverse
}

// codebook is a power of two of centroids, and the thresholds between them.
type codebook struct{ centroids, thresholds []float32 }

// everyNth picks from values, starting at first.
func everyNth(values []float32, first, step int) (picked []float32) {
	for chunk := range slices.Chunk(values[first:], step) {
		picked = append(picked, chunk[0])
	}
	return picked
}

// nearest finds v's index by bisection, and its centroid.
func (p *program) nearest(book codebook, v slot) (index, centroid slot) {
	index, centroid = p.take(), p.take()
	defer p.scope()()
	n := len(book.centroids)
	reached := p.result(opAtLeast, v, number(book.thresholds[n/2-1]))
	p.shift(index, reached, -31)
	for span := n / 2; span > 1; span /= 2 {
		p.lookUp(reached, everyNth(book.thresholds, span/2-1, span), index)
		p.do(opAtLeast, reached, v, reached)
		if span == 2 && n > laneCount { // a table holds half of them, so look before the last bit joins
			odd := p.take()
			p.lookUp(centroid, everyNth(book.centroids, 0, 2), index)
			p.lookUp(odd, everyNth(book.centroids, 1, 2), index)
			p.replace(centroid, odd, reached)
		}
		p.apply(opAddInt, index, index)
		p.apply(opSubInt, index, reached)
	}
	if n <= laneCount {
		p.lookUp(centroid, book.centroids, index)
	}
	return index, centroid
}

// packRows makes words from rows, each of some fields of so many bits, the first one lowest.
func (p *program) packRows(words, rows cell, count, fields, bits int, field func(row cell) slot) {
	p.eachPair(count, words, laneBytes, rows, fields*laneBytes, func(word, rows cell) {
		packed := p.loaded(splatted(0))
		p.each(fields, rows, laneBytes, func(row cell) {
			v := field(row)
			p.shift(v, v, (fields-1)*bits)
			p.shift(packed, packed, -bits)
			p.apply(opOr, packed, v)
		})
		p.store(word, packed)
	})
}
