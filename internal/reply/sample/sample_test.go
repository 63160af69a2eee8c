package sample

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// frequencies samples tokens whose probabilities are 0.1, 0.4, 0.2 and 0.3.
func frequencies(t *testing.T, settings Settings, constraint Constraint) []float64 {
	const draws = 20000
	sampler, err := New(settings, 4)
	require.NoError(t, err)
	shares := make([]float64, 4)
	for range draws {
		logits := []float32{0, float32(math.Log(4)), float32(math.Log(2)), float32(math.Log(3))}
		token, err := sampler.Next(logits, nil, constraint)
		require.NoError(t, err)
		shares[token] += 1.0 / draws
	}
	return shares
}

func TestDistributions(t *testing.T) {
	for name, c := range map[string]struct {
		settings Settings
		want     []float64
	}{
		"greedy":              {Settings{TopK: 3}, []float64{0, 1, 0, 0}},
		"plain":               {Settings{Temperature: 1}, []float64{0.1, 0.4, 0.2, 0.3}},
		"cool":                {Settings{Temperature: 0.5}, []float64{1. / 30, 16. / 30, 4. / 30, 9. / 30}},
		"top-k":               {Settings{Temperature: 1, TopK: 2}, []float64{0, 4. / 7, 0, 3. / 7}},
		"top-p":               {Settings{Temperature: 1, TopP: 0.71}, []float64{0, 4. / 9, 2. / 9, 3. / 9}},
		"min-p":               {Settings{Temperature: 1, MinP: 0.6}, []float64{0, 4. / 7, 0, 3. / 7}},
		"top-p after top-k":   {Settings{Temperature: 1, TopK: 2, TopP: 0.55}, []float64{0, 1, 0, 0}},
		"temperature is last": {Settings{Temperature: 1e9, MinP: 0.6}, []float64{0, 0.5, 0, 0.5}},
	} {
		// Four standard errors of 20,000 draws.
		assert.InDeltaSlice(t, c.want, frequencies(t, c.settings, nil), 0.015, name)
	}
}

func TestRepeatPenalty(t *testing.T) {
	sampler, err := New(Settings{RepeatPenalty: 2, RepeatLastN: 3}, 4)
	require.NoError(t, err)
	logits := []float32{4, -1, 3, 2.5}
	token, err := sampler.Next(logits, []int32{2, 0, 1, 0}, nil)
	require.NoError(t, err)
	assert.Equal(t, []float32{2, -2, 3, 2.5}, logits)
	assert.EqualValues(t, 2, token)
}

func TestLikeliestIsASort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		logits, all := make([]float32, 1+random.IntN(300)), []candidate{}
		for id := range logits {
			logits[id] = float32(random.IntN(50)) // with ties
			all = append(all, candidate{int32(id), logits[id]})
		}
		slices.SortFunc(all, likelierFirst)
		k := 1 + random.IntN(len(logits))
		require.Equal(t, all[:k], new(Sampler).likeliest(logits, k))
	}
}

func TestRefusals(t *testing.T) {
	for _, bad := range []Settings{{Temperature: -1}, {Temperature: math.NaN()}, {TopP: 1.5}, {MinP: 2}, {TopK: -1}, {RepeatPenalty: math.Inf(1)},
		{PresencePenalty: -2.1}, {FrequencyPenalty: math.NaN()}, {LogitBias: map[int32]float32{0: 101}}} {
		_, err := New(bad, 4)
		assert.ErrorContains(t, err, "but must be", bad)
	}
	sampler, err := New(Settings{}, 4)
	require.NoError(t, err)
	for _, x := range []float64{math.NaN(), math.Inf(1)} {
		_, err = sampler.Next([]float32{1, 2, float32(x), 0}, nil, nil)
		assert.ErrorIs(t, err, errNotFinite)
	}
}

func TestPenaltiesCountTheReplyAlone(t *testing.T) {
	sampler, err := New(Settings{PresencePenalty: 0.5, FrequencyPenalty: 1, LogitBias: map[int32]float32{3: -4}}, 4)
	require.NoError(t, err)
	for _, want := range [][]float32{{4, 2, 0, 1}, {2.5, 2, 0, 1}, {1.5, 2, 0, 1}, {1.5, 0.5, 0, 1}} {
		logits := []float32{4, 2, 0, 5}
		_, err := sampler.Next(logits, []int32{2, 2}, nil)
		require.NoError(t, err)
		assert.Equal(t, want, logits)
	}
}

// without rules one token out.
type without int32

func (w without) Allows(token int32) bool { return token != int32(w) }
func (w without) Mask(logits []float32)   { logits[w] = float32(math.Inf(-1)) }

