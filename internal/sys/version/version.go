// Package version says which build of Jacquard a program holds.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/samber/lo"
)

const module = "github.com/jacquard/jacquard"

// Unknown is the version of a build that Go has not stamped with a tag or a commit.
const Unknown = "(devel)"

// Build says which program runs.
type Build struct {
	Version string `json:"version"`
	Go      string `json:"go"`
	System  string `json:"system"`
}

func (b Build) String() string { return fmt.Sprintf("%s, %s, %s", b.Version, b.Go, b.System) }

// Running describes this program.
func Running() Build {
	info, _ := debug.ReadBuildInfo()
	return Build{Of(lo.FromPtr(info)), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

// Of returns this module's version, also within another's program.
func Of(info debug.BuildInfo) string {
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if built := lo.CoalesceOrEmpty(m.Replace, m); m.Path == module && built.Version != "" {
			return built.Version
		}
	}
	return Unknown
}
