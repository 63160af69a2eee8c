package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
)

const (
	passageTokens = 256
	// leastAgreement is the cosine below which a peer has not done the same work. Eight-bit weights stay above it.
	leastAgreement = 0.95
)

// embedBench times embedding, from texts to vectors, beside llama-server and ONNX Runtime.
type embedBench struct {
	model, text, jacquard, peer, onnx, python string
	threads, rounds, queries, passages, lines int
}

func embedCommand() *cobra.Command {
	var b embedBench
	cmd := &cobra.Command{
		Use:   "embed -m MODEL -f TEXT",
		Short: "Time embedding against llama.cpp and ONNX Runtime, as a Markdown table",
		Long: `Time the embedding of short queries and of 256-token passages, cut from a text, in rounds of ours, the peers,
the peers backwards, ours. Tokenising counts. Each peer has several settings, of which its best counts, and must give our vectors.
With --jacquard, it first shows the peak memory of "jacquard embed" over a tenth of --lines and over all.`,
		Example: `  peerbench embed -m minilm.gguf -f book.txt --peer path/to/llama-server --onnx folder/onnx/model.onnx --jacquard bin/jacquard`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if b.model == "" || b.text == "" || min(b.threads, b.rounds, b.queries, b.passages, b.lines/10) < 1 || b.peer+b.onnx+b.jacquard == "" {
				return errors.New("name a model with -m, a text with -f, and a --peer, --onnx or --jacquard; the counts must be above 0")
			}
			return failed(b.run(cmd.Context(), cmd.OutOrStdout()))
		},
	}
	f := cmd.Flags()
	f.StringVarP(&b.model, "model", "m", "", "the model, which --peer needs as a GGUF file")
	f.StringVarP(&b.text, "file", "f", "", "a long text")
	f.StringVar(&b.peer, "peer", "", "llama.cpp's llama-server, with its llama-perplexity beside it")
	f.StringVar(&b.onnx, "onnx", "", "the same model for ONNX Runtime, with tokenizer.json in the folder above it; it is mean-pooled")
	f.StringVar(&b.python, "python", "python3", "a Python that has onnxruntime, and tokenizers before 1.0")
	f.StringVar(&b.jacquard, "jacquard", "", "the jacquard program, for its memory")
	f.IntVarP(&b.threads, "threads", "t", 2, "threads")
	f.IntVar(&b.rounds, "rounds", 2, "rounds, each of which runs every side twice")
	f.IntVar(&b.queries, "queries", 512, "queries in a run")
	f.IntVar(&b.passages, "passages", 32, "passages in a run")
	f.IntVar(&b.lines, "lines", 100_000, "queries for the measure of memory")
	return cmd
}

// embedFunc returns the first text's vector.
type embedFunc func(ctx context.Context, texts []string) ([]float32, error)

func (b embedBench) run(ctx context.Context, out io.Writer) (err error) {
	text, err := os.ReadFile(b.text)
	words := strings.Fields(string(text))
	if err != nil || len(words) < 2*passageTokens {
		return errors.Join(fmt.Errorf("%s must have %d words or more", b.text, 2*passageTokens), err)
	}
	// This comes first, since a child's peak is at least what this process holds.
	if b.jacquard != "" {
		if err := b.showMemory(ctx, out, words); err != nil || b.peer+b.onnx == "" {
			return err
		}
	}
	m, err := jacquard.Open(ctx, b.model, jacquard.WithThreads(b.threads), jacquard.WithDevice("cpu"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	peers, stop, err := b.startPeers(ctx)
	defer stop()
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "| Texts | Tokens each | Jacquard, texts/s | Peer | Its texts/s | Ratio |\n|---|---|---|---|---|---|")
	if err := b.race(ctx, out, m, peers, "queries", queriesOf(words, b.queries)); err != nil {
		return err
	}
	return b.race(ctx, out, m, peers, "passages", passagesOf(words, b.passages, m.Tokenizer()))
}

// queriesOf has from 5 to 12 words in each.
func queriesOf(words []string, count int) []string {
	return lo.Times(count, func(i int) string { return strings.Join(words[i*13%(len(words)-12):][:5+i*5%8], " ") })
}

// passagesOf leaves room for two marks in each.
func passagesOf(words []string, count int, tokenizer *jacquard.Tokenizer) []string {
	return lo.Times(count, func(i int) string {
		some := words[i*passageTokens%(len(words)-passageTokens):][:passageTokens]
		for len(tokenizer.Encode(strings.Join(some, " "), false)) > passageTokens-2 {
			some = some[:len(some)-1]
		}
		return strings.Join(some, " ")
	})
}

func (b embedBench) race(ctx context.Context, out io.Writer, m *jacquard.Model, peers embedPeers, kind string, texts []string) error {
	want, err := m.Embed(ctx, texts, jacquard.Embedding{})
	if err != nil {
		return err
	}
	ours := arm{name: "jacquard", settings: [][]string{nil}}
	peers.ways[wayName(ours, nil)] = func(ctx context.Context, texts []string) ([]float32, error) {
		vectors, err := m.Embed(ctx, texts, jacquard.Embedding{})
		return lo.FirstOrEmpty(vectors).Values, err
	}
	results, err := compare(ctx, append([]arm{ours}, peers.arms...), b.rounds, func(ctx context.Context, a arm, setting []string) (sample, error) {
		embed := peers.ways[wayName(a, setting)]
		time.Sleep(100 * time.Millisecond) // the last side's threads stop spinning
		_, warming := embed(ctx, texts[:1+len(texts)/8])
		start := time.Now()
		got, err := embed(ctx, texts)
		rate := float64(len(texts)) / time.Since(start).Seconds()
		if agreement := cosine(want[0].Values, got); err == nil && !(agreement >= leastAgreement) {
			err = fmt.Errorf("%s gives another vector than ours, with a cosine of %.3f; is it the same model?", a.name, agreement)
		}
		return sample{tokensPerSecond: rate}, errors.Join(warming, err)
	})
	tokens := lo.MeanBy(want, func(v jacquard.Vector) int { return v.Tokens })
	for _, r := range results {
		fmt.Fprintf(out, "| %s | %d | %s | %s | %s | %.2f (%.2f-%.2f) |\n", kind, tokens, r.Ours, r.Peer.Name, r.Peer, r.Ratio.Median, r.Ratio.Min, r.Ratio.Max)
	}
	return err
}

func cosine(a, b []float32) float64 {
	if len(a) != len(b) {
		return 0
	}
	var ab, aa, bb float64
	for i := range a {
		ab, aa, bb = ab+float64(a[i]*b[i]), aa+float64(a[i]*a[i]), bb+float64(b[i]*b[i])
	}
	return ab / math.Sqrt(aa*bb)
}

func (b embedBench) showMemory(ctx context.Context, out io.Writer, words []string) error {
	for _, lines := range []int{b.lines / 10, b.lines} {
		var log strings.Builder
		cmd := exec.CommandContext(ctx, b.jacquard, "embed", "-m", b.model, "-t", strconv.Itoa(b.threads), "--device", "cpu")
		cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(queriesOf(words, lines), "\n")), &log
		start := time.Now()
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, lastLines(log.String()))
		}
		fmt.Fprintf(out, "%d lines: a peak of %s MiB, in %.1f s\n\n", lines, mebibytes(peakBytes(cmd.ProcessState)), time.Since(start).Seconds())
	}
	return nil
}
