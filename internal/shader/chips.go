package shader

import (
	"slices"
	"strings"
)

// generic lists the chips that load each generic target, from "AMDGPU Generic Processors" in LLVM's AMDGPUUsage.
var generic = map[Target][]string{
	"gfx10-3-generic": {"gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"},
	"gfx11-generic":   {"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"},
	"gfx12-generic":   {"gfx1200", "gfx1201"},
}

// AMD says whether a target's image is a code object.
func (t Target) AMD() bool { return strings.HasPrefix(string(t), "gfx") }

// Generic says whether a target serves a whole family of AMD chips.
func (t Target) Generic() bool { return generic[t] != nil }

// ForChip returns the target that an AMD chip loads: its own if it has one, else its family's, else "".
func ForChip(chip string) Target {
	if own := Target(chip); own.AMD() && !own.Generic() && slices.Contains(Targets(), own) {
		return own
	}
	for target, members := range generic {
		if slices.Contains(members, chip) {
			return target
		}
	}
	return ""
}
