package lowbit

import (
	"encoding/binary"
	"math/bits"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
)

// points describes a type whose weights are points of a grid. points.h has the layout that they all share.
type points struct {
	// A run has one scale or two, each of scaleBits. A stored n stands for (2n + 1) / divisor times the block's half.
	scales, scaleBits, divisor int
	// shifts is how many parts of a run are each moved up or down by an eighth. A type with none has signs instead.
	shifts int
	// evenSigns says that each eight weights have an even number of negatives.
	evenSigns bool
	// half finds the block's scale, if that is not its first two bytes.
	half func(block []byte) uint16
	read func(block []byte, r int) run
}

// run is 32 weights. Only as many bits of a scale count as its type has.
type run struct {
	indices [8]uint32
	scales  [2]uint32
	// signs has a bit for each negative weight, and down for each part that is moved down.
	signs, down uint32
}

const blockRuns = 8

// recordLayout counts what a type's runs have.
type recordLayout struct {
	points
	indices, indexBits, words, tailBits, signWords int
}

func (p points) format(t dtype.Type) Format {
	grid := quant.GridOf(t)
	l := recordLayout{points: p, indices: 32 / grid.Width, indexBits: bits.Len(uint(grid.Points() - 1))}
	stored := l.indices*l.indexBits + p.scales*p.scaleBits + p.shifts
	macros := map[string]int{
		"GRID_WORDS": grid.Points(), "POINT_GROUPS": grid.Width / 4, "INDEX_BITS": l.indexBits,
		"SCALES": p.scales, "SCALE_BITS": p.scaleBits, "SCALE_DIVISOR": p.divisor,
	}
	if p.shifts > 0 {
		macros["SHIFTS"] = p.shifts
	} else {
		l.signWords = 1
	}
	if p.evenSigns {
		macros["EVEN_SIGNS"], stored = 1, stored-4
	}
	l.words, l.tailBits = stored/32, stored%32
	macros["RECORD_WORDS"], macros["TAIL_BITS"] = l.words, l.tailBits

	words, varying, fixed := gridWords(grid, p.shifts > 0)
	macros["VARYING_BITS"], macros["FIXED_BITS"] = int(varying), int(fixed)
	return Format{Quads: 2 * (l.words + l.signWords), Arrange: l.arrange, Macros: macros, grid: words}
}

// gridWords gives each weight a byte: its magnitude with the top bit set, or if it is to be shifted, 8 × (level + 1).
// A point of eight fits a word too, since the bits that vary among the levels fall between themselves when moved up by two.
func gridWords(grid quant.Grid, shifted bool) (words []uint32, varying, fixed uint8) {
	byteOf := func(point, j int) uint8 {
		if shifted {
			return uint8(8 * (grid.Level(point, j) + 1))
		}
		return uint8(grid.Level(point, j)) | 0x80
	}
	words, first := make([]uint32, grid.Points()), byteOf(0, 0)
	for i := range len(words) * grid.Width {
		varying |= first ^ byteOf(i/grid.Width, i%grid.Width)
	}
	if grid.Width == 4 {
		varying = 0xff
	}
	for i := range len(words) * grid.Width {
		point, j := i/grid.Width, i%grid.Width
		words[point] |= uint32(byteOf(point, j)&varying) << (j%4*8 + j/4*2)
	}
	return words, varying, first &^ varying
}

// record is a string of bits, from the lowest up.
type record struct {
	words [4]uint32
	bits  int
}

func (r *record) add(x uint32, width int) {
	moved := uint64(x&(1<<width-1)) << (r.bits % 32)
	r.words[r.bits/32] |= uint32(moved)
	r.words[r.bits/32+1] |= uint32(moved >> 32)
	r.bits += width
}

func (l *recordLayout) arrange(dst, stored []byte) {
	clear(dst)
	quads := l.words + l.signWords
	for r := range blockRuns {
		run, record := l.read(stored, r), record{}
		for _, index := range run.indices[:l.indices] {
			record.add(index, l.indexBits)
		}
		for _, scale := range run.scales[:l.scales] {
			record.add(scale, l.scaleBits)
		}
		record.add(run.down, l.shifts)

		own, tail := dst[r/4*quads*16+r%4*4:], record.words[l.words]
		for i, word := range record.words[:l.words] {
			binary.LittleEndian.PutUint32(own[16*i:], word)
		}
		if l.signWords > 0 {
			binary.LittleEndian.PutUint32(own[16*l.words:], byGroup(run.signs)^tail>>l.tailBits<<28)
		}
		for at, width := 2*quads*16, 16; width > 1; width /= 2 {
			if l.tailBits&width == 0 {
				continue
			}
			// The block's half comes later, so there is always room for two bytes.
			to := dst[at+r*width/8:]
			binary.LittleEndian.PutUint16(to, binary.LittleEndian.Uint16(to)|uint16(tail&(1<<width-1))<<(r*width%8))
			at, tail = at+width, tail>>width
		}
	}
	half := binary.LittleEndian.Uint16(stored)
	if l.half != nil {
		half = l.half(stored)
	}
	binary.LittleEndian.PutUint16(dst[len(dst)-2:], half)
}

// byGroup moves the sign of weight 4g + i to byte i, where it has bit g/2 + 4 × (g%2).
func byGroup(signs uint32) (moved uint32) {
	for g := range 8 {
		moved |= signs >> (4 * g) & 15 * 0x00204081 & 0x01010101 << (g/2 + g%2*4)
	}
	return moved
}

// indicesOf joins a low byte of each index to width more bits, which lie side by side in high.
func indicesOf(low []byte, high uint32, width int) (indices [8]uint32) {
	for i, b := range low {
		indices[i] = uint32(b) | high>>(i*width)&(1<<width-1)<<8
	}
	return indices
}

// underScale reads a word that has seven signs for each eight weights, and then a scale.
func underScale(indices [8]uint32, word []byte) run {
	x := binary.LittleEndian.Uint32(word)
	r := run{indices: indices, scales: [2]uint32{x >> 28}}
	for k := range 4 {
		r.signs |= uint32(quant.EvenSigns(x>>(7*k))) << (8 * k)
	}
	return r
}

func nibbles(b byte) [2]uint32 { return [2]uint32{uint32(b & 15), uint32(b >> 4)} }
