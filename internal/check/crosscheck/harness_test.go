package crosscheck_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// prepare plans a run of a model with every exact feature on, and the options' too.
func prepare(t testing.TB, file *plugin.File, options ...jacquard.Option) (crosscheck.Model, *resolve.Plan) {
	t.Helper()
	options = append([]jacquard.Option{jacquard.WithEnvironment(nil), jacquard.WithEnable("all")}, options...)
	resolver, err := jacquard.NewResolver(options...)
	require.NoError(t, err)
	plan, err := jacquard.Resolve("llama", options...)
	require.NoError(t, err)
	name, _ := file.Metadata.String("general.architecture")
	architecture, err := resolver.Registry().Architecture(name)
	require.NoError(t, err)
	network, err := architecture.Load(file)
	require.NoError(t, err)
	return crosscheck.Model{Registry: resolver.Registry(), Device: plan.Device.Device, File: file, Network: network}, plan
}

func model(t testing.TB, name string, typ dtype.Type) *plugin.File {
	t.Helper()
	file, err := testmodel.File(name, typ)
	require.NoError(t, err)
	return file
}

// stored keeps a weight's first rows, as a file does. Otherwise a benchmark would time their encoding.
type stored struct {
	graph.Source
	first map[int][]byte
}

func (s stored) Rows(lo, hi int, buf []byte) (_ []byte, err error) {
	if lo > 0 {
		return s.Source.Rows(lo, hi, buf)
	}
	if s.first[hi] == nil {
		s.first[hi], err = s.Source.Rows(lo, hi, make([]byte, len(buf)))
	}
	return s.first[hi], err
}

// metered counts the bytes that are read of a weight.
type metered struct {
	graph.Source
	count func(bytes int)
}

func (m metered) Rows(lo, hi int, buf []byte) ([]byte, error) {
	rows, err := m.Source.Rows(lo, hi, buf)
	m.count(len(rows))
	return rows, err
}
