package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
)

//go:embed guesses_prompts.txt
var guessPrompts string

// guessBench times replies with each way of guessing, against the same replies with none.
type guessBench struct {
	model, draft, peer       string
	peerFlags, kinds         []string
	tokens, streams, threads int
	temperature              float64
}

func guessesCommand() *cobra.Command {
	var b guessBench
	cmd := &cobra.Command{
		Use:   "guesses -m MODEL",
		Short: "Time speculation against none, and against llama.cpp's, as a Markdown table",
		Long: `Time speculation on fixed prompts, with a real chat model. Jacquard's ways of guessing make each reply in
turns of a few tokens, and must give the same tokens and log-probabilities. Each llama-server then answers the same prompt.
No prompt is asked twice, and a reply that loops is left out, since that would flatter a lookup.`,
		Example: `  peerbench guesses -m 1.7b.gguf --model-draft 135m.gguf --peer path/to/llama-server --peer-flags "--spec-type ngram-simple"`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case b.model == "" || b.tokens < 2 || b.streams < 1 || b.temperature < 0 || len(b.prompts()) == 0:
				return errors.New("name a model with -m; -n must be above 1, --parallel above 0, --temp 0 or more, and --kinds among edit, extraction and prose")
			case (b.peer == "") != (len(b.peerFlags) == 0), b.peer != "" && b.streams > 1:
				return errors.New("--peer and --peer-flags go together, and with one stream")
			}
			return failed(b.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	f := cmd.Flags()
	f.StringVarP(&b.model, "model", "m", "", "the model")
	f.StringVar(&b.draft, "model-draft", "", "a draft model, for one more row")
	f.StringVar(&b.peer, "peer", "", "llama.cpp's llama-server, with its llama-perplexity beside it")
	f.StringArrayVar(&b.peerFlags, "peer-flags", nil, "the flags of one llama-server; repeat it for more")
	f.StringSliceVar(&b.kinds, "kinds", []string{"edit", "extraction", "prose"}, "the kinds of prompt")
	f.IntVarP(&b.tokens, "n-gen", "n", 192, "most tokens of a reply")
	f.IntVar(&b.streams, "parallel", 1, "replies at once, to the prompts of a kind in turn")
	f.IntVarP(&b.threads, "threads", "t", 2, "threads")
	f.Float64Var(&b.temperature, "temp", 0, "the temperature; above 0, top-k is 40")
	return cmd
}

type prompt struct{ kind, text string }

func (b guessBench) prompts() []prompt {
	return lo.FilterMap(strings.Split(guessPrompts, "== "), func(entry string, _ int) (prompt, bool) {
		kind, text, _ := strings.Cut(entry, "\n")
		return prompt{kind, strings.TrimSpace(text)}, slices.Contains(b.kinds, kind)
	})
}

// trials has the prompts that are asked at once.
func (b guessBench) trials() [][]prompt {
	if b.streams == 1 {
		return lo.Chunk(b.prompts(), 1)
	}
	return lo.Map(lo.PartitionBy(b.prompts(), func(p prompt) string { return p.kind }), func(kind []prompt, _ int) []prompt {
		return lo.Times(b.streams, func(i int) prompt { return kind[i%len(kind)] })
	})
}

// outcome is what one way of guessing made of one trial.
type outcome struct {
	kind, way         string
	rate, plainRate   float64
	prefill           time.Duration
	guesses, accepted int
}

func (b guessBench) run(ctx context.Context, out, log io.Writer) (err error) {
	ways, err := b.openWays(ctx)
	defer func() {
		for _, w := range ways {
			err = errors.Join(err, w.model.Close())
		}
	}()
	if err != nil {
		return err
	}
	servers, stop, err := b.startServers(ctx)
	if err != nil {
		return err
	}
	defer stop()
	var outcomes []outcome
	for i, trial := range b.trials() {
		made, err := b.tryWays(ctx, ways, trial, uint64(1+i))
		if err != nil {
			return err
		}
		if made == nil {
			fmt.Fprintf(log, "%s %d loops, and is left out\n", trial[0].kind, i+1)
			continue
		}
		for _, s := range servers {
			o, err := s.try(ctx, b, trial[0], 1+i)
			if err != nil {
				return err
			}
			made = append(made, o)
		}
		slices.Reverse(servers)
		for _, o := range made {
			o.kind, o.plainRate = trial[0].kind, made[0].rate
			fmt.Fprintf(log, "%s %d, %s: %.1f a second, %d of %d\n", o.kind, i+1, o.way, o.rate, o.accepted, o.guesses)
			outcomes = append(outcomes, o)
		}
	}
	return printOutcomes(out, outcomes)
}

func (b guessBench) generation(seed uint64) jacquard.Generation {
	sampling := jacquard.Sampling{Temperature: b.temperature, TopK: 40, TopP: jacquard.Off, MinP: jacquard.Off, RepeatPenalty: jacquard.Off, Seed: seed}
	if b.temperature == 0 {
		sampling.Temperature = jacquard.Off
	}
	return jacquard.Generation{MaxTokens: b.tokens, Sampling: sampling, LogProbs: true, NoCache: true}
}

// loops reports whether a reply ends with a long stretch that it has had before.
func loops(text string) bool {
	const stretch = 80
	return len(text) > 2*stretch && strings.Contains(text[:len(text)-1], text[len(text)-stretch:])
}

func printOutcomes(out io.Writer, outcomes []outcome) error {
	var table strings.Builder
	table.WriteString("| Prompts | Guessing | Tokens a second | Against none | Guesses right | First token, s |\n|---|---|---|---|---|---|\n")
	for _, row := range lo.PartitionBy(outcomes, func(o outcome) [2]string { return [2]string{o.kind, o.way} }) {
		of := func(value func(o outcome) float64) spread {
			return spreadOf(lo.Map(row, func(o outcome, _ int) float64 { return value(o) }))
		}
		ratio := of(func(o outcome) float64 { return o.rate / o.plainRate })
		fmt.Fprintf(&table, "| %s | %s | %.1f | %.2f (%.2f–%.2f) | %d of %d | %.2f |\n", row[0].kind, row[0].way,
			of(func(o outcome) float64 { return o.rate }).Median, ratio.Median, ratio.Min, ratio.Max,
			lo.SumBy(row, func(o outcome) int { return o.accepted }), lo.SumBy(row, func(o outcome) int { return o.guesses }),
			of(func(o outcome) float64 { return o.prefill.Seconds() }).Median)
	}
	_, err := io.WriteString(out, table.String())
	return err
}
