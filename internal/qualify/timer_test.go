package qualify

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// laptop is a simulated machine that heats up: its rate falls from 35 to 20 tokens a
// second. Its noise has a memory, and now and then another program takes a turn's time.
type laptop struct {
	random *rand.Rand
	// gain is the true ratio of the arms' speeds, and heating how long the fall takes.
	gain    float64
	heating time.Duration
	elapsed time.Duration
	mood    float64
}

func (l *laptop) now() time.Time { return time.Time{}.Add(l.elapsed) }

func (l *laptop) turn(_ context.Context, lane int, on bool) (time.Duration, error) {
	rate := 35 - 15*min(1, float64(l.elapsed)/float64(l.heating))
	l.mood = 0.9*l.mood + 0.01*l.random.NormFloat64()
	// One lane's memory happens to be the quicker.
	rate *= math.Exp(l.mood+0.02*l.random.NormFloat64()) * (1 + 0.005*float64(lane))
	if on {
		rate *= l.gain
	}
	if l.random.IntN(50) == 0 {
		rate /= 2
	}
	took := time.Duration(decodeTurn / rate * float64(time.Second))
	l.elapsed += took
	return took, nil
}

// measure times both phases, for three minutes at most each, as [subject.time] does.
func (l *laptop) measure(t *testing.T) *Speed {
	r := timer{now: l.now, random: l.random, decisive: Interval.decisive, progress: func() {}}
	var speed Speed
	for _, pace := range []*Pace{&speed.Decode, &speed.Prefill} {
		var err error
		*pace, err = r.run(t.Context(), workload{decodeTurn, 8, func(context.Context) error { return nil }, l.turn}, l.now().Add(3*time.Minute))
		require.NoError(t, err)
		pace.Calls = 1
	}
	return &speed
}

func simulate(t *testing.T, gain float64) (verdicts map[Verdict]int, missed int) {
	verdicts = map[Verdict]int{}
	for seed := range uint64(1000) {
		// The fall takes from a few rounds to the whole run.
		l := laptop{random: rand.New(rand.NewPCG(seed, 1)), gain: gain, heating: time.Duration(5+seed%100) * time.Second}
		speed := l.measure(t)
		verdicts[speed.verdict()]++
		if min(speed.Decode.High, speed.Prefill.High) < gain || max(speed.Decode.Low, speed.Prefill.Low) > gain {
			missed++
		}
	}
	t.Logf("gain %v: %v; an interval missed in %d", gain, verdicts, missed)
	return verdicts, missed
}

func TestIdenticalArmsAreSeldomCalledFasterOrSlower(t *testing.T) {
	t.Parallel()
	verdicts, missed := simulate(t, 1)
	assert.LessOrEqual(t, verdicts[Faster]+verdicts[Slower], 50)
	assert.LessOrEqual(t, missed, 50)
	assert.Greater(t, verdicts[Neutral], 500, "the test is not passed by never deciding")
}

func TestAChangeOfFourPercentKeepsItsSign(t *testing.T) {
	t.Parallel()
	for gain, want := range map[float64]Verdict{1.04: Faster, 0.96: Slower} {
		verdicts, missed := simulate(t, gain)
		assert.Equal(t, map[Verdict]int{want: 1000}, verdicts)
		assert.LessOrEqual(t, missed, 50)
	}
}

func TestDriftIsReportedAndTheBudgetKept(t *testing.T) {
	for heating, want := range map[time.Duration]float64{time.Minute: 0.7, math.MaxInt64: 0} {
		l := laptop{random: rand.New(rand.NewPCG(1, 1)), gain: 1, heating: heating}
		r := timer{now: l.now, random: l.random, decisive: func(Interval) bool { return false }, progress: func() {}}
		pace, err := r.run(t.Context(), workload{decodeTurn, 8, func(context.Context) error { return nil }, l.turn}, l.now().Add(time.Minute))
		require.NoError(t, err)
		assert.InDelta(t, want, pace.Drift, 0.1)
		assert.InDelta(t, 60, l.elapsed.Seconds(), 2, "it stops with the round in which the time is up")
	}
}

func TestCoolDownGivesWayToAnInterrupt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := timer{coolDown: time.Hour}.round(ctx, workload{})
	assert.ErrorIs(t, err, context.Canceled)
}

// The chance that a fair coin ever leaves the interval can be summed exactly.
func TestTheIntervalHoldsHoweverOftenItIsLookedAt(t *testing.T) {
	chances, ranks, missed := []float64{1}, []float64(nil), 0.0
	for n := 1; n <= 1000; n++ {
		next := make([]float64, n+1)
		for below, p := range chances {
			next[below], next[below+1] = next[below]+p/2, next[below+1]+p/2
		}
		chances, ranks = next, append(ranks, float64(n))
		for below := range int(medianInterval(ranks).Low) {
			missed += chances[below] + chances[n-below]
			chances[below], chances[n-below] = 0, 0
		}
	}
	assert.Less(t, missed, risk)
	assert.Greater(t, missed, risk/3, "it is not needlessly wide")
}

func TestPhasesJoinIntoAVerdict(t *testing.T) {
	acting := func(low, high float64) Pace {
		return Pace{Interval: Interval{Low: 1 + low/100, High: 1 + high/100}, Calls: 1}
	}
	aside := func(low, high float64) Pace { return Pace{Interval: acting(low, high).Interval} }
	for name, c := range map[string]struct {
		decode, prefill Pace
		want            Verdict
	}{
		"within the margin":         {acting(0.2, 0.9), acting(-0.9, -0.1), Neutral},
		"a gain in one":             {acting(1, 3), acting(-2, 2), Faster},
		"one is open":               {acting(-0.5, 0.5), acting(-2, 2), Inconclusive},
		"open where it cannot act":  {acting(-0.5, 0.5), aside(-2, 2), Neutral},
		"a gain where it cannot be": {acting(-2, 2), aside(2, 4), Inconclusive},
		"a side effect":             {aside(-4, -2), acting(100, 120), Slower},
		"a loss":                    {acting(-2, -0.1), acting(-2, 2), Slower},
		"a gain and a doubtful one": {acting(3, 5), acting(-2, -0.1), Inconclusive},
		"too few rounds":            {Pace{Calls: 1}, Pace{Calls: 1}, Inconclusive},
		"nothing ran":               {aside(-0.5, 0.5), aside(-0.5, 0.5), Inconclusive},
	} {
		assert.Equal(t, c.want, (&Speed{Decode: c.decode, Prefill: c.prefill}).verdict(), name)
	}
}
