package kernel

import (
	"math"

	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

type (
	// PoolFunc averages entries under a softmax of their scores, for each element of dst
	// apart. An entry starts at the same place in values and in scores; there is one at least.
	PoolFunc = func(dst, values, scores []float32, entries []uint32)
	// WidenFunc turns whole runs of binary16 into floats, and puts them stride apart.
	WidenFunc = func(dst []float32, stride int, halves []uint16)
)

// Pool compresses a block.
func Pool() Routine[PoolFunc] {
	return builtin("pool", func(dst, values, scores []float32, entries []uint32) {
		for i := range dst {
			peak := float32(math.Inf(-1))
			for _, at := range entries {
				peak = max(peak, scores[int(at)+i])
			}
			var sum, total float32
			for _, at := range entries {
				weight := Decay(scores[int(at)+i] - peak)
				sum, total = sum+weight, fma(weight, values[int(at)+i], total)
			}
			dst[i] = total / sum
		}
	}, func(pool PoolFunc, t *Trial) {
		dst, entries := t.Floats((1+t.Size%3)*Lanes, 1), buffer[uint32](t, 1+t.Size)
		values, scores := t.Floats(len(entries)*len(dst), 9), t.Floats(len(entries)*len(dst), 60)
		for i, place := range t.Random.Perm(len(entries)) {
			entries[i] = uint32(place * len(dst))
		}
		scores[0], scores[1] = float32(math.Inf(-1)), float32(math.NaN())
		pool(dst, values, scores, entries)
		t.Record(dst...)
	})
}

// Widen reads a row of a history.
func Widen() Routine[WidenFunc] {
	return builtin("widen", func(dst []float32, stride int, halves []uint16) {
		for i, h := range halves {
			dst[i/panel.Run*stride+i%panel.Run] = quant.FromHalf(h)
		}
	}, func(widen WidenFunc, t *Trial) {
		halves, stride := buffer[uint16](t, t.Size*panel.Run), panel.Run+t.Size%3
		Halves().Portable(halves, t.Floats(len(halves), 1e-3))
		dst := t.Floats((t.Size-1)*stride+panel.Run, 1)
		widen(dst, stride, halves)
		t.Record(dst...)
	})
}
