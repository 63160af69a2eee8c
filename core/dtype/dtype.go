// Package dtype names the encodings that weights are stored in.
package dtype

import (
	"fmt"
)

// Type is an encoding of weights. Its value is the GGUF tensor id.
type Type uint32

// The supported types.
const (
	F32    Type = 0
	F16    Type = 1
	Q40    Type = 2
	Q41    Type = 3
	Q50    Type = 6
	Q51    Type = 7
	Q80    Type = 8
	Q2K    Type = 10
	Q3K    Type = 11
	Q4K    Type = 12
	Q5K    Type = 13
	Q6K    Type = 14
	IQ2XXS Type = 16
	IQ2XS  Type = 17
	IQ3XXS Type = 18
	IQ1S   Type = 19
	IQ4NL  Type = 20
	IQ3S   Type = 21
	IQ2S   Type = 22
	IQ4XS  Type = 23
	I32    Type = 26
	I64    Type = 27
	IQ1M   Type = 29
	BF16   Type = 30
	TQ10   Type = 34
	TQ20   Type = 35
	MXFP4  Type = 39
	NVFP4  Type = 40
	TQ31S  Type = 45
	TQ41S  Type = 46
)

type traits struct {
	name          string
	values, bytes int
}

var table = [...]traits{
	F32:    {"F32", 1, 4},
	F16:    {"F16", 1, 2},
	BF16:   {"BF16", 1, 2},
	I32:    {"I32", 1, 4},
	I64:    {"I64", 1, 8},
	Q40:    {"Q4_0", 32, 18},
	Q41:    {"Q4_1", 32, 20},
	Q50:    {"Q5_0", 32, 22},
	Q51:    {"Q5_1", 32, 24},
	Q80:    {"Q8_0", 32, 34},
	Q2K:    {"Q2_K", 256, 84},
	Q3K:    {"Q3_K", 256, 110},
	Q4K:    {"Q4_K", 256, 144},
	Q5K:    {"Q5_K", 256, 176},
	Q6K:    {"Q6_K", 256, 210},
	IQ1S:   {"IQ1_S", 256, 50},
	IQ1M:   {"IQ1_M", 256, 56},
	IQ2XXS: {"IQ2_XXS", 256, 66},
	IQ2XS:  {"IQ2_XS", 256, 74},
	IQ2S:   {"IQ2_S", 256, 82},
	IQ3XXS: {"IQ3_XXS", 256, 98},
	IQ3S:   {"IQ3_S", 256, 110},
	IQ4NL:  {"IQ4_NL", 32, 18},
	IQ4XS:  {"IQ4_XS", 256, 136},
	MXFP4:  {"MXFP4", 32, 17},
	NVFP4:  {"NVFP4", 64, 36},
	TQ10:   {"TQ1_0", 256, 54},
	TQ20:   {"TQ2_0", 256, 66},
	TQ31S:  {"TQ3_1S", 32, 16},
	TQ41S:  {"TQ4_1S", 32, 20},
}

// All lists the types that a matrix may have, in the order of their ids.
func All() []Type {
	var all []Type
	for id := range table {
		if t := Type(id); t.Supported() && !t.Integer() {
			all = append(all, t)
		}
	}
	return all
}

// Supported reports whether t is one of the types above. The size methods need it to be.
func (t Type) Supported() bool { return t < Type(len(table)) && table[t].values > 0 }

// String is the name that llama.cpp gives the type.
func (t Type) String() string {
	if !t.Supported() {
		return fmt.Sprintf("type %d", uint32(t))
	}
	return table[t].name
}

// BlockValues is the number of weights that are encoded together.
func (t Type) BlockValues() int { return table[t].values }

// BlockBytes is the size of one encoded block.
func (t Type) BlockBytes() int { return table[t].bytes }

// Bytes is the size of n weights, where n is a multiple of BlockValues.
func (t Type) Bytes(n int) int { return n / table[t].values * table[t].bytes }

// Quantized reports whether weights are stored as integer codes with scales.
func (t Type) Quantized() bool { return table[t].values > 1 }

// Integer reports whether the type is for tables of indices, which nothing multiplies by.
func (t Type) Integer() bool { return t == I32 || t == I64 }

// Rotated reports whether each block was rotated before it was encoded, so that
// a product needs its activations rotated too.
func (t Type) Rotated() bool { return t == TQ31S || t == TQ41S }
