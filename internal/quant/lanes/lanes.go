// Package lanes encodes eight blocks at once, one in each lane of AVX2's or NEON's vectors. A lane does the portable
// encoder's operations in their order, so the bits are the same. The twins and the tests are with the callers.
//
// TQ3, TQ4, Q80 and Turbo2 to Turbo4 read eight consecutive blocks. They give each one's scales, not yet rounded to
// halves, and its codes: 32 bits to a word, but 24 for TQ3. Transpose and Tally serve the K types' search for scales.
package lanes

import (
	"runtime"

	"github.com/jacquard/jacquard/internal/sys/host"
)

// Count is the number of lanes.
const Count = 8

// Supported reports whether this processor runs the routines.
func Supported() bool {
	return runtime.GOARCH == "arm64" || host.HasAVX2()
}
