// Package panel defines how the CPU back end lays matrices out, and says where
// each quantised type keeps its codes and scales. The portable kernels interpret
// these descriptions and the assembly generator compiles them, so a new type is
// a new entry here.
//
// A panel is 32 rows. Each field of a block, of one, two or four bytes, is stored for all
// 32 rows in a run, so that one vector lane is one row. No bit is added or lost.
package panel

import (
	"fmt"
	"math"
	"slices"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
)

const (
	// Rows is the height of a panel.
	Rows = 32
	// Run is the number of weights that face one block of activations.
	Run = 32
	// Groups is the number of four-weight groups in a run.
	Groups = Run / 4
	// Streams is the number of places among which a matrix may deal its blocks out, in turn.
	// A core reads several streams from memory much faster than one.
	Streams = 4
)

// Bits selects Width bits of a field, from bit Shift on, and moves them to bit To.
// In a code it does so in each of the field's four bytes.
type Bits struct {
	// Field is the field's offset in a block, and Size its size, in bytes.
	Field, Size      int
	Shift, Width, To int
}

// Mask covers the selected bits once they are moved.
func (b Bits) Mask() uint32 { return (1<<b.Width - 1) << b.To }

// Factor is a scale or a minimum: (half * Times) * (integer - Bias).
type Factor struct {
	// Half is the offset of a binary16 field, or with Exponent of MXFP4's byte.
	Half     int
	Exponent bool
	// Pieces, if not nil, takes the place of that field. They make a binary16 that all the block's
	// factors share, or with E4M3 a byte of this one's own, for quant.NVFP4Scale.
	Pieces []Bits
	E4M3   bool
	Times  float32
	// Integer is the parts of the integer. With none, that term is left out.
	Integer []Bits
	// Signed reads the integer as one two's-complement byte.
	Signed bool
	Bias   int
}

// Octet describes eight levels that come from a grid.
type Octet struct {
	// Indices has the parts of each point's index: one point of eight weights, or two of four.
	Indices [][]Bits
	// Signs has a bit for each negative weight. If it has only seven, they are for quant.EvenSigns.
	Signs Bits
	// Down, if it has a width, takes the place of Signs. All the levels move by one: down if it is set, or else up.
	Down Bits
}

// RunFormat describes one run of a block: weight = scale * (code - Zero) + minimum.
type RunFormat struct {
	// Codes has the parts of each group's codes.
	Codes [Groups][]Bits
	// Trits says which digit of its stored bytes each group is, in a format that is Ternary.
	Trits [Groups]int
	// Octets, if not nil, takes the place of Codes, with an entry for each two groups.
	Octets []Octet
	// Scales has one entry, or one for each half of the run. Mins has as many, or none.
	Scales, Mins []Factor
}

// Format describes a quantised type.
type Format struct {
	Name string
	// BlockBytes is the size of a block, which has a run for each of Runs.
	BlockBytes int
	Runs       []RunFormat
	// Zero is the code of a weight of zero. It is 0 in types with minimums.
	Zero int
	// Levels, if not nil, maps the stored bits to signed levels; a code is its level + Zero.
	Levels []int8
	// Signed says that the stored bytes, or the points, are those levels themselves.
	Signed bool
	// Ternary says that each stored byte has five codes, for quant.Trit.
	Ternary bool
	// Grid has the points of a format with Octets. Its levels may be in another unit than the codec's.
	Grid quant.Grid
	// Centroids are the exact values that Levels approximates, if it does.
	Centroids []float32

	// rotated says that each run is one of a TQ type, in the order of Element.
	rotated bool
	// shorts and bytes list the offsets of the two-byte and one-byte fields. All others have four bytes.
	shorts, bytes []int
	// rearrange, if not nil, returns a block with its bits moved so that each
	// code's parts lie in the same byte of their fields.
	rearrange func(stored []byte) [maxRearranged]byte
}

// maxRearranged is the size of the largest block that is rearranged.
const maxRearranged = 24

// Bytes is the size of n weights that make whole blocks.
func (f *Format) Bytes(n int) int { return n / (Run * len(f.Runs)) * f.BlockBytes }

