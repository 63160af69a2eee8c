package main

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// spread sums up a set of measurements.
type spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

func spreadOf(values []float64) spread {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return spread{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[0], sorted[n-1]}
}

// side is what one arm did in one test, at its best setting.
type side struct {
	Name  string `json:"name"`
	Flags string `json:"flags"`
	// Model is set if the arm had a file of its own.
	Model   string    `json:"model,omitempty"`
	Rate    spread    `json:"tokens_per_second"`
	Samples []float64 `json:"samples"`
	// PeakBytes is 0 where the system does not report it.
	PeakBytes int64 `json:"peak_bytes"`
}

// result is one test on one model.
type result struct {
	Model string `json:"model"`
	test
	Threads   int    `json:"threads"`
	Processor string `json:"processor"`
	Ours      side   `json:"ours"`
	Peer      side   `json:"peer"`
	// Ratio is ours over the peer's, each sample over the one taken beside it.
	Ratio spread `json:"ratio"`
	// BoundBytes is what our peak memory should stay under.
	BoundBytes int64 `json:"bound_bytes"`
}

func baseName(path string) string { return lo.Ternary(path == "", "", filepath.Base(path)) }

// measureFunc is arm.measure for a fixed workload and test.
type measureFunc func(ctx context.Context, a arm, setting []string) (sample, error)

// compare runs rounds of ours, the peers, the peers backwards, ours: a steady drift then adds
// as much to one ratio as it takes from the next. The first arm is ours, and each other has a result.
func compare(ctx context.Context, arms []arm, rounds int, measure measureFunc) ([]result, error) {
	type entry struct {
		arm arm
		side
		setting []string
	}
	var entries []*entry
	for _, a := range arms {
		for _, setting := range a.settings {
			entries = append(entries, &entry{a, side{Name: a.name, Flags: strings.Join(setting, " "), Model: baseName(a.model)}, setting})
		}
	}
	order := slices.Clone(entries)
	for range 2 * rounds {
		for _, e := range order {
			s, err := measure(ctx, e.arm, e.setting)
			if err != nil {
				return nil, err
			}
			e.Samples = append(e.Samples, s.tokensPerSecond)
			e.Rate, e.PeakBytes = spreadOf(e.Samples), max(e.PeakBytes, s.peakBytes)
		}
		slices.Reverse(order)
	}

	best := func(a arm) side {
		own := lo.Filter(entries, func(e *entry, _ int) bool { return e.Name == a.name })
		return lo.MaxBy(own, func(a, b *entry) bool { return a.Rate.Median > b.Rate.Median }).side
	}
	return lo.Map(arms[1:], func(peer arm, _ int) result {
		r := result{Ours: best(arms[0]), Peer: best(peer)}
		r.Ratio = spreadOf(lo.Map(r.Ours.Samples, func(rate float64, i int) float64 { return rate / r.Peer.Samples[i] }))
		return r
	}), nil
}
