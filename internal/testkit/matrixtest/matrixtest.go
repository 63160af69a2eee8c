// Package matrixtest has plugins that only declare themselves, and a matrix for
// them that uses the whole language, for tests of what is decided.
package matrixtest

import (
	"context"
	_ "embed" // for the matrix
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/matrix"
)

// Text is a matrix for Plugins, in which lint finds nothing.
//
//go:embed matrix.hcl
var Text string

// Feature rewrites nothing.
type Feature plugin.Spec

// Spec implements plugin.Feature.
func (f Feature) Spec() plugin.Spec { return plugin.Spec(f) }

// Rewrite implements plugin.Feature.
func (Feature) Rewrite(*graph.Graph, plugin.Params) {}

// Backend has a name and no devices.
type Backend string

// Name implements plugin.Backend.
func (b Backend) Name() string { return string(b) }

// Probe implements plugin.Backend.
func (b Backend) Probe() ([]capabilities.Device, error) { return nil, errors.ErrUnsupported }

// Open implements plugin.Backend.
func (Backend) Open(context.Context, plugin.Config) (plugin.Executor, error) {
	return nil, errors.ErrUnsupported
}

type kernel string

func (k kernel) Backend() string { return string(k) }
func (kernel) Op() string        { return "nothing" }

// Kernels declares a kernel for each back end.
func Kernels(backends ...string) (kernels []plugin.Kernel) {
	for _, name := range backends {
		kernels = append(kernels, kernel(name))
	}
	return kernels
}

// Plugins returns the features of Text, and every back end but vulkan.
func Plugins() []plugin.Plugin {
	all := Kernels("cpu", "cuda", "hip", "metal")
	quantizedV := func(_ capabilities.Device, _ *capabilities.Model, run capabilities.Run) error {
		if run.CacheTypeV == "f16" {
			return errors.New("the value cache is not quantised")
		}
		return nil
	}
	return []plugin.Plugin{
		Backend("cpu"), Backend("cuda"), Backend("hip"), Backend("metal"),
		Feature{Name: "skip", Revision: 2, Phases: graph.Decode, Env: "TURBO_SKIP", Kernels: all, Requires: quantizedV,
			Params: plugin.Params{"threshold": 1e-6}},
		Feature{Name: "skip_tau", Revision: 1, Phases: graph.Decode, Kernels: all, Requires: quantizedV,
			Params: plugin.Params{"tau": 0.05, "sink": 0}},
		Feature{Name: "fuse_rope", Exact: true, Revision: 1, Phases: graph.AllPhases, DisableEnv: "DS4_METAL_DISABLE_ROPE",
			Kernels: Kernels("cpu", "metal")},
		Feature{Name: "fuse_affine", Exact: true, Revision: 1, Order: -1, Phases: graph.Decode, DisableEnv: "DS4_METAL_DISABLE_AFFINE",
			Kernels: all, Needs: []string{"fuse_rope"}},
		Feature{Name: "groups", Exact: true, Revision: 1, Phases: graph.ExactPrefill, Kernels: all,
			Params: plugin.Params{"width": 4, "variant": "portable", "padded": false}},
	}
}

// Registry lists plugins.
func Registry(t testing.TB, plugins ...plugin.Plugin) *plugin.Registry {
	t.Helper()
	registry, err := plugin.NewRegistry(plugins...)
	require.NoError(t, err)
	return registry
}

// Sources names a matrix base.hcl, and its overlays overlay1.hcl and so on.
func Sources(base string, overlays ...string) []matrix.Source {
	sources := []matrix.Source{{Name: "base.hcl", Text: []byte(base)}}
	for i, text := range overlays {
		sources = append(sources, matrix.Source{Name: fmt.Sprintf("overlay%d.hcl", i+1), Text: []byte(text), Kind: matrix.Overlay})
	}
	return sources
}

// Load loads a matrix and its overlays, which must be free of mistakes.
func Load(t testing.TB, base string, overlays ...string) *matrix.Matrix {
	t.Helper()
	m, err := matrix.Load(Sources(base, overlays...)...)
	require.NoError(t, err)
	return m
}
