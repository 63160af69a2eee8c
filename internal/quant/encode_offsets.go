package quant

import (
	"math"

	"github.com/jacquard/jacquard/internal/quant/lanes"
)

// line gives a group's values from its codes: scale*code - offset. Neither is negative.
type line struct{ scale, offset float32 }

// offsetSearch finds the lines of a block of Q4_K or Q5_K.
type offsetSearch struct {
	*groups
	// mass is the sum of a group's weights, and moment that of its weighed values.
	mass, moment lane
}

// largestStep is the most that the six bits of a group's scale or offset hold.
const largestStep = 63

func (g *groups) encodeWithOffsets(dst []byte, src *[256]float32) {
	g.take(src[:])
	s := offsetSearch{groups: g}
	wanted, centres := s.wish(s.weigh(src))
	var most line
	for _, w := range wanted {
		most = line{max(most.scale, w.scale), max(most.offset, w.offset)}
	}
	putHalf(dst, most.scale/largestStep)
	putHalf(dst[2:], most.offset/largestStep)
	scales, offsets := s.settle(&wanted, &centres, line{halfAt(dst), halfAt(dst[2:])})

	for l := range 4 {
		dst[4+l] = scales[l] | scales[l+4]>>4<<6
		dst[8+l] = offsets[l] | offsets[l+4]>>4<<6
		dst[12+l] = scales[l+4]&15 | offsets[l+4]<<4
	}
	nibbles, fifth := (*[128]byte)(dst[len(dst)-128:]), dst[16:len(dst)-128]
	for j := range &g.codes {
		var high int32
		for pair := range 4 {
			even, odd := g.codes[j][2*pair], g.codes[j][2*pair+1]
			nibbles[32*pair+j] = byte(even&15 | odd<<4)
			high |= (even>>4 | odd>>4<<1) << (2 * pair)
		}
		if len(fifth) > 0 {
			fifth[j] = byte(high)
		}
	}
}

// weigh has a value count for more the larger it is, since a model feels its large weights
// most. It returns the lines that just reach each group's ends.
func (s *offsetSearch) weigh(src *[256]float32) (spans [lanes.Count]line) {
	for l := range spans {
		group := (*[32]float32)(src[32*l:])
		var squares, mass, moment float32
		// Both are the greatest bits, which needs no branch: the lowest negative value without a sign, and the highest positive with one.
		var lowest uint32
		var highest int32
		for _, v := range group {
			squares += float32(v * v)
			lowest, highest = max(lowest, math.Float32bits(v)), max(highest, int32(math.Float32bits(v)))
		}
		perRMS, _ := invert(float32(math.Sqrt(float64(squares / 32))))
		for j, v := range group {
			weight := 1 + float32(math.Float32frombits(math.Float32bits(v)&^signBit)*perRMS)
			s.weights[j][l] = weight
			mass += weight
			moment += float32(weight * v)
		}
		offset := max(0, -math.Float32frombits(lowest))
		s.mass[l], s.moment[l] = mass, moment
		spans[l] = line{(math.Float32frombits(uint32(highest)) + offset) / s.grid[gridTop][l], offset}
	}
	return spans
}

// margins are how far, in steps, the grids that are tried reach beyond a group's lowest and highest value. They
// were picked from 256 pairs, each in turn for lowering the error on a trained model's weights the most.
var margins = [...][2]float32{{0, 0}, {0.8, -0.2}, {-0.2, 0.2}, {0.2, -0.2}, {1, 1}, {-0.2, 1.2}, {1.2, -0.2}, {-0.2, -0.2}, {-0.4, 0.2}, {0, -0.4}}

// aim sets a group's grid to round to the nearest value on a line.
func (s *offsetSearch) aim(l int, at line) {
	var inverse float32
	if at.scale > 1e-30 {
		inverse = 1 / at.scale
	}
	s.grid[gridInverse][l], s.grid[gridBias][l] = inverse, float32(at.offset*inverse)+0.5
}

// loss is a group's weighed squared error, with its present codes on a line, less a constant.
func (s *offsetSearch) loss(l int, at line) float32 {
	along := s.sums[sumProducts][l] + float32(at.offset*s.sums[sumLevels][l])
	byScale := float32(at.scale*s.sums[sumSquaredLevels][l]) - along - along
	byOffset := float32(at.offset*s.mass[l]) + s.moment[l] + s.moment[l]
	return float32(at.scale*byScale) + float32(at.offset*byOffset)
}

// wish returns the best line that it finds for each group, and the code about which that balances.
func (s *offsetSearch) wish(spans [lanes.Count]line) (best [lanes.Count]line, centres lane) {
	var perMass, mostExplained lane
	for l, span := range spans {
		s.aim(l, span)
		perMass[l] = 1 / s.mass[l]
	}
	best = spans
	inverse, bias, top := s.grid[gridInverse], s.grid[gridBias], s.grid[gridTop][0]
	for _, margin := range margins {
		squeeze := (top - margin[0] - margin[1]) / top
		for l := range lanes.Count {
			s.grid[gridInverse][l], s.grid[gridBias][l] = inverse[l]*squeeze, float32((bias[l]-0.5)*squeeze)+margin[0]+0.5
		}
		s.tally()
		for l := range lanes.Count {
			levels, squares, products := s.sums[sumLevels][l], s.sums[sumSquaredLevels][l], s.sums[sumProducts][l]
			centre := levels * perMass[l]
			scale := (products - float32(centre*s.moment[l])) / (squares - float32(centre*levels))
			offset := float32(scale*centre) - float32(s.moment[l]*perMass[l])
			if offset < 0 {
				scale, offset = products/squares, 0
			}
			// Codes that are all alike fix no scale, and give a wild one or NaN.
			explained := float32(scale*products) - float32(offset*s.moment[l])
			if explained > mostExplained[l] && scale > 0 && scale <= 2*spans[l].scale {
				best[l], centres[l], mostExplained[l] = line{scale, offset}, centre, explained
			}
		}
	}
	return best, centres
}

// settle tries the multiples of unit on either side of each wanted scale and offset, and leaves the codes of the best.
func (s *offsetSearch) settle(wanted *[lanes.Count]line, centres *lane, unit line) (scales, offsets [lanes.Count]byte) {
	perScale, _ := invert(unit.scale)
	perOffset, _ := invert(unit.offset)
	stored := func(scale, offset byte) line { return line{unit.scale * float32(scale), unit.offset * float32(offset)} }
	lowest := filled(math.MaxFloat32)
	for _, try := range [...][2]float32{{-0.5, -0.5}, {0.5, -0.5}, {-0.5, 0.5}, {0.5, 0.5}} {
		var scale, offset [lanes.Count]byte
		for l, w := range wanted {
			scale[l] = nearestStep(float32(w.scale*perScale) + try[0])
			// The offset turns the line about its centre.
			shifted := w.offset + float32((float32(unit.scale*float32(scale[l]))-w.scale)*centres[l])
			offset[l] = nearestStep(float32(shifted*perOffset) + try[1])
			s.aim(l, stored(scale[l], offset[l]))
		}
		s.tally()
		for l := range wanted {
			if loss := s.loss(l, stored(scale[l], offset[l])); loss < lowest[l] {
				scales[l], offsets[l], lowest[l] = scale[l], offset[l], loss
			}
		}
	}
	for l := range wanted {
		s.aim(l, stored(scales[l], offsets[l]))
	}
	s.tally()
	return scales, offsets
}

func nearestStep(v float32) byte {
	switch {
	case v >= largestStep:
		return largestStep
	case v > 0:
		return byte(v + 0.5)
	default:
		return 0
	}
}
