package panel

import (
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
)

// The describers of the types that look their weights up in a grid, and of TQ1_0.

func describeIQ2XXS(f *Format, r int) RunFormat {
	f.shorts = []int{0}
	return RunFormat{Scales: f.oddScales(1.0/8, 4, 8*(9+8*r)+4), Octets: f.octets(dtype.IQ2XXS, 64, func(k int) Octet {
		return Octet{Indices: [][]Bits{{f.bits(2+8*r+k, 0, 8, 0)}}, Signs: f.bits(6+8*r, 7*k, 7, 0)}
	})}
}

func describeIQ2XS(f *Format, r int) RunFormat {
	f.shorts = []int{0}
	return RunFormat{Scales: f.oddScales(1.0/8, 4, 8*(66+r), 8*(66+r)+4), Octets: f.octets(dtype.IQ2XS, 64, func(k int) Octet {
		return Octet{Indices: [][]Bits{{f.bits(2+8*r+2*k, 0, 9, 0)}}, Signs: f.bits(2+8*r+2*k, 9, 7, 0)}
	})}
}

func describeIQ2S(f *Format, r int) RunFormat {
	f.shorts = []int{0}
	return RunFormat{Scales: f.oddScales(1.0/8, 4, 8*(74+r), 8*(74+r)+4), Octets: f.octets(dtype.IQ2S, 64, func(k int) Octet {
		return Octet{Indices: [][]Bits{{f.bits(2+4*r+k, 0, 8, 0), f.bits(66+r, 2*k, 2, 8)}}, Signs: f.bits(34+4*r+k, 0, 8, 0)}
	})}
}

func describeIQ3XXS(f *Format, r int) RunFormat {
	f.shorts = []int{0}
	run := RunFormat{Scales: f.oddScales(1.0/2, 4, 8*(69+4*r)+4), Octets: f.octets(dtype.IQ3XXS, 32, func(k int) Octet {
		at := 2 + 8*r + 2*k
		return Octet{Indices: [][]Bits{{f.bits(at, 0, 8, 0)}, {f.bits(at+1, 0, 8, 0)}}, Signs: f.bits(66+4*r, 7*k, 7, 0)}
	})}
	for i := range f.Grid.Levels { // all are even, and smaller codes multiply faster
		f.Grid.Levels[i] /= 2
	}
	return run
}

func describeIQ3S(f *Format, r int) RunFormat {
	f.shorts = []int{0}
	index := func(p int) []Bits { return []Bits{f.bits(2+8*r+p, 0, 8, 0), f.bits(66+r, p, 1, 8)} }
	return RunFormat{Scales: f.oddScales(1, 4, 8*106+4*r), Octets: f.octets(dtype.IQ3S, 16, func(k int) Octet {
		return Octet{Indices: [][]Bits{index(2 * k), index(2*k + 1)}, Signs: f.bits(74+4*r+k, 0, 8, 0)}
	})}
}

func describeIQ1S(f *Format, r int) RunFormat {
	f.shorts = []int{0}
	return RunFormat{Scales: f.oddScales(1.0/8, 3, 8*(34+2*r)+12), Octets: f.inEighths(func(k int) Octet {
		return Octet{Indices: [][]Bits{{f.bits(2+4*r+k, 0, 8, 0), f.bits(34+2*r, 3*k, 3, 8)}}, Down: f.bits(34+2*r, 15, 1, 0)}
	})}
}

func describeIQ1M(f *Format, r int) RunFormat {
	first := 8*(48+r/2*2) + r%2*6
	scales := f.oddScales(1.0/8, 3, first, first+3)
	for i := range scales {
		scales[i].Pieces = []Bits{f.bits(49, 4, 4, 0), f.bits(51, 4, 4, 4), f.bits(53, 4, 4, 8), f.bits(55, 4, 4, 12)}
	}
	return RunFormat{Scales: scales, Octets: f.inEighths(func(k int) Octet {
		return Octet{Indices: [][]Bits{{f.bits(4*r+k, 0, 8, 0), f.bits(32+2*r, 4*k, 3, 8)}}, Down: f.bits(32+2*r, 4*k+3, 1, 0)}
	})}
}

// octets sets a format up for a type's grid, and describes a run's weights.
func (f *Format) octets(t dtype.Type, zero int, describe func(k int) Octet) []Octet {
	f.Grid, f.Zero, f.Signed = quant.GridOf(t), zero, true
	return []Octet{describe(0), describe(1), describe(2), describe(3)}
}

// inEighths is octets for IQ1, whose levels are whole numbers of eighths.
func (f *Format) inEighths(describe func(k int) Octet) []Octet {
	octets := f.octets(dtype.IQ1S, 16, describe)
	for i := range f.Grid.Levels {
		f.Grid.Levels[i] *= 8
	}
	return octets
}

// oddScales are the block's first half, times a constant, times 2n + 1 for the n at each of some bits of the block.
func (f *Format) oddScales(times float32, width int, starts ...int) (scales []Factor) {
	for _, bit := range starts {
		scales = append(scales, Factor{Times: times, Integer: []Bits{f.bits(bit/8, bit%8, width, 1)}, Bias: -1})
	}
	return scales
}

func describeTQ10(f *Format, r int) RunFormat {
	f.shorts, f.Zero, f.Ternary = []int{52}, 1, true
	run := RunFormat{Scales: halves(1, 52)}
	for g := range Groups {
		// The stretch of bytes that the group is in, and its place among their weights.
		start, size, place := 0, 32, Run*r+4*g
		for _, next := range []int{16, 4} {
			if place >= 5*size {
				start, size, place = start+size, next, place-5*size
			}
		}
		run.Codes[g], run.Trits[g] = []Bits{f.bits(start+place%size, 0, 8, 0)}, place/size
	}
	return run
}
