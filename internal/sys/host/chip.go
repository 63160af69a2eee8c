package host

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/klauspost/cpuid/v2"
)

// Chip names the processor's design by what it says of itself, with numbers in hexadecimal. On x86 that is CPUID's
// vendor, family and model, as in "amd-19-01". On arm64 it is MIDR's implementer and part, as in "arm-41-d4f",
// or under macOS, which hides that register, the start of the brand: "apple-m4". It is empty if nothing says.
func Chip() string { return chip(runtime.GOARCH, &cpuid.CPU, os.DirFS("/")) }

// HasAVX2 reports whether the processor and the system both allow those instructions.
func HasAVX2() bool { return cpuid.CPU.Has(cpuid.AVX2) }

func chip(arch string, cpu *cpuid.CPUInfo, root fs.FS) string {
	brand := strings.Fields(strings.ToLower(cpu.BrandName))
	switch {
	case arch == "amd64" && cpu.VendorID != cpuid.VendorUnknown:
		return fmt.Sprintf("%s-%02x-%02x", strings.ToLower(cpu.VendorID.String()), cpu.Family, cpu.Model)
	case arch != "arm64":
		return ""
	case len(brand) >= 2 && brand[0] == "apple":
		return brand[0] + "-" + brand[1]
	}
	// Reading the register would give whichever core ran this thread. Of cores that differ, the last stands for all.
	numbers := map[string]uint64{}
	for line := range strings.Lines(read(root, "proc/cpuinfo")) {
		key, value, _ := strings.Cut(line, ":")
		if n, err := strconv.ParseUint(strings.TrimSpace(value), 0, 16); err == nil {
			numbers[strings.TrimSpace(key)] = n
		}
	}
	if numbers["CPU implementer"] == 0 {
		return ""
	}
	return fmt.Sprintf("arm-%02x-%03x", numbers["CPU implementer"], numbers["CPU part"])
}
