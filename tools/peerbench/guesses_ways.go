package main

import (
	"context"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// guessTurn is how many tokens each way makes before the next has the machine.
const guessTurn = 4

// way is a model that guesses in one way. The first guesses nothing.
type way struct {
	name  string
	model *jacquard.Model
}

// alwaysWrong is a drafter that is sure of a token which no reply has.
type alwaysWrong struct{}

func (alwaysWrong) Spec() plugin.Spec {
	return plugin.Spec{Name: "always_wrong", Exact: true, Phases: graph.Decode, Matrix: `feature "always_wrong" { summary = "Guess wrongly" }`}
}

func (alwaysWrong) Rewrite(*graph.Graph, plugin.Params) {}

func (alwaysWrong) Guesser(plugin.Reply, plugin.Params) plugin.Guesser {
	return func(context.Context, []int32, int) (plugin.Guess, error) {
		return plugin.Guess{Token: 7, Confidence: 1}, nil
	}
}

func (b guessBench) openWays(ctx context.Context) (ways []way, err error) {
	open := func(name string, options ...jacquard.Option) {
		if err != nil {
			return
		}
		w := way{name: name}
		w.model, err = jacquard.Open(ctx, b.model, append(options, jacquard.WithThreads(b.threads), jacquard.WithParallel(b.streams), jacquard.WithoutOverlays())...)
		if err == nil {
			ways = append(ways, w)
		}
	}
	none := jacquard.WithDisable("speculation")
	open("none", none)
	open("default")
	open("always wrong", none, jacquard.WithPlugins(alwaysWrong{}), jacquard.WithEnable("always_wrong"))
	if b.draft != "" {
		open("with a draft model", jacquard.WithDraftModel(b.draft))
	}
	return ways, err
}

// tryWays has each way answer a trial's prompts. It gives nothing if a reply loops.
func (b guessBench) tryWays(ctx context.Context, ways []way, trial []prompt, seed uint64) ([]outcome, error) {
	replies := make([][]*pulled, len(ways))
	for i, w := range ways {
		for j, p := range trial {
			next, stop := iter.Pull2(w.model.Chat(ctx, []jacquard.Message{{Role: "user", Content: p.text}}, b.generation(seed<<8+uint64(j))))
			defer stop()
			replies[i] = append(replies[i], &pulled{next: next})
		}
	}
	took, err := b.inTurns(replies)
	if err != nil || slices.ContainsFunc(replies[0], func(p *pulled) bool { return loops(p.whole.Text) }) {
		return nil, err
	}
	outcomes := make([]outcome, len(ways))
	for i, w := range ways {
		o := outcome{way: w.name}
		for j, p := range replies[i] {
			reply := p.whole
			if !reflect.DeepEqual(reply.LogProbs, replies[0][j].whole.LogProbs) {
				return nil, fmt.Errorf("guessing (%s) changed the reply to %.40q", w.name, trial[j].text)
			}
			o.rate += float64(reply.Usage.ReplyTokens-1) / took[i].Seconds()
			o.guesses, o.accepted, o.prefill = o.guesses+reply.Usage.Guesses, o.accepted+reply.Usage.GuessesAccepted, max(o.prefill, reply.Usage.Prefill)
		}
		outcomes[i] = o
	}
	return outcomes, nil
}

// pulled is a reply that is made only as it is asked for.
type pulled struct {
	next  func() (jacquard.Chunk, error, bool)
	whole jacquard.Chunk
}

// reach goes on until the reply has so many tokens, or ends.
func (p *pulled) reach(tokens int) error {
	for p.whole.Finish == "" && len(p.whole.LogProbs) < tokens {
		chunk, err, _ := p.next()
		if err != nil {
			return err
		}
		chunk.Text, chunk.LogProbs = p.whole.Text+chunk.Text, append(p.whole.LogProbs, chunk.LogProbs...)
		p.whole = chunk
	}
	return nil
}

// inTurns makes each way's replies, a few tokens at a time so that all meet the same drift, and times
// all but their first tokens. Several streams take one turn, since a pause would change which share a step.
func (b guessBench) inTurns(replies [][]*pulled) ([]time.Duration, error) {
	for _, p := range slices.Concat(replies...) {
		if err := p.reach(1); err != nil {
			return nil, err
		}
	}
	turn := guessTurn
	if b.streams > 1 {
		turn = b.tokens
	}
	took, order := make([]time.Duration, len(replies)), lo.Range(len(replies))
	// The last chunk may come after the last token.
	for goal := 1 + turn; goal <= b.tokens+1+turn; goal += turn {
		for _, i := range order {
			var group errgroup.Group
			began := time.Now()
			for _, p := range replies[i] {
				group.Go(func() error { return p.reach(goal) })
			}
			if err := group.Wait(); err != nil {
				return nil, err
			}
			took[i] += time.Since(began)
		}
		slices.Reverse(order)
	}
	return took, nil
}
