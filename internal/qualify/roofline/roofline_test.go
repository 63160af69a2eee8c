package roofline

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/plugin"
)

func TestEachPeakCountsItsMultiplyAdds(t *testing.T) {
	// An instruction's multiply-adds, times the instructions in a round.
	perRound := map[Tier][2]uint64{
		"generic": {4, 4}, AVX2: {32 * 12, 8 * 12}, AVXVNNI: {32 * 12, 8 * 12}, AVX512: {64 * 12, 16 * 12}, NEON: {16 * 24, 4 * 24}, I8MM: {32 * 24, 4 * 24},
	}
	for limit := range perRound {
		backend, err := cpu.New(string(limit))
		require.NoError(t, err)
		devices, err := backend.Probe()
		require.NoError(t, err)
		tier := Tier(devices[0].Arch)
		for i, name := range []string{"integer", "float"} {
			for _, rounds := range []int{0, 1, 37, peakRounds} {
				assert.Equal(t, perRound[tier][i]*uint64(rounds), peakOf(name, tier).run(rounds), "%s on %s/%s", name, runtime.GOARCH, tier)
			}
		}
	}
}

func TestReadersCountOnlyWhatTheyFetch(t *testing.T) {
	lines := make([]line, 11)
	require.EqualValues(t, 11*64, mark(lines))
	for i, fetched := range []int{11, 10, 8} {
		assert.EqualValues(t, fetched*64, readers[i](lines))
	}
}

func TestMeasureEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Measure(ctx, "generic", 3)
	require.ErrorIs(t, err, context.Canceled)
}

func TestWorkIsSetAgainstTheLimitThatBindsIt(t *testing.T) {
	report := Limits{Bytes: 10, Integers: 100, Floats: 20}.Report(map[string]plugin.Work{
		"vector":    {Time: 4 * time.Second, Bytes: 30, Integers: 60},
		"attention": {Time: 5 * time.Second, Bytes: 10, Integers: 100, Floats: 20},
		"norm":      {Time: time.Second},
		"unused":    {},
	}, 16*time.Second)
	type verdict struct {
		name, bound string
		share       float64
	}
	var got []verdict
	for _, line := range append(report.Operations, report.Line) {
		got = append(got, verdict{line.Name, line.Bound, line.Share})
	}
	assert.Equal(t, []verdict{{"attention", "arithmetic", 0.4}, {"vector", "memory", 0.75}, {"norm", "", 0}, {"all", "memory", 0.25}}, got)
}