func TestAConstraintComesBeforeTheOtherSteps(t *testing.T) {
	for _, c := range []struct {
		settings Settings
		without  without
		want     []float64
	}{
		{Settings{}, 1, []float64{0, 0, 0, 1}},
		{Settings{Temperature: 1}, 1, []float64{1. / 6, 0, 2. / 6, 3. / 6}},
		{Settings{Temperature: 1, TopK: 2}, 1, []float64{0, 0, 2. / 5, 3. / 5}},
		{Settings{Temperature: 1, TopK: 2}, 0, []float64{0, 4. / 7, 0, 3. / 7}},
		{Settings{Temperature: 1, MinP: 0.6}, 1, []float64{0, 0, 2. / 5, 3. / 5}},
		{Settings{Temperature: 1, TopP: 0.55}, 3, []float64{0, 1, 0, 0}},
	} {
		assert.InDeltaSlice(t, c.want, frequencies(t, c.settings, c.without), 0.015, c)
	}
}

func TestATokenAllocatesNothing(t *testing.T) {
	sampler, err := New(Settings{Temperature: 1, TopK: 2, TopP: 0.9, RepeatPenalty: 1.1}, 4)
	require.NoError(t, err)
	logits, history := []float32{1, 2, 3, 4}, []int32{0}
	assert.Zero(t, testing.AllocsPerRun(10, func() { _, err = sampler.Next(logits, history, nil) }))
	assert.NoError(t, err)
}

func TestSortingLessDrawsTheSameTokens(t *testing.T) {
	random, logits := rand.New(rand.NewPCG(1, 2)), make([]float32, 5000)
	for _, settings := range []Settings{{Temperature: 1}, {Temperature: 9}, {Temperature: 1, TopP: 0.99}, {Temperature: 1, MinP: 0.001}} {
		lazy, err := New(settings, len(logits))
		require.NoError(t, err)
		settings.TopK = len(logits)
		eager, err := New(settings, len(logits))
		require.NoError(t, err)
		for range 30 {
			for i := range logits {
				logits[i] = 2 * float32(random.NormFloat64())
			}
			want, err := eager.Next(logits, nil, nil)
			require.NoError(t, err)
			got, err := lazy.Next(logits, nil, nil)
			require.NoError(t, err)
			require.Equal(t, want, got, settings)
		}
	}
}

// With shared Gumbel noise, two draws agree at least (1-D)/(1+D) of the time, for a total variation of D (arXiv 2408.07978).
func TestAnotherModelForeseesTheDraws(t *testing.T) {
	const draws, variation = 20000, 0.1
	logitsOf := func(odds ...float64) (logits []float32) {
		for _, p := range odds {
			logits = append(logits, float32(math.Log(p)))
		}
		return logits
	}
	sampler, err := New(Settings{Temperature: 1, Seed: 5}, 4)
	require.NoError(t, err)
	untouched, err := New(Settings{Temperature: 1, Seed: 5}, 4)
	require.NoError(t, err)
	foreseen, agreed := []int32{-1, -1}, 0.0
	for i := range draws {
		guess, _, err := sampler.Foresee(logitsOf(0.15, 0.3, 0.25, 0.3), nil, 2)
		require.NoError(t, err)
		foreseen = append(foreseen, guess)
		token, err := sampler.Next(logitsOf(0.1, 0.4, 0.2, 0.3), nil, nil)
		require.NoError(t, err)
		plain, err := untouched.Next(logitsOf(0.1, 0.4, 0.2, 0.3), nil, nil)
		require.NoError(t, err)
		require.Equal(t, plain, token)
		if token == foreseen[i] {
			agreed++
		}
	}
	assert.Greater(t, agreed/draws, (1-variation)/(1+variation))
}

// The bound that spares tokens their logarithms must not favour the early ones, or cut the tail.
func TestALongTailIsDrawnAtItsOdds(t *testing.T) {
	const draws, tail = 5000, 1000
	sampler, err := New(Settings{Temperature: 0.5, Seed: 1}, 1+tail)
	require.NoError(t, err)
	logits := slices.Repeat([]float32{float32(0.5 * math.Log(1.0/tail))}, 1+tail)
	logits[0] = 0
	shares := make([]float64, 3)
	for range draws {
		token, err := sampler.Next(logits, nil, nil)
		require.NoError(t, err)
		shares[(token+tail/2-1)/(tail/2)] += 1.0 / draws
	}
	// Four standard errors.
	assert.InDeltaSlice(t, []float64{0.5, 0.25, 0.25}, shares, 0.028)
}
