package speculate

import (
	"math"

	"github.com/jacquard/jacquard/internal/engine"
)

const (
	// mostRows is at least what a step can check.
	mostRows = 64
	// firstSlope is what each further row adds to a step until that is measured. It is a CPU's, which is dearer than a GPU's.
	firstSlope = 0.2
	// jitter is the variance of the logarithm of one step's time over the next's.
	jitter = 0.08 * 0.08
	// forgetting is the share of the way back to the first belief that each step goes, so that no mistake is for ever.
	forgetting = 0.001
	// crowdedGain is the least that guesses must promise in a shared step. A reply that ends early saves no step while the others go on.
	crowdedGain = 1.15
)

// curve is the time of a step by its rows, in steps of one row.
type curve [mostRows + 1]float64

// costs learns the curve from live steps. A machine's speed drifts, and depth slows every step, so it
// takes only the ratio of one step to the next. That is a Kalman filter over the curve's rises, each on its own.
type costs struct {
	curve curve
	// rise[n] is the logarithm of what n+1 rows cost over n, and doubt[n] its variance.
	rise, doubt [mostRows]float64
	// seconds is what a step of one row takes, or 0 before the first. Streams is how many replies shared the last.
	seconds float64
	streams int
}

var firstRise = func() (rise [mostRows]float64) {
	for n := 1; n < mostRows; n++ {
		rise[n] = math.Log1p(firstSlope / (1 + firstSlope*float64(n-1)))
	}
	return rise
}()

// firstDoubt allows for a row that costs three times what is believed.
func firstDoubt(rise float64) float64 { return 4 * rise * rise }

func newCosts() costs {
	c := costs{rise: firstRise, streams: 1}
	for n, rise := range firstRise {
		c.doubt[n] = firstDoubt(rise)
	}
	c.sum()
	return c
}

// observe takes a reply's step, and its step before, which may be the zero value.
func (c *costs) observe(before, step engine.Pass) {
	if step.Tokens > mostRows || step.Took <= 0 {
		return
	}
	for n, rise := range firstRise {
		c.rise[n] += forgetting * (rise - c.rise[n])
		c.doubt[n] += forgetting * (firstDoubt(rise) - c.doubt[n])
	}
	if before.Took > 0 && before.Tokens <= mostRows && before.Tokens != step.Tokens {
		few, many := before, step
		if few.Tokens > many.Tokens {
			few, many = many, few
		}
		c.learn(few.Tokens, many.Tokens, math.Log(many.Took.Seconds()/few.Took.Seconds()))
	}
	c.sum()
	c.seconds, c.streams = follow(c.seconds, step.Took.Seconds()/c.curve[step.Tokens]), step.Sequences
}

func (c *costs) learn(few, many int, rise float64) {
	variance := jitter
	for n := few; n < many; n++ {
		rise, variance = rise-c.rise[n], variance+c.doubt[n]
	}
	// A stall, or a GPU's first recording of a step, counts as no more than bad luck.
	bound := 2 * math.Sqrt(variance)
	surprise := min(max(rise, -bound), bound)
	for n := few; n < many; n++ {
		gain := c.doubt[n] / variance
		// A row is never free of charge, and never dearer than the mean of those before it.
		c.rise[n] = min(max(c.rise[n]+gain*surprise, 0), math.Log1p(1/float64(n)))
		c.doubt[n] *= 1 - gain
	}
}

func (c *costs) sum() {
	c.curve[1] = 1
	for n := 1; n < mostRows; n++ {
		c.curve[n+1] = c.curve[n] * math.Exp(c.rise[n])
	}
}

// follow moves a mean of times toward a new one. A stall moves it little.
func follow(mean, seconds float64) float64 {
	if mean == 0 {
		return seconds
	}
	return mean + (min(seconds, 2*mean)-mean)/4
}

// prices is what a round is planned with. Its unit is the step that the streams would take with no guess.
type prices struct {
	curve   curve
	streams int
	// seconds is that unit, or 0 if no step has been timed.
	seconds float64
	// replays says that a miss has the right tokens read again.
	replays bool
}

func (c *costs) prices(replays bool) prices {
	return prices{c.curve, c.streams, c.seconds * c.curve[c.streams], replays}
}

// step is the cost of so many rows of each stream. The others are taken to guess as this one does.
func (p *prices) step(rows int) float64 {
	return p.curve[min(rows*p.streams, mostRows)] / p.curve[p.streams]
}

// best is how many of some guesses to check for the most tokens in the least time, and that rate. Each guess has
// its chance if those before it are right. Drafting has cost spent, and each guess from index made on would cost each more.
func (p *prices) best(chances []float64, spent float64, made int, each float64) (guesses int, rate float64) {
	tokens, survival, replay := 1.0, 1.0, 0.0
	rate = 1 / (1 + spent)
	if p.streams > 1 {
		rate *= crowdedGain
	}
	for i, chance := range chances {
		if i >= made {
			spent += each
		}
		if p.replays {
			replay += survival * (1 - chance) * (p.step(i+2) - 1)
		}
		survival *= chance
		tokens += survival
		if r := tokens / (p.step(i+2) + spent + replay); r > rate {
			guesses, rate = i+1, r
		}
	}
	return guesses, rate
}
