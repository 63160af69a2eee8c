package load

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// hashedBytes is how much of a tensor is in memory at a time while it is hashed.
const hashedBytes = 4 << 20

// Origin names all that the model's caches depend on. Threads and other exact features change no bit, so it leaves them out.
func (m *Model) Origin() (engine.Origin, error) {
	fingerprint, err := m.fingerprint()
	if err != nil {
		return nil, err
	}
	var approximations []string
	for _, plan := range lo.Compact([]*resolve.Plan{m.Plan, m.Plan.Before}) {
		for _, f := range m.features {
			spec := f.Spec()
			params, on := plan.Active(spec.Name)
			if on && !spec.Exact {
				approximations = append(approximations, fmt.Sprintf("%s/%d %v", spec.Name, spec.Revision, params))
			}
		}
	}
	return engine.Origin{
		"prediction layer (spec_mtp)":    m.layerOrigin(),
		"model's fingerprint":            fingerprint,
		"device":                         m.Plan.Device.API,
		"share of layers (-ngl)":         strconv.Itoa(m.Plan.LastLayers),
		"share of experts (--n-cpu-moe)": strconv.Itoa(m.Plan.CPUExperts),
		"key cache type":                 m.Run.CacheTypeK,
		"value cache type":               m.Run.CacheTypeV,
		"prefill mode":                   m.Run.Prefill,
		"context size":                   strconv.Itoa(m.Run.Context),
		"batch size":                     strconv.Itoa(m.Run.Batch),
		"list of approximate features":   fmt.Sprint(approximations),
	}, nil
}

// layerOrigin is empty unless a prediction layer has caches among the model's. Those of another such
// layer have the same layout and can spoil only guesses, so it need not say which layer that is.
func (m *Model) layerOrigin() string {
	if m.Engine.Predicts() && !m.prediction.Stateless {
		return "on"
	}
	return ""
}

// fingerprint hashes the metadata and every tensor, the adapters' too. That reads the whole model, so it is done once, when first asked for.
func (m *Model) fingerprint() (string, error) {
	m.reading.Lock()
	defer m.reading.Unlock()
	if m.closed {
		return "", engine.ErrClosed
	}
	if m.hash != "" {
		return m.hash, nil
	}
	m.Intact()
	weights := slices.Clone(m.Weights)
	for _, w := range m.Weights {
		weights = append(weights, w.Adapter.Weights()...)
	}
	sums := make([][]byte, len(weights))
	var group errgroup.Group
	group.SetLimit(m.Run.Threads)
	for i, w := range weights {
		group.Go(func() (err error) {
			sums[i], err = hashWeight(w)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	hash := sha256.New()
	_, _ = fmt.Fprint(hash, map[string]any(m.Metadata), sums) // a hash takes anything, and a map is printed in order
	m.hash = fmt.Sprintf("%x", hash.Sum(nil)[:16])
	return m.hash, nil
}

func hashWeight(w *graph.Weight) ([]byte, error) {
	hash := sha256.New()
	_, _ = fmt.Fprint(hash, w.Name, w.Type, w.Shape)
	rows := min(w.Rows(), 1+hashedBytes/max(1, w.RowBytes()))
	buffer := make([]byte, rows*w.RowBytes())
	err := mmap.Guard(func() error {
		for first := 0; first < w.Rows(); first += rows {
			end := min(first+rows, w.Rows())
			bytes, err := w.Source.Rows(first, end, buffer)
			if err != nil {
				return err
			}
			hash.Write(bytes)
			w.Source.Release(first, end)
		}
		return nil
	})
	return hash.Sum(nil), err
}
