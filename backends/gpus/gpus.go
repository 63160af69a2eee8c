//go:build !nogpu

package gpus

import (
	"github.com/jacquard/jacquard/backends/amd"
	"github.com/jacquard/jacquard/backends/apple"
	"github.com/jacquard/jacquard/backends/nvidia"
	"github.com/jacquard/jacquard/backends/vulkan"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

// All returns the back ends cuda, hip, metal and vulkan. None loads its library until it is
// probed. JACQUARD_CUDA_LIBRARY and its like give a library's path, in place of the system's.
func All() []plugin.Plugin {
	env := environ.Read().Vars
	library := func(api string) string { return env[resolve.LibraryEnv(api)] }
	return []plugin.Plugin{nvidia.New(library("cuda")), amd.New(library("hip")), apple.New(library("metal")), vulkan.New(library("vulkan"))}
}
