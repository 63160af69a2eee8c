package kernel

import (
	"runtime"

	"github.com/klauspost/cpuid/v2"
)

// Tier is a set of instructions that kernels are written for.
type Tier string

// The tiers.
const (
	Generic Tier = "generic"
	AVX2    Tier = "avx2"
	AVXVNNI Tier = "avxvnni"
	AVX512  Tier = "avx512"
	NEON    Tier = "neon"
	I8MM    Tier = "i8mm"
)

// Tiers lists the tiers that this processor can run, fastest first.
func Tiers() []Tier { return tiersOf(runtime.GOARCH, supported) }

// tiersOf asks for every extension that a tier's assembly uses.
func tiersOf(arch string, supports func(...cpuid.FeatureID) bool) []Tier {
	switch {
	case arch == "arm64" && supports(cpuid.ASIMDDP, cpuid.I8MM):
		return []Tier{I8MM, NEON, Generic}
	case arch == "arm64" && supports(cpuid.ASIMDDP):
		return []Tier{NEON, Generic}
	case arch != "amd64" || !supports(cpuid.AVX, cpuid.AVX2, cpuid.FMA3, cpuid.F16C):
		return []Tier{Generic}
	}
	var tiers []Tier
	if supports(cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL, cpuid.AVX512VNNI) {
		tiers = append(tiers, AVX512)
	}
	if supports(cpuid.AVXVNNI) {
		tiers = append(tiers, AVXVNNI)
	}
	return append(tiers, AVX2, Generic)
}
