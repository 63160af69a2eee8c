package quant

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Turbo is an encoding for the KV cache, whose value is its bits per index. A
// block holds a half scale, then the centroid indices of a rotated unit vector.
type Turbo int

// The turbo types.
const (
	Turbo2 Turbo = 2
	Turbo3 Turbo = 3
	Turbo4 Turbo = 4
)

// TurboValues is the number of values in a block.
const TurboValues = 128

// turboScale is 1/√128, which makes the Hadamard transform orthogonal.
const turboScale = 0.08838834764831845

var (
	turboBooks = [...]*codebook{
		Turbo2: newCodebook(2,
			[]float32{-0.133462, -0.039994, 0.039994, 0.133462},
			[]float32{-0.086728, 0, 0.086728}),
		Turbo3: newCodebook(3,
			[]float32{-0.190207, -0.118786, -0.066822, -0.021663, 0.021663, 0.066822, 0.118786, 0.190207},
			[]float32{-0.154496, -0.092804, -0.044243, 0, 0.044243, 0.092804, 0.154496}),
		Turbo4: newCodebook(4,
			[]float32{
				-0.241529, -0.182877, -0.143016, -0.111036, -0.083292, -0.058050, -0.034299, -0.011349,
				0.011349, 0.034299, 0.058050, 0.083292, 0.111036, 0.143016, 0.182877, 0.241529,
			},
			[]float32{
				-0.212203, -0.162947, -0.127026, -0.097164, -0.070671, -0.046174, -0.022824, 0,
				0.022824, 0.046174, 0.070671, 0.097164, 0.127026, 0.162947, 0.212203,
			}),
	}

	turboSigns1 = parseSigns(`
		-++--+-+ --++++++ +-+-+--+ ++-++--- -++-++-+ -++--+-+ +++----- +-++++-+
		--+---+- --+---++ +--+++-- ++-++-+- -++-+-+- ++++-+-+ +-++---- -++-++-+`)
	turboSigns2 = parseSigns(`
		++++-++- +---+--- ++--+-+- +--+-+++ ++---+-- ----+++- +-+++--+ ------++
		+-+----+ -+-+--++ -+-++-+- ---+--+- +-+++--+ -+-++--+ -+-++-+- +-----+-`)
)

func parseSigns(table string) (signs [TurboValues]float32) {
	for j, sign := range strings.Join(strings.Fields(table), "") {
		signs[j] = 1
		if sign == '-' {
			signs[j] = -1
		}
	}
	return signs
}

func (t Turbo) String() string { return fmt.Sprintf("turbo%d", int(t)) }

// Bytes is the size of a block.
func (t Turbo) Bytes() int { return 2 + int(t)*TurboValues/8 }

// Centroids returns what the indices stand for, before the block's scale.
func (t Turbo) Centroids() []float32 { return slices.Clone(turboBooks[t].centroids[:1<<t]) }

// Thresholds returns the bounds between centroids. A value's index is the number that it reaches.
func (t Turbo) Thresholds() []float32 { return slices.Clone(turboBooks[t].thresholds[:1<<t-1]) }

// Quantize rotates x and finds its indices. It returns the scale as a half,
// chosen to give the decoded vector the length of x.
func (t Turbo) Quantize(indices *[TurboValues]uint8, x *[TurboValues]float32) (scale uint16) {
	var squares float32
	for _, v := range x {
		squares += float32(v * v)
	}
	length := float32(math.Sqrt(float64(squares)))

	var y [TurboValues]float32
	signedHadamard(&y, x, &turboSigns1, reciprocal(length))
	book := turboBooks[t]
	squares = 0
	for j := range y {
		i := book.index(y[j] * turboScale * turboSigns2[j])
		indices[j] = i
		squares += float32(book.centroids[i] * book.centroids[i])
	}
	return Half(length / float32(math.Sqrt(float64(squares))))
}

// TurboSigns returns the signs that RotateTurbo applies before and after the Hadamard transform.
func TurboSigns() (s1, s2 [TurboValues]float32) { return turboSigns1, turboSigns2 }

// RotateTurbo applies the rotation of the turbo types. It preserves dot products,
// so a rotated query can be multiplied with a decoded key directly.
func RotateTurbo(v *[TurboValues]float32) { rotateBetween(v, &turboSigns1, &turboSigns2) }

// UnrotateTurbo is the inverse of RotateTurbo.
func UnrotateTurbo(v *[TurboValues]float32) { rotateBetween(v, &turboSigns2, &turboSigns1) }

func rotateBetween(v, before, after *[TurboValues]float32) {
	signedHadamard(v, v, before, 1)
	for j := range v {
		v[j] = v[j] * turboScale * after[j]
	}
}

// signedHadamard transforms src times factor and signs into dst, which may be src.
// Its passes take the strides 1 and 2, then 4 and 8, then 16, 32 and 64.
func signedHadamard(dst, src, signs *[TurboValues]float32, factor float32) {
	for i := 0; i <= TurboValues-4; i += 4 {
		dst[i], dst[i+1], dst[i+2], dst[i+3] = butterfly(
			float32(src[i]*factor*signs[i]), float32(src[i+1]*factor*signs[i+1]),
			float32(src[i+2]*factor*signs[i+2]), float32(src[i+3]*factor*signs[i+3]))
	}
	for start := 0; start <= TurboValues-16; start += 16 {
		v := (*[16]float32)(dst[start:])
		for i := range 4 {
			v[i], v[i+4], v[i+8], v[i+12] = butterfly(v[i], v[i+4], v[i+8], v[i+12])
		}
	}
	for i := range 16 {
		a, b, c, d := butterfly(dst[i], dst[i+16], dst[i+32], dst[i+48])
		e, f, g, h := butterfly(dst[i+64], dst[i+80], dst[i+96], dst[i+112])
		dst[i], dst[i+16], dst[i+32], dst[i+48] = a+e, b+f, c+g, d+h
		dst[i+64], dst[i+80], dst[i+96], dst[i+112] = a-e, b-f, c-g, d-h
	}
}
