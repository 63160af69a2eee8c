package qualify

import (
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"
)

const (
	// risk is the chance that a phase's interval ever misses. A verdict rests on two.
	risk = 0.05 / 2
	// Margin is the change that counts as none.
	Margin = 0.01
	// prior shapes the bets of medianInterval. At 2 there is an interval from the
	// eleventh round on, and it is near its narrowest from 20 rounds to some hundreds.
	prior = 2
)

// Interval is the median of some ratios of speed, on over off.
type Interval struct {
	Ratio float64 `json:"ratio"`
	// Low and High are 0 while the rounds are too few to bound it.
	Low  float64 `json:"low,omitempty"`
	High float64 `json:"high,omitempty"`
}

// medianInterval is a confidence sequence: it may be looked at after every round, and
// the timing stopped on what it shows, yet it ever misses with a chance of at most risk.
//
// A ratio falls on either side of the true median as a fair coin does, whatever the
// noise is like. Betting on a biased coin, with a Beta(prior, prior) mixture of
// biases, is then a martingale, and by Ville's inequality it ever multiplies its stake
// by 1/risk with a chance of at most risk. The interval is the medians that it has
// not done so against.
func medianInterval(ratios []float64) Interval {
	sorted, n := slices.Sorted(slices.Values(ratios)), len(ratios)
	interval := Interval{Ratio: median(sorted)}
	for below := 0; 2*below < n; below++ {
		wealth := float64(n)*math.Ln2 + logBeta(prior+below, prior+n-below) - logBeta(prior, prior)
		if wealth < -math.Log(risk) {
			break
		}
		interval.Low, interval.High = sorted[below], sorted[n-1-below]
	}
	return interval
}

func logBeta(a, b int) float64 {
	logGamma := func(n int) float64 { return lo.T2(math.Lgamma(float64(n))).A }
	return logGamma(a) + logGamma(b) - logGamma(a+b)
}

func median(values []float64) float64 {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

// Bounded reports whether there is an interval yet.
func (i Interval) Bounded() bool { return i.High > 0 }

func (i Interval) verdict() Verdict {
	switch {
	case !i.Bounded():
		return Inconclusive
	case i.Low >= 1-Margin && i.High <= 1+Margin:
		return Neutral
	case i.Low > 1:
		return Faster
	case i.High < 1:
		return Slower
	}
	return Inconclusive
}

// decisive reports whether more rounds are of no use. A loss that may lie within
// the margin is timed on, since it may yet prove neutral.
func (i Interval) decisive() bool {
	switch i.verdict() {
	case Neutral:
		return true
	case Faster:
		return i.Low > 1+Margin || i.narrow()
	case Slower:
		return i.High < 1-Margin
	default:
		return false
	}
}

// narrow reports whether the ratio is known to within the margin.
func (i Interval) narrow() bool { return i.Bounded() && i.High/i.Low < 1+2*Margin }

func (i Interval) String() string {
	if !i.Bounded() {
		return Change(i.Ratio) + " (too few rounds)"
	}
	return fmt.Sprintf("%s (%s to %s)", Change(i.Ratio), Change(i.Low), Change(i.High))
}

// verdict joins the phases. One in which no kernel of the group ran can only count against it.
func (s *Speed) verdict() Verdict {
	var acting []Verdict
	var lost, surely bool
	for _, p := range []Pace{s.Decode, s.Prefill} {
		if p.Calls > 0 {
			acting = append(acting, p.verdict())
		}
		if p.verdict() == Slower {
			lost, surely = true, surely || p.decisive()
		}
	}
	switch gained := slices.Contains(acting, Faster); {
	case surely, lost && !gained:
		return Slower
	case lost:
		return Inconclusive
	case gained:
		return Faster
	case len(acting) == 0 || slices.Contains(acting, Inconclusive):
		return Inconclusive
	}
	return Neutral
}
