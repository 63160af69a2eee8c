// Package speculate makes a reply in fewer steps, and changes none of its tokens.
//
// A round asks the drafters for guesses, and reads the last token and those in one step. The writer then takes
// the rows of logits in order, as it would from one step each, for as long as it chooses what was guessed.
// How many to guess follows from what steps cost (cost.go) and how often guesses are right (odds.go).
package speculate

import (
	"fmt"
	"log/slog"
	"sync"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/engine"
)

// Limits bound the guesses of a step. The zero value leaves them to what pays.
type Limits struct {
	// Least are checked whatever they cost, if the drafters have so many. Tests need that, since it does not turn on time.
	Least, Most int
}

// Config is what New needs.
type Config struct {
	Registry   *plugin.Registry
	Plan       engine.Plan
	Vocabulary int
	Limits     Limits
	// Draft may be nil.
	Draft  *DraftModel
	Logger *slog.Logger
}

// Speculator has a model's drafters, and what its replies have learnt of them. It is safe for concurrent use.
type Speculator struct {
	Config
	drafters []*drafter

	// mu guards the fields below, and the drafters' records.
	mu    sync.Mutex
	costs costs
}

// drafter is an active feature that guesses.
type drafter struct {
	plugin.Drafter
	name   string
	params plugin.Params
	warn   sync.Once

	odds odds
	// seconds is what a guess takes when the drafter has no text to catch up on, or 0 before the first.
	seconds float64
	// credit is the plain steps that it may still waste. See [Decoder.wants].
	credit float64
	count  Count
}

func (d *drafter) start(reply plugin.Reply) (_ plugin.Guesser, err error) {
	defer survive(&err)
	return d.Guesser(reply, d.params), nil
}

// survive is deferred, to turn a drafter's panic into its error.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it panicked: %v", cause)
	}
}

func (s *Speculator) warnOf(d *drafter, err error) {
	d.warn.Do(func() {
		s.Logger.Warn("a reply goes on without a drafter that failed", "feature", d.name, "reason", err)
	})
}

// Count is the guesses that steps have checked, and those of them that were right.
type Count struct{ Guesses, Accepted int64 }

// New takes the drafters that a plan has on.
func New(config Config) *Speculator {
	s := &Speculator{Config: config, costs: newCosts()}
	for _, f := range config.Registry.Features() {
		guesser, drafts := f.(plugin.Drafter)
		if !drafts {
			continue
		}
		name := f.Spec().Name
		if params, on := config.Plan.Active(name); on {
			s.drafters = append(s.drafters, &drafter{Drafter: guesser, name: name, params: params, credit: firstCredit})
		}
	}
	return s
}

// Counts has each drafter's totals, by its feature's name.
func (s *Speculator) Counts() map[string]Count {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[string]Count{}
	for _, d := range s.drafters {
		counts[d.name] = d.count
	}
	return counts
}
