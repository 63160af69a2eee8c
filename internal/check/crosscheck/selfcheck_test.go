package crosscheck_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// approximations turns on the features that "all" leaves alone.
var approximations = []jacquard.Option{jacquard.WithEnable("tq4_mmq,sparse_v,sparse_v_tau"), jacquard.WithCacheTypes("", "q8_0")}

func TestEveryModelsMiniatureServesEveryFeature(t *testing.T) {
	for i, name := range slices.Concat(testmodel.Names(), testmodel.Shapes()) {
		for j, typ := range []dtype.Type{dtype.F16, dtype.Q80, dtype.TQ41S} {
			file, err := testmodel.File(name, typ)
			if err != nil && typ.Quantized() {
				continue // its rows are not whole blocks
			}
			require.NoError(t, err)
			prefill := []string{"fast", "exact"}[(i+j)%2]
			m, plan := prepare(t, file, append(approximations, jacquard.WithPrefill(prefill))...)
			about := fmt.Sprint(name, " ", typ, " ", prefill)
			_, err = m.Miniature()
			require.NoError(t, err, about)
			result, err := crosscheck.SelfCheck(t.Context(), m, plan)
			require.NoError(t, err, about)
			assert.Empty(t, result.Faults, about)
			assert.NotEmpty(t, result.Tried, about)
			assert.False(t, result.FullSize, about)
		}
	}
}

func TestTheSelfCheckReadsNextToNothing(t *testing.T) {
	file := asPublished(model(t, "deepseek4-flash", dtype.Q80))
	var read, size atomic.Int64
	for _, w := range file.Weights {
		w.Source = metered{w.Source, func(bytes int) { read.Add(int64(bytes)) }}
		size.Add(int64(w.Bytes()))
	}
	m, plan := prepare(t, file)
	result, err := crosscheck.SelfCheck(t.Context(), m, plan)
	require.NoError(t, err)
	assert.NotEmpty(t, result.Tried)
	assert.Empty(t, result.Faults)
	assert.Greater(t, size.Load(), int64(70<<30))
	assert.Positive(t, read.Load())
	assert.Less(t, read.Load(), int64(2<<20))
}

// asPublished gives a model's experts the types of the smallest published files. Their blocks of 256 make for the widest miniature.
func asPublished(file *plugin.File) *plugin.File {
	for i, w := range file.Weights {
		if strings.HasSuffix(w.Name, "_exps.weight") {
			file.Weights[i] = testmodel.RandomBlocks(w, lo.Ternary(strings.Contains(w.Name, "down"), dtype.Q2K, dtype.IQ2XXS))
		}
	}
	return file
}

// BenchmarkSelfCheck is what the self-check adds to opening a model: with every exact
// feature on, and then on TQ4_1S weights with the approximate ones too. On a busy
// machine, the fastest run says more than the mean.
func BenchmarkSelfCheck(b *testing.B) {
	for _, name := range testmodel.Shapes() {
		run := func(b *testing.B, file *plugin.File, options ...jacquard.Option) {
			for _, w := range file.Weights {
				w.Source = stored{w.Source, map[int][]byte{}}
			}
			m, plan := prepare(b, file, options...)
			check := func() {
				result, err := crosscheck.SelfCheck(b.Context(), m, plan)
				require.NoError(b, err)
				require.NotEmpty(b, result.Tried)
			}
			check() // the back end tries its routines once, with or without a self-check
			b.ReportAllocs()
			fastest := time.Hour
			for b.Loop() {
				start := time.Now()
				check()
				fastest = min(fastest, time.Since(start))
			}
			b.ReportMetric(fastest.Seconds()*1000, "fastest-ms")
		}
		b.Run(name+"/exact", func(b *testing.B) { run(b, asPublished(model(b, name, dtype.Q80))) })
		b.Run(name+"/approximate", func(b *testing.B) { run(b, model(b, name, dtype.TQ41S), approximations...) })
	}
}
