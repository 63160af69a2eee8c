package unpack

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// codeBytes is the size of the 32 codes that share an exponent.
const codeBytes = 16

// mxfp4 presents pairs of four-bit floats as MXFP4. DeepSeek keeps them in whole rows, and gpt-oss in a row for each block.
func mxfp4(codes *safetensors.Bytes, by *scales) (*graph.Weight, error) {
	if by == nil || !by.exponents {
		return nil, unsupported(codes)
	}
	blocks := by.shape[0]
	want, source := slices.Concat([]int{codeBytes * blocks}, by.shape[1:]), &fromFP4{codes, by, 1}
	name, inBlocks := strings.CutSuffix(codes.Name, "_blocks")
	if inBlocks {
		want, source.codeRows = slices.Concat([]int{codeBytes}, by.shape), blocks
	}
	if !slices.Equal(codes.Shape, want) || len(by.shape) < 2 {
		return nil, misfit(codes, by)
	}
	shape := slices.Concat([]int{blocks * dtype.MXFP4.BlockValues()}, by.shape[1:])
	return &graph.Weight{Name: name, Type: dtype.MXFP4, Shape: shape, Source: source}, nil
}

type fromFP4 struct {
	codes *safetensors.Bytes
	by    *scales
	// codeRows is how many rows of codes make one of the weight.
	codeRows int
}

func (f *fromFP4) Release(lo, hi int) {
	f.codes.Source.Release(lo*f.codeRows, hi*f.codeRows)
	f.by.Release(lo, hi)
}

func (f *fromFP4) Rows(lo, hi int, buf []byte) ([]byte, error) {
	codes, err := f.codes.Source.Rows(lo*f.codeRows, hi*f.codeRows, nil)
	if err != nil {
		return nil, err
	}
	exponents, err := f.by.Rows(lo, hi, nil)
	if err != nil {
		return nil, err
	}
	buf = room(buf, len(exponents)*(1+codeBytes))
	return buf, mmap.Guard(func() error {
		for i, exponent := range exponents {
			if exponent == notAnExponent {
				return damaged(f.codes.Name)
			}
			// Here a byte has neighbours, and in MXFP4 the codes j and j+16.
			from, to := codes[i*codeBytes:][:codeBytes], buf[i*(1+codeBytes):][:1+codeBytes]
			to[0] = exponent
			binary.LittleEndian.PutUint64(to[1:], spread(from)|spread(from[8:])<<4)
			binary.LittleEndian.PutUint64(to[9:], spread(from[4:])|spread(from[12:])<<4)
		}
		return nil
	})
}

// spread gives each of the first eight nibbles a byte.
func spread(nibbles []byte) uint64 {
	x := uint64(binary.LittleEndian.Uint32(nibbles))
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	return (x | x<<4) & 0x0f0f0f0f0f0f0f0f
}
