package quant

import (
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/lanes"
)

// A K type's encoder first finds what each group would like: it tries some grids, and fits a scale to each
// one's codes by least squares. The block's halves follow from the largest wishes, and the codes are then
// chosen for the scales as they are stored.

func encodeK(t dtype.Type, dst []byte, src []float32, inLanes bool) {
	g := groups{size: 32, inLanes: inLanes}
	switch t {
	case dtype.Q4K:
		g.grid[gridTop] = filled(15)
	case dtype.Q5K:
		g.grid[gridTop] = filled(31)
	default:
		g.size, g.grid = 16, [...]lane{gridBias: filled(32.5), gridTop: filled(63), gridZero: filled(32)}
		for j := range g.size {
			g.weights[j] = filled(1)
		}
	}
	for size := t.BlockBytes(); len(src) > 0; dst, src = dst[size:], src[256:] {
		clear(dst[:size])
		if t == dtype.Q6K {
			g.encodeQ6K((*[210]byte)(dst), (*[256]float32)(src))
		} else {
			g.encodeWithOffsets(dst[:size], (*[256]float32)(src))
		}
	}
}

func (g *groups) encodeQ6K(dst *[210]byte, src *[256]float32) {
	var wanted [16]float32
	for half := range 2 {
		*(*lane)(wanted[half*lanes.Count:]) = g.fitQ6Scales(src[half*128:])
	}
	putHalf(dst[208:], peak(wanted[:])/-128)
	d := halfAt(dst[208:])
	perStep, _ := invert(d)
	for first := 0; first < len(wanted); first += lanes.Count {
		for l := range lanes.Count {
			s := min(max(round(float32(wanted[first+l]*perStep)), -128), 127)
			dst[192+first+l] = byte(s)
			g.grid[gridInverse][l], _ = invert(d * float32(s))
		}
		g.take(src[16*first:])
		g.tally()
		for l := range lanes.Count {
			lowAt, highAt := q6Nibbles(first+l), twoBits(first+l)
			low, high := (*[16]byte)(dst[lowAt.start:]), (*[16]byte)(dst[128+highAt.start:])
			for j := range low {
				code := byte(g.codes[j][l])
				low[j] |= code & 15 << (lowAt.shift & 7)
				high[j] |= code >> 4 << (highAt.shift & 7)
			}
		}
	}
}

// fitQ6Scales tries several levels for each group's peak, near the end of the range that reaches further.
func (g *groups) fitQ6Scales(src []float32) (best lane) {
	var perPeak, mostExplained lane
	for l := range perPeak {
		perPeak[l], _ = invert(peak(src[16*l:][:16]) / -32)
	}
	g.take(src)
	for _, level := range [...]float32{32.1, 31.2, 30.3, 29.4} {
		for l, v := range perPeak {
			g.grid[gridInverse][l] = v * (level / 32)
		}
		g.tally()
		for l, along := range g.sums[sumProducts] {
			scale := along / max(g.sums[sumSquaredLevels][l], 1)
			if explained := scale * along; explained > mostExplained[l] {
				best[l], mostExplained[l] = scale, explained
			}
		}
	}
	return best
}
