// Package speclookup guesses that a reply goes on as its text did before. That costs next to nothing, and
// is right for long stretches when a model edits, quotes or extracts.
package speclookup

import (
	"context"
	"errors"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

const (
	// longest is the match beyond which no other is looked for, and one of evenMatch is taken to be right half of the time.
	longest, evenMatch = 64, 5
	// A match of copied tokens is a copy under way. One that resumes it, within reach tokens, counts as bonus longer.
	copied, reach, bonus = 6, 12, 3
)

type feature struct{}

// New returns the feature spec_lookup.
func New() plugin.Feature { return feature{} }

func (feature) Spec() plugin.Spec {
	return plugin.Spec{
		Name: "spec_lookup", Exact: true, Phases: graph.Decode, Revision: 1, DisableEnv: "JACQUARD_DISABLE_SPEC_LOOKUP",
		Requires: func(_ capabilities.Device, model *capabilities.Model, _ capabilities.Run) error {
			if model != nil && model.Purpose != capabilities.PurposeGenerate {
				return errors.New("the model generates no text")
			}
			return nil
		},
	}
}

func (feature) Rewrite(*graph.Graph, plugin.Params) {}

// Guesser implements plugin.Drafter.
func (feature) Guesser(reply plugin.Reply, _ plugin.Params) plugin.Guesser {
	var l lookup
	return func(ctx context.Context, tokens []int32, known int) (plugin.Guess, error) {
		forced, err := reply.Forced(ctx, tokens, known)
		if found := l.guess(tokens, known); found.Confidence > forced.Confidence && forced.Confidence <= 0.5 {
			return found, err
		}
		return forced, err
	}
}

// lookup remembers where the reply last copied from, since after an edit it most often goes on near there.
type lookup struct {
	// source is the position after the last token that was surely copied, or 0.
	source int
	// next is the position of the last guess, which was made for a text of asked tokens, and length is that of its match.
	next, asked, length int
}

// guess takes what followed the longest earlier match of the tokens' end, and of those the latest.
// A scan needs no index, and takes far less time than attention over the same text.
func (l *lookup) guess(tokens []int32, known int) plugin.Guess {
	l.follow(tokens[:known])
	best, score, length := 0, 0, 0
	last := tokens[len(tokens)-1]
	for at := len(tokens) - 1; at > 0 && length < longest; at-- {
		if tokens[at-1] != last {
			continue
		}
		n := matching(tokens, at)
		s := n
		if l.source > 0 && l.source < at && at <= l.source+reach {
			s += bonus
		}
		// Of two that resume the copy, the nearer has skipped less.
		if s > score || s == score && s > n {
			best, score, length = at, s, n
		}
	}
	if len(tokens) == known {
		l.next, l.asked, l.length = best, known, length
	}
	return plugin.Guess{Token: tokens[best], Confidence: float64(score) / float64(score+evenMatch)}
}

// follow sees how far the text went on as the match of the last round did.
func (l *lookup) follow(text []int32) {
	for l.next > 0 && l.asked < len(text) && text[l.asked] == text[l.next] {
		l.next, l.asked, l.length = l.next+1, l.asked+1, l.length+1
	}
	if l.length >= copied {
		l.source = l.next
	}
}

// matching is how many of the tokens before a position are the same as the last ones.
func matching(tokens []int32, at int) (n int) {
	for n < min(at, longest) && tokens[at-1-n] == tokens[len(tokens)-1-n] {
		n++
	}
	return n
}
