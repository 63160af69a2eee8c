package jacquard

import (
	_ "embed" // for matrix.hcl
	"fmt"
	"path/filepath"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/matrix"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/sys/textfile"
)

//go:embed matrix.hcl
var builtinMatrix string

func (c *config) resolver() (*resolve.Resolver, error) {
	registry, err := c.registry()
	if err != nil {
		return nil, err
	}
	return c.loadMatrix(registry)
}

func (c *config) loadMatrix(registry *plugin.Registry) (*resolve.Resolver, error) {
	base := matrix.Source{Name: "matrix.hcl", Text: []byte(builtinMatrix), Builtin: true}
	if c.matrixFile != "" {
		text, err := textfile.Read(c.matrixFile, matrix.MaxBytes)
		if err != nil {
			return nil, fmt.Errorf("cannot read the matrix: %w", err)
		}
		base = matrix.Source{Name: c.matrixFile, Text: text}
	}
	sources := []matrix.Source{base}
	for _, f := range registry.Features() {
		if spec := f.Spec(); spec.Matrix != "" {
			sources = append(sources, matrix.Source{Name: spec.Name + ".hcl", Text: []byte(spec.Matrix), Kind: matrix.Plugin, Builtin: true})
		}
	}
	for _, path := range c.overlayFiles() {
		text, err := textfile.Read(path, matrix.MaxBytes)
		if err != nil {
			return nil, fmt.Errorf("cannot read an overlay, which may hold a rollback: %w; restore it, or skip all overlays with --no-overlay", err)
		}
		sources = append(sources, matrix.Source{Name: path, Text: text, Kind: matrix.Overlay})
	}
	m, err := matrix.Load(sources...)
	if err != nil {
		return nil, err
	}
	return resolve.New(m, registry), nil
}

// overlayFiles lists the overlays from the weakest to the strongest. A file that
// is named twice takes the stronger place.
func (c *config) overlayFiles() []string {
	if c.noOverlay {
		return nil
	}
	paths := lo.Compact(slices.Concat(filepath.SplitList(c.env.Vars["JACQUARD_OVERLAY"]), c.overlays))
	slices.Reverse(paths)
	paths = lo.UniqBy(paths, filepath.Clean)
	slices.Reverse(paths)
	return paths
}
