package engine

import (
	"fmt"
	"math"
	"time"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// Pass is a forward pass that a sequence took part in.
type Pass struct {
	// Tokens and Sequences count those of all that shared it.
	Tokens, Sequences int
	Took              time.Duration
}

// LastPass is the sequence's latest.
func (s *Sequence) LastPass() Pass { return s.pass }

// VerifyWidth is the most tokens that [Verify] reads in one step.
func (s *Sequence) VerifyWidth() int { return s.wired.verify.Width }

// Replays reports whether [Sequence.Reject] goes back to the start of the step, so that the tokens that were right must be read again.
func (s *Sequence) Replays() bool { return s.wired.verify.replays }

// Reject drops the tokens from a position on, which must lie within the last step. Len then says what is left.
//
// Unlike a rewind it does not wait for the turn, or it would miss the step that others share. The next pass tells the back end.
func (s *Sequence) Reject(position int) {
	if position >= s.Len() {
		return
	}
	if s.Replays() {
		position = s.stepStart
	}
	// Whoever looks for a prefix in a lent sequence holds the mutex.
	s.engine.lender.mu.Lock()
	defer s.engine.lender.mu.Unlock()
	s.held, s.rejected = s.held.Before(position), true
}

// dropRejected has the back end follow a Reject. The caller has the turn.
func (s *Sequence) dropRejected() error {
	if !s.rejected {
		return nil
	}
	if kept := s.state.Rewind(s.Len()); kept != s.Len() {
		return fmt.Errorf("after a wrong guess the back end went back to position %d, and not to %d; disable the spec_ features", kept, s.Len())
	}
	s.rejected = false
	return nil
}

// Verifies gives what [Sequence.VerifyWidth] and [Sequence.Replays] would.
func (w *Wiring) Verifies() (width int, replays bool) { return w.verify.Width, w.verify.replays }

// verify is the limit on a step that checks guesses.
type verify struct {
	cut
	replays bool
}

func newVerify(config Config) verify {
	v := verify{cut: cut{Cut: plugin.Cut{Width: math.MaxInt}}}
	v.narrow(maxOutputs, "")
	v.narrow(config.outputs(), "the batch is no larger")
	return v
}

// allow narrows the step to what gives a plain graph of decode the bits of one token at a time.
func (v *verify) allow(g *graph.Graph, config Config) {
	backend, _ := config.Registry.Backend(config.Device.API)
	rewinder, ok := backend.(plugin.Rewinder)
	if !ok {
		v.narrow(1, fmt.Sprintf("the %s back end cannot take back a step", config.Device.API))
		return
	}
	for _, n := range g.Nodes {
		if columns := rewinder.ExactColumns(config.Device, n.Op); columns < v.Width {
			v.narrow(columns, fmt.Sprintf("the %s kernel for %s is exact for no more", config.Device.API, n.Op.Kind()))
		}
	}
	for _, state := range g.States {
		_, carried := state.(*graph.Carry)
		v.replays = v.replays || carried
	}
}

func (v *verify) join(other *verify) {
	v.narrow(other.Width, other.Narrowed)
	v.replays = v.replays || other.replays
}

func (v *verify) String() string {
	text := fmt.Sprintf("a step checks up to %d guesses", v.Width-1)
	if v.Width == 1 {
		text = "no guess can be checked"
	}
	if v.Narrowed != "" {
		text += ", since " + v.Narrowed
	}
	return text
}
