package host

import (
	"os"
	"strings"

	"github.com/klauspost/cpuid/v2"
)

// Emulated reports whether this process's instructions are being translated, as by
// QEMU without hardware virtualisation, Rosetta, or Windows on Arm.
func Emulated() bool {
	// A user-mode emulator on Linux answers the first link itself, and leaves the second to the kernel.
	claimed, _ := os.Readlink("/proc/self/exe")
	actual, _ := os.Readlink("/proc/thread-self/exe")
	return actual != "" && actual != claimed || translator(cpuid.CPU.HypervisorVendorString, cpuid.CPU.BrandName)
}

func translator(hypervisor, brand string) bool {
	return hypervisor == "TCGTCGTCGTCG" || strings.HasPrefix(brand, "VirtualApple") || strings.HasPrefix(brand, "Virtual CPU")
}
