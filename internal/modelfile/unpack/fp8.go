package unpack

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

const (
	// runValues is how many values are in floats at a time.
	runValues = 1024
	// largestWeight is the most that Q8_0 holds.
	largestWeight = 127 * 65504
)

// e4m3 has the value of each byte: a sign, four bits of exponent and three of mantissa, with no infinities.
var e4m3 = func() (values [256]float32) {
	for code := range 128 {
		exponent, mantissa := code>>3, code&7
		if exponent > 0 {
			mantissa += 8
		}
		values[code] = float32(math.Ldexp(float64(mantissa), max(exponent, 1)-10))
		values[code+128] = -values[code]
	}
	values[127], values[255] = float32(math.NaN()), float32(math.NaN())
	return values
}()

// axis is how scales divide a matrix's columns, its rows, or a stack's matrices.
type axis struct{ size, scales, block int }

// fp8 presents a matrix or a stack of them as Q8_0, or as BF16 where that will not do.
func (s Scheme) fp8(codes *safetensors.Bytes, by *scales) (*graph.Weight, error) {
	if by == nil {
		return nil, unsupported(codes)
	}
	rank := len(codes.Shape)
	if rank != 2 && rank != 3 || len(by.shape) > rank && lo.Product(by.shape) > 1 {
		return nil, misfit(codes, by)
	}
	// Scales of fewer dimensions are one for each row, or matrix, or for all.
	grid := slices.Concat(slices.Repeat([]int{1}, max(0, rank-len(by.shape))), by.shape, []int{1})
	sizes, named := slices.Concat(codes.Shape, []int{1}), [3]int{s.block[1], s.block[0], 1}
	source := &fromFP8{codes: codes, by: by, to: dtype.Q80}
	for i := range source.axes {
		a := axis{size: sizes[i], scales: grid[i], block: named[i]}
		// Only a block that the config names may overhang the edge.
		if a.block <= 0 || (a.size-1)/a.block+1 != a.scales {
			if a.size%a.scales != 0 {
				return nil, misfit(codes, by)
			}
			a.block = a.size / a.scales
		}
		a.block = min(a.block, a.size)
		source.axes[i] = a
	}
	// Latent attention transposes half of kv_b_proj, which blocks along its rows would not allow.
	if codes.Shape[0]%dtype.Q80.BlockValues() != 0 || strings.HasSuffix(codes.Name, ".kv_b_proj.weight") {
		source.to = dtype.BF16
	}
	return &graph.Weight{Name: codes.Name, Type: source.to, Shape: codes.Shape, Source: source}, nil
}

type fromFP8 struct {
	codes *safetensors.Bytes
	by    *scales
	axes  [3]axis
	to    dtype.Type
}

// Release keeps the scales, which are few and are shared with other rows.
func (f *fromFP8) Release(lo, hi int) { f.codes.Source.Release(lo, hi) }

func (f *fromFP8) Rows(lo, hi int, buf []byte) ([]byte, error) {
	cols, size := f.axes[0].size, f.to.Bytes(f.axes[0].size)
	codes, err := f.codes.Source.Rows(lo, hi, nil)
	if err != nil {
		return nil, err
	}
	buf = room(buf, (hi-lo)*size)
	return buf, mmap.Guard(func() error {
		for i := range hi - lo {
			if err := f.row(buf[i*size:], codes[i*cols:][:cols], lo+i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *fromFP8) row(dst, codes []byte, row int) error {
	across, down, stack := f.axes[0], f.axes[1], f.axes[2]
	first := (row/down.size/stack.block*down.scales + row%down.size/down.block) * across.scales
	var run [runValues]float32
	for start := 0; start < len(codes); start += runValues {
		end := min(start+runValues, len(codes))
		for at := start; at < end; {
			scale, err := f.by.at(first + at/across.block)
			if err != nil {
				return err
			}
			next := min(end, (at/across.block+1)*across.block)
			values := run[at-start : next-start]
			for j, code := range codes[at:next] {
				values[j] = e4m3[code] * scale
			}
			at = next
		}
		if !(quant.LargestMagnitude(run[:end-start]) <= largestWeight) {
			return damaged(f.codes.Name)
		}
		quant.Encode(f.to, dst[f.to.Bytes(start):], run[:end-start])
	}
	return nil
}

func damaged(name string) error {
	return fmt.Errorf("tensor %q holds a weight that is NaN or vast, so the model is damaged; fetch it again", name)
}
