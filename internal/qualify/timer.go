package qualify

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/samber/lo"
)

// noticeableDrift is the least change in the machine's speed that is worth a word.
const noticeableDrift = 0.05

// workload is the work that two arms are timed on. It has two lanes with the same
// work in each, and starts again after every lap.
type workload struct {
	// tokens is the work of one turn, and lap the rounds after which it repeats.
	tokens, lap int
	// start puts both lanes at the beginning. It is not timed.
	start func(ctx context.Context) error
	// turn has an arm do a lane's next piece of work.
	turn func(ctx context.Context, lane int, on bool) (time.Duration, error)
}

// timer times a workload in rounds.
type timer struct {
	now      func() time.Time
	coolDown time.Duration
	random   *rand.Rand
	// decisive says when to stop before the time is up.
	decisive func(Interval) bool
	progress func()
}

// run goes on until the interval is decisive or the time is up, but for one round at least.
func (r timer) run(ctx context.Context, c workload, until time.Time) (Pace, error) {
	var ratios, on, off []float64
	var pace Pace
	// Round 0 is the warm-up.
	for round := 0; round < 2 || r.now().Before(until) && !r.decisive(pace.Interval); round++ {
		r.progress()
		if round%c.lap == 0 {
			if err := c.start(ctx); err != nil {
				return Pace{}, err
			}
		}
		took, err := r.round(ctx, c)
		if err != nil {
			return Pace{}, err
		}
		if round == 0 {
			continue
		}
		rate := func(arm bool) float64 { return float64(2*c.tokens) / max(took[arm], time.Nanosecond).Seconds() }
		on, off, ratios = append(on, rate(true)), append(off, rate(false)), append(ratios, rate(true)/rate(false))
		// A tiny model has rounds by the thousand, and sorting after each would outweigh them.
		if len(ratios)%(1+len(ratios)/128) == 0 {
			pace.Interval = medianInterval(ratios)
		}
	}
	return Pace{Interval: medianInterval(ratios), On: median(on), Off: median(off), Rounds: len(ratios), Drift: drift(off, c.lap)}, nil
}

// round is four turns, ABBA, in which a steady drift costs both arms alike. A coin
// says which arm is A and another which lane it takes, so that for equal arms each
// is as likely to win as the other, whatever the machine does meanwhile.
func (r timer) round(ctx context.Context, c workload) (map[bool]time.Duration, error) {
	if r.coolDown > 0 {
		select {
		case <-time.After(r.coolDown):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	a, lane, took := r.random.IntN(2) == 0, r.random.IntN(2), map[bool]time.Duration{}
	for _, arm := range []bool{a, !a, !a, a} {
		d, err := c.turn(ctx, lo.Ternary(arm == a, lane, 1-lane), arm)
		if err != nil {
			return nil, err
		}
		took[arm] += d
	}
	return took, nil
}

// drift compares late rates with early ones of the same place in a lap. It is 0
// unless they differ noticeably and beyond doubt.
func drift(rates []float64, lap int) float64 {
	shift := max(1, 2*len(rates)/3/lap) * lap
	if shift >= len(rates) {
		return 0
	}
	change := medianInterval(lo.Map(rates[shift:], func(late float64, i int) float64 { return late / rates[i] }))
	sure := change.Bounded() && (change.Low > 1 || change.High < 1)
	return lo.Ternary(sure && math.Abs(change.Ratio-1) >= noticeableDrift, change.Ratio, 0)
}
