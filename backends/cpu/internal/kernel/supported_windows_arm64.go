package kernel

import (
	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/windows"
)

// supported asks Windows, which cpuid does not do on arm64. A Windows that is older than a feature's number says no.
func supported(features ...cpuid.FeatureID) bool {
	numbers := map[cpuid.FeatureID]uint32{
		cpuid.ASIMDDP: windows.PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE,
		cpuid.I8MM:    windows.PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE,
	}
	for _, feature := range features {
		number, known := numbers[feature]
		if !known || !windows.IsProcessorFeaturePresent(number) {
			return false
		}
	}
	return true
}
