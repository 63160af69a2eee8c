package load

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// sampledRows is how many rows of each tensor stand for it. Training moves all of a
// tensor's rows, and reading them all would take as long as loading the model.
const sampledRows = 16

// Origin names all that the model's caches depend on. Threads and exact features change no bit, so it leaves them out.
func (m *Model) Origin() (engine.Origin, error) {
	fingerprint, err := m.fingerprint()
	if err != nil {
		return nil, err
	}
	var approximations []string
	for _, spec := range m.features {
		if params, on := m.Plan.Active(spec.Name); on && !spec.Exact {
			approximations = append(approximations, fmt.Sprintf("%s/%d %v", spec.Name, spec.Revision, params))
		}
	}
	return engine.Origin{
		"model's fingerprint":          fingerprint,
		"device":                       m.Plan.Device.API,
		"key cache type":               m.Run.CacheTypeK,
		"value cache type":             m.Run.CacheTypeV,
		"prefill mode":                 m.Run.Prefill,
		"context size":                 strconv.Itoa(m.Run.Context),
		"batch size":                   strconv.Itoa(m.Run.Batch),
		"list of approximate features": fmt.Sprint(approximations),
	}, nil
}

// fingerprint hashes the metadata, and each tensor's name, type, shape and some of its rows.
func (m *Model) fingerprint() (string, error) {
	m.Intact()
	hash := sha256.New()
	_, _ = fmt.Fprint(hash, map[string]any(m.Metadata)) // a hash takes anything, and a map is printed in order
	err := mmap.Guard(func() error {
		for _, w := range m.Weights {
			_, _ = fmt.Fprint(hash, w.Name, w.Type, w.Shape)
			buffer, samples := make([]byte, w.RowBytes()), min(sampledRows, w.Rows())
			for i := range samples {
				row := i * w.Rows() / samples
				bytes, err := w.Source.Rows(row, row+1, buffer)
				if err != nil {
					return err
				}
				hash.Write(bytes)
			}
		}
		return nil
	})
	return fmt.Sprintf("%x", hash.Sum(nil)[:16]), err
}

func specsOf(registry *plugin.Registry) (specs []plugin.Spec) {
	for _, f := range registry.Features() {
		specs = append(specs, f.Spec())
	}
	return specs
}
