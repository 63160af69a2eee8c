package quality

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/check/logit"
)

// Search says which needles to hide: one for each length and depth.
type Search struct {
	// Lengths are in tokens, and include the room for the answer.
	Lengths []int
	// Depths are in percent, from 0 at the start of the filler to 100 at its end.
	Depths []int
	// Seed chooses the pass keys and the generated prose.
	Seed uint64
	// Text is the filler, or "" for generated prose.
	Text string
}

// Check returns what is wrong with a search whatever the model.
func (s Search) Check() error {
	switch {
	case len(s.Lengths) == 0 || slices.Min(s.Lengths) < 1:
		return errors.New("give one length or more, each a positive number of tokens")
	case len(s.Depths) == 0 || slices.Min(s.Depths) < 0 || slices.Max(s.Depths) > 100:
		return errors.New("give one depth or more, each a percentage from 0 to 100")
	}
	return nil
}

// Needle is a pass key, and what the model said when asked for it.
type Needle struct {
	Length int    `json:"length"`
	Depth  int    `json:"depth"`
	Key    string `json:"key"`
	Answer string `json:"answer"`
	Found  bool   `json:"found"`
}

// Retrieval is the result of a search. Its activity covers the answers alone.
type Retrieval struct {
	Found int `json:"found"`
	// Needles are in the search's order, by length and then by depth.
	Needles []Needle `json:"needles"`
	Activity
}

// Misses lists the needles that r missed and other found, in the same search.
func (r Retrieval) Misses(other Retrieval) []Needle {
	return lo.Filter(r.Needles, func(n Needle, i int) bool { return !n.Found && other.Needles[i].Found })
}

// Retrieve hides each needle and asks the model for it. Every token of an answer
// is the likeliest of a decode step.
func Retrieve(ctx context.Context, model *jacquard.Model, search Search, progress Progress) (Retrieval, error) {
	if err := search.Check(); err != nil {
		return Retrieval{}, err
	}
	if longest, limit := slices.Max(search.Lengths), model.Settings().Context; longest > limit {
		return Retrieval{}, &jacquard.ContextError{Tokens: longest, Context: limit}
	}
	var result Retrieval
	err := withArm(model, func(a *arm) (err error) {
		result, err = a.retrieve(ctx, search, progress)
		return err
	})
	return result, err
}

func (a *arm) retrieve(ctx context.Context, search Search, progress Progress) (Retrieval, error) {
	hay := newHaystack(a.model.Tokenizer(), search)
	var prompts []prompt
	var needles []Needle
	for _, length := range search.Lengths {
		for _, depth := range search.Depths {
			p, err := hay.hide(length, depth)
			if err != nil {
				return Retrieval{}, err
			}
			prompts, needles = append(prompts, p), append(needles, Needle{Length: length, Depth: depth, Key: p.key})
		}
	}
	// With the latest needle first, each prompt finds all that precedes its own in the cache.
	order := lo.Range(len(prompts))
	slices.SortStableFunc(order, func(i, j int) int { return prompts[j].needleAt - prompts[i].needleAt })
	for done, i := range order {
		progress.report(done, len(order))
		n := &needles[i]
		answer, err := a.ask(ctx, prompts[i])
		if err != nil {
			return Retrieval{}, fmt.Errorf("length %d, depth %d%%: %w", n.Length, n.Depth, err)
		}
		n.Answer, n.Found = answer, strings.Contains(answer, n.Key)
	}
	return Retrieval{lo.CountBy(needles, func(n Needle) bool { return n.Found }), needles, a.activity}, nil
}

// ask decodes until the key appears or the room is used up. The prompt's last
// token is kept out of the prefill, which would otherwise choose the answer's first.
func (a *arm) ask(ctx context.Context, p prompt) (string, error) {
	tokens := slices.Clip(p.tokens)
	if err := a.Prefill(ctx, tokens[:len(tokens)-1], 0, nil); err != nil {
		return "", err
	}
	var answer string
	for len(tokens) < len(p.tokens)+answerTokens && !strings.Contains(answer, p.key) {
		var next int32
		err := a.feed(ctx, evaluator.Decode, tokens, len(tokens)-1, func(_ int, logits []float32) { next = logit.Likeliest(logits) })
		if err != nil {
			return "", err
		}
		tokens = append(tokens, next)
		answer = a.model.Tokenizer().Decode(tokens[len(p.tokens):])
	}
	return strings.TrimSpace(strings.ToValidUTF8(answer, "\uFFFD")), nil
}
