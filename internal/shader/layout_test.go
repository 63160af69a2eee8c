package shader

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// The offsets are those of the codes in ggml's blocks. Types whose bits are moved are left to the conformance tests.
func TestNeighbouringRowsHaveNeighbouringQuadsOfCodes(t *testing.T) {
	const rows, cols = 29, 512
	for typ, codes := range map[dtype.Type][2]int{
		dtype.Q40: {2, 18}, dtype.Q41: {4, 20}, dtype.Q50: {6, 22}, dtype.Q51: {8, 24}, dtype.Q80: {2, 34},
		dtype.Q2K: {16, 80}, dtype.Q3K: {0, 96}, dtype.Q4K: {16, 144}, dtype.Q5K: {16, 176}, dtype.Q6K: {0, 192},
		dtype.IQ4NL: {2, 18}, dtype.IQ4XS: {8, 136}, dtype.MXFP4: {1, 17}, dtype.TQ41S: {4, 20},
		dtype.F32: {0, 16}, dtype.F16: {0, 16}, dtype.BF16: {0, 16},
	} {
		t.Run(typ.String(), func(t *testing.T) {
			stored, rowBytes := panel.LayoutOf(typ).Random(rand.New(rand.NewPCG(1, 2)), rows*cols, false), typ.Bytes(cols)
			packed := bytes.Repeat([]byte{0xff}, LayoutOf(typ).PanelBytes(cols))
			LayoutOf(typ).Pack(packed, stored, cols)
			stored = append(stored, make([]byte, (panel.Rows-rows)*rowBytes)...)
			for block := 0; block < rowBytes; block += max(typ.BlockBytes(), 16) {
				for at := block + codes[0]; at < block+codes[1]; at += 16 {
					var want []byte
					for row := range panel.Rows {
						want = append(want, stored[row*rowBytes+at:][:16]...)
					}
					require.Equal(t, want, packed[at*panel.Rows:][:len(want)], "at byte %d of a row", at)
				}
			}
		})
	}
}

func TestAVariantMayNameASecondType(t *testing.T) {
	assert.Contains(t, decoders("Q4_K_and_Q6_K"), decoder(dtype.Q4K)+"\n#define LAST_BLOCK_WORDS 1680u\n")
	assert.Equal(t, decoder(dtype.TQ41S), decoders("TQ4_1S_64"))
	assert.Empty(t, decoders("wide"))
}
