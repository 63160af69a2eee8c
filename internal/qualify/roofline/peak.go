package roofline

import (
	"time"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/backends/cpu"
)

// Tier is the CPU back end's.
type Tier = cpu.Tier

// The tiers that have assembly, under the names that the generated code uses. Any other has portable code.
const (
	AVX2    = cpu.AVX2
	AVXVNNI = cpu.AVXVNNI
	AVX512  = cpu.AVX512
	NEON    = cpu.NEON
	I8MM    = cpu.I8MM
)

// peak multiplies ones for some rounds, so the sums that it leaves count its multiply-adds.
type peak func(sums *[16]float32, rounds int)

// peakOf finds a tier's "integer" or "float" routine.
func peakOf(name string, tier Tier) peak {
	versions := assembly(name)
	if tier == I8MM && versions[tier] == nil {
		tier = NEON
	}
	if version, ok := versions[tier].(func(*[16]float32, int)); ok {
		return version
	}
	return lo.Ternary(name == "integer", portablePeak[int32], portablePeak[float32])
}

// portablePeak takes its ones from its argument, or the compiler would drop the products.
func portablePeak[T int32 | float32](sums *[16]float32, rounds int) {
	var a, b, c, d T
	w, x, y, z := T(sums[0])+1, T(sums[1])+1, T(sums[2])+1, T(sums[3])+1
	for range rounds {
		a, b, c, d = a+w*x, b+x*y, c+y*z, d+z*w
	}
	sums[0] = float32(a + b + c + d)
}

func (p peak) run(rounds int) (multiplyAdds uint64) {
	var sums [16]float32
	p(&sums, rounds)
	return uint64(lo.Sum(sums[:]))
}

func (p peak) sustain(int) (multiplyAdds uint64) {
	for start := time.Now(); time.Since(start) < peakTime; {
		multiplyAdds += p.run(peakRounds)
	}
	return multiplyAdds
}