// Level is the weight that a stored value stands for, before its scale and any minimum.
func (f *Format) Level(stored uint8) float32 {
	if f.Centroids != nil {
		return f.Centroids[stored]
	}
	return float32(int(f.Code(stored)) - f.Zero)
}

// Class is all that a product needs to know about a type once it is unpacked.
type Class struct {
	// Parts is the number of scales in a run: 1 or 2.
	Parts int
	// Zero is 0 where there are minimums instead.
	Zero    int
	MaxCode int
}

// HasMins reports whether each scale comes with a minimum.
func (c Class) HasMins() bool { return c.Zero == 0 }

func (c Class) String() string { return fmt.Sprintf("Parts%dZero%dMax%d", c.Parts, c.Zero, c.MaxCode) }

// Class classifies the format.
func (f *Format) Class() Class {
	c := Class{Parts: len(f.Runs[0].Scales), Zero: f.Zero}
	for _, part := range f.Runs[0].Codes[0] {
		c.MaxCode |= int(part.Mask())
	}
	if f.Levels != nil || f.Signed {
		c.MaxCode = 2*f.Zero - 1
	}
	if f.Ternary {
		c.MaxCode = 3
	}
	return c
}

// Round returns a rotated type's format with its centroids rounded to multiples
// of step, itself rounded to a half. Levels within ±63 get seven-bit codes, which
// AVX2 multiplies faster.
func (f *Format) Round(step float32) (*Format, error) {
	step = quant.FromHalf(quant.Half(step))
	if !f.rotated {
		return nil, fmt.Errorf("%s has no centroids to round", f.Name)
	}
	largest := math.Round(float64(-f.Centroids[0] / step)) // the first is the furthest from zero
	if math.IsNaN(largest) || largest < 1 || largest > math.MaxInt8 {
		return nil, fmt.Errorf("a step of %v does not fit the centroids of %s into eight bits", step, f.Name)
	}
	rounded := *f
	rounded.Levels = levelsOf(f.Centroids, step)
	if largest < 64 {
		rounded.Zero = 64
	}
	rounded.Runs = []RunFormat{{Codes: f.Runs[0].Codes, Scales: halves(step, 0, 2)}}
	return &rounded, nil
}

// Codebook is the part of a format that kernels read when they run, so that one
// kernel serves every rounding of a type.
type Codebook struct {
	// Codes maps stored values to codes.
	Codes [16]uint8
	// Step multiplies the scales.
	Step float32
}

// Codebook returns the format's, which is empty if it has no Levels.
func (f *Format) Codebook() *Codebook {
	book := &Codebook{Step: f.Runs[0].Scales[0].Times}
	for stored := range f.Levels {
		book.Codes[stored] = f.Code(uint8(stored))
	}
	return book
}

// Element is the index, in a rotated run, of the value that is stored at a place:
// of every eight, the even ones come first, as they do in TQ4_1S's nibbles.
func Element(place int) int { return place&^7 | place&3<<1 | place>>2&1 }

// fieldSize is the size of the field that starts at an offset.
func (f *Format) fieldSize(offset int) int {
	switch {
	case slices.Contains(f.bytes, offset):
		return 1
	case slices.Contains(f.shorts, offset):
		return 2
	}
	return 4
}

// bits selects from a byte of the block, whichever field that lies in.
func (f *Format) bits(at, shift, width, to int) Bits {
	field := 0
	for field+f.fieldSize(field) <= at {
		field += f.fieldSize(field)
	}
	return Bits{field, f.fieldSize(field), 8*(at-field) + shift, width, to}
}

// Of describes a quantised type.
func Of(t dtype.Type) *Format {
	f := &Format{Name: t.String(), BlockBytes: t.BlockBytes(), Runs: make([]RunFormat, t.BlockValues()/Run)}
	describe := describers[t]
	for r := range f.Runs {
		f.Runs[r] = describe(f, r)
	}
	return f
}

// levelsOf rounds centroids to multiples of step.
func levelsOf(centroids []float32, step float32) []int8 {
	levels := make([]int8, len(centroids))
	for i, c := range centroids {
		levels[i] = int8(math.Round(float64(c / step)))
	}
	return levels
}

func listed(levels [16]int8) []int8 { return levels[:] }
