package quant

import (
	"math"
	"slices"

	"github.com/jacquard/jacquard/core/dtype"
)

// A TQ block holds 32 rotated values: a half scale for each side of 16, then the
// indices of their centroids, packed from the lowest bit up.

var (
	tq4 = newCodebook(4,
		[]float32{
			-2.732590, -2.069017, -1.618046, -1.256231, -0.942340, -0.656759, -0.388048, -0.128395,
			0.128395, 0.388048, 0.656759, 0.942340, 1.256231, 1.618046, 2.069017, 2.732590,
		},
		[]float32{
			-2.400804, -1.843532, -1.437139, -1.099286, -0.799550, -0.522404, -0.258222, 0,
			0.258222, 0.522404, 0.799550, 1.099286, 1.437139, 1.843532, 2.400804,
		})
	tq3 = newCodebook(3,
		[]float32{-1.996684, -1.291398, -0.740341, -0.247508, 0.230106, 0.725222, 1.277503, 1.988943},
		[]float32{-1.644041, -1.015870, -0.493925, -0.008701, 0.477664, 1.001363, 1.633223})
)

// TQ4Centroids returns what the indices of TQ4_1S stand for.
func TQ4Centroids() [16]float32 { return tq4.centroids }

// TQ3Centroids returns what the indices of TQ3_1S stand for.
func TQ3Centroids() [8]float32 { return [8]float32(tq3.centroids[:]) }

// TQThresholds returns the bounds between a TQ type's centroids. A value's index is the number that it reaches.
func TQThresholds(t dtype.Type) []float32 {
	book := tq4
	if t == dtype.TQ31S {
		book = tq3
	}
	return slices.Clone(book.thresholds[:1<<book.bits-1])
}

// TQMultiples returns the multiples of a side's RMS that the format tries as its scale.
func TQMultiples() [9]float32 { return [...]float32{0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.35, 1.5} }

// TQRounds is how often the format refines a scale.
const TQRounds = 6

// bucketShift leaves a float's sign, exponent and three bits of its mantissa.
// Floats that agree in these are too close to have two thresholds between them.
const bucketShift = 20

type codebook struct {
	bits       int
	centroids  [16]float32
	thresholds [16]float32
	// lowest is the index of the lowest float of each bucket.
	lowest [1 << (32 - bucketShift)]uint8
}

func newCodebook(bits int, centroids, thresholds []float32) *codebook {
	c := &codebook{bits: bits}
	copy(c.centroids[:], centroids)
	copy(c.thresholds[:], thresholds)
	c.thresholds[len(thresholds)] = float32(math.NaN()) // which no value reaches
	for bucket := range c.lowest {
		v := math.Float32frombits(uint32(bucket) << bucketShift)
		v = min(v, math.Float32frombits(math.Float32bits(v)|(1<<bucketShift-1)))
		for v >= c.thresholds[c.lowest[bucket]] {
			c.lowest[bucket]++
		}
	}
	return c
}

// index counts the thresholds that v reaches, with one look-up and one comparison.
func (c *codebook) index(v float32) uint8 {
	i := c.lowest[math.Float32bits(v)>>bucketShift]
	var reached uint8
	if v >= c.thresholds[i&15] {
		reached = 1
	}
	return (i + reached) & 15
}

func (c *codebook) decode(dst *[32]float32, src []byte) {
	mask := uint64(1)<<c.bits - 1
	for side := range 2 {
		var packed uint64
		for i, b := range src[4+side*2*c.bits:][:2*c.bits] {
			packed |= uint64(b) << (8 * i)
		}
		d := halfAt(src[2*side:])
		for j := range 16 {
			dst[16*side+j] = c.centroids[packed&mask&15] * d
			packed >>= c.bits
		}
	}
	Unrotate(dst)
}

func (c *codebook) encode(dst []byte, src *[32]float32) {
	y := *src
	Rotate(&y)
	sides := [2]*[16]float32{(*[16]float32)(y[:]), (*[16]float32)(y[16:])}
	for side, d := range c.coarseScales(sides) {
		d = c.refine(sides[side], d)
		putHalf(dst[2*side:], d)

		var packed uint64
		inverse := reciprocal(d)
		for j, v := range sides[side] {
			packed |= uint64(c.index(v*inverse)) << (j * c.bits)
		}
		for i := range 2 * c.bits {
			dst[4+side*2*c.bits+i] = byte(packed >> (8 * i))
		}
	}
}

// coarseScales finds the one multiple of both sides' RMS that leaves the least error.
func (c *codebook) coarseScales(sides [2]*[16]float32) [2]float32 {
	rms := [2]float32{rootMeanSquare(sides[0]), rootMeanSquare(sides[1])}
	best, lowest := rms, float32(1e30)
	for _, m := range TQMultiples() {
		trial := [2]float32{rms[0] * m, rms[1] * m}
		sum := c.addError(0, sides[0], trial[0])
		if sum >= lowest {
			continue // the other side can only add to it
		}
		sum = c.addError(sum, sides[1], trial[1])
		if sum < lowest {
			best, lowest = trial, sum
		}
	}
	return best
}

func (c *codebook) addError(sum float32, side *[16]float32, d float32) float32 {
	inverse := reciprocal(d)
	for _, v := range side {
		e := v - float32(c.centroids[c.index(v*inverse)]*d)
		sum += float32(e * e)
	}
	return sum
}

// refine alternates between the centroids for a scale and the best scale for those
// centroids. Rounds after a fixed point change nothing.
func (c *codebook) refine(side *[16]float32, d float32) float32 {
	for range TQRounds {
		inverse := reciprocal(d)
		var along, norm float32
		for _, v := range side {
			centroid := c.centroids[c.index(v*inverse)]
			along += float32(v * centroid)
			norm += float32(centroid * centroid)
		}
		previous := d
		d = along / norm
		if d == previous {
			break
		}
	}
	return d
}

func rootMeanSquare(side *[16]float32) float32 {
	var sum float32
	for _, v := range side {
		sum += float32(v * v)
	}
	return float32(math.Sqrt(float64(sum / 16)))
}

func reciprocal(d float32) float32 {
	if d > 1e-10 {
		return 1 / d
	}
	return 0
}
