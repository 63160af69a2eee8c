package kernel

import (
	"math"

	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// QuantizeFunc writes run i of x to dst[i*stride].
type QuantizeFunc = func(dst []panel.Block, stride int, x []float32)

// Quantize turns activations into blocks. A run that holds a NaN gets a NaN scale.
func Quantize() Routine[QuantizeFunc] {
	return builtin("quantize", func(dst []panel.Block, stride int, x []float32) {
		for i := range len(x) / panel.Run {
			quantizeRun(&dst[i*stride], (*[panel.Run]float32)(x[i*panel.Run:]))
		}
	}, func(f QuantizeFunc, t *Trial) {
		stride := 1 + t.Size%3
		x := t.Floats((t.Size+2)*panel.Run, 9)
		clear(x[:panel.Run])
		copy(x[panel.Run:], []float32{127, 0.5, 1.5, -2.5}) // ties
		dst := buffer[panel.Block](t, (t.Size+1)*stride+1)
		f(dst, stride, x)
		recordBits(t, dst)
	})
}

func quantizeRun(b *panel.Block, x *[panel.Run]float32) {
	// Magnitudes order as their bits do, with NaN on top.
	bits := math.Float32bits(panel.QuantizeFloor)
	for _, v := range x {
		bits = max(bits, math.Float32bits(v)&math.MaxInt32)
	}
	largest := math.Float32frombits(bits)
	factor := 127 / largest
	var sums [2]int32
	for i, v := range x {
		const rounder = 3 << 22 // a float this large has no fraction, so adding it rounds to even
		code := int32(math.Float32bits(float32(v*factor)+rounder) - math.Float32bits(rounder))
		b.Codes[i] = int8(code)
		sums[i/(panel.Run/2)] += code
	}
	b.Scale = largest * (1.0 / 127)
	b.Sum, b.Sums = float32(sums[0]+sums[1]), [2]float32{float32(sums[0]), float32(sums[1])}
}

// Rotate applies the TQ rotation to each run, and leaves it in the order of panel.Element.
func Rotate() Routine[Unary] {
	return builtin("rotate", func(dst, x []float32) {
		for at := 0; at < len(dst); at += panel.Run {
			run := [panel.Run]float32(x[at:])
			quant.Rotate(&run)
			for place := range run {
				dst[at+place] = run[panel.Element(place)]
			}
		}
	}, func(f Unary, t *Trial) {
		dst := t.Floats(t.Size*panel.Run, 1)
		f(dst, t.Floats(len(dst), 9))
		t.Record(dst...)
	})
}
