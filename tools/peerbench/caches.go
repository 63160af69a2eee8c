package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/check/logit"
	"github.com/jacquard/jacquard/internal/qualify/quality"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// turnTokens is how many tokens a setup decodes before the next has its turn.
const turnTokens = 16

// cacheBench compares cache types and features at depth. A deep prefill takes
// minutes, so all the setups stay loaded in one process and take turns to decode.
type cacheBench struct {
	model, file    string
	depths         []int
	turns, threads int
}

func cachesCommand() *cobra.Command {
	var b cacheBench
	cmd := &cobra.Command{
		Use:   "caches -m MODEL SETUP...",
		Short: "Compare cache types and features in decode, as a Markdown table",
		Long: `Compare cache types and features in decode. A setup is KEYS,VALUES and any features to
enable beyond the exact ones. Each prefills the same tokens, and then all take turns
to decode the same ones. Ratios and divergences are against the first setup.`,
		Example: "  peerbench caches -m model.gguf -f book.txt -d 0,4096 f16,f16 q8_0,q8_0 q8_0,turbo3,sparse_v",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			switch {
			case b.model == "" || b.turns < 1 || len(b.depths) == 0 || slices.Min(b.depths) < 0:
				return errors.New("name a model with -m; --turns must be above 0, and -d 0 or more")
			case slices.ContainsFunc(names, func(name string) bool { return !strings.Contains(name, ",") }):
				return errors.New("a setup is KEYS,VALUES[,FEATURE...], such as q8_0,turbo3")
			}
			return failed(b.run(cmd.Context(), names, cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	cmd.Flags().StringVarP(&b.model, "model", "m", "", "the model")
	cmd.Flags().StringVarP(&b.file, "file", "f", "", "the text to read; without one, random tokens")
	cmd.Flags().IntSliceVarP(&b.depths, "n-depth", "d", []int{0, 4096}, "tokens in the cache before each test")
	cmd.Flags().IntVar(&b.turns, "turns", 8, fmt.Sprintf("turns of %d tokens for each setup at each depth", turnTokens))
	cmd.Flags().IntVarP(&b.threads, "threads", "t", 2, "threads")
	return cmd
}

// setup is one row of the table.
type setup struct {
	name    string
	model   *jacquard.Model
	session *jacquard.Session
	logits  [turnTokens][]float32
	// speeds has the tokens a second of each turn, by depth.
	speeds      map[int][]float64
	divergences []float64
	// skipped has the share of value rows that it skipped, by depth.
	skipped map[int]float64
}

func (b cacheBench) run(ctx context.Context, names []string, out, log io.Writer) (err error) {
	size := slices.Max(b.depths) + b.turns*turnTokens
	var setups []*setup
	defer func() {
		for _, s := range setups {
			err = errors.Join(err, s.model.Close())
		}
	}()
	for _, name := range names {
		s, parts := &setup{name: name, speeds: map[int][]float64{}, skipped: map[int]float64{}}, strings.Split(name, ",")
		s.model, err = jacquard.Open(ctx, b.model, jacquard.WithThreads(b.threads), jacquard.WithContext(size),
			jacquard.WithCacheTypes(parts[0], parts[1]), jacquard.WithoutOverlays(), jacquard.WithEnable(parts[2:]...),
			jacquard.WithDisable(lo.Without([]string{"sparse_v", "sparse_v_tau"}, parts[2:]...)...))
		if err != nil {
			return err
		}
		setups = append(setups, s)
		if s.session, err = s.model.NewSession(); err != nil {
			return err
		}
	}
	tokens, err := b.tokens(setups[0].model, size)
	if err != nil {
		return err
	}
	for _, depth := range b.depths {
		fmt.Fprintf(log, "depth %d\n", depth)
		if err := b.measure(ctx, setups, tokens, depth); err != nil {
			return err
		}
	}
	return b.print(out, setups)
}

func (b cacheBench) tokens(model *jacquard.Model, n int) ([]int32, error) {
	if b.file == "" {
		random := rand.New(rand.NewPCG(1, 1))
		return lo.Times(n, func(int) int32 { return random.Int32N(int32(model.Facts().Vocabulary)) }), nil
	}
	text, err := os.ReadFile(b.file)
	if err != nil {
		return nil, err
	}
	chunks, err := quality.Chunks(model.Tokenizer(), string(text), n, 1)
	if err != nil {
		return nil, err
	}
	return chunks[0], nil
}

func (b cacheBench) measure(ctx context.Context, setups []*setup, tokens []int32, depth int) error {
	for _, s := range setups {
		if err := s.session.Prefill(ctx, tokens[:depth], depth, nil); err != nil {
			return err
		}
	}
	before := lo.Map(setups, func(s *setup, _ int) map[string]int64 { return s.model.Counters() })
	order := slices.Clone(setups)
	for turn := range b.turns {
		for _, s := range order {
			start := time.Now()
			for i := range turnTokens {
				position := depth + turn*turnTokens + i
				hold := func(_ int, logits []float32) { s.logits[i] = append(s.logits[i][:0], logits...) }
				if err := s.session.Decode(ctx, tokens[:position+1], position, hold); err != nil {
					return err
				}
			}
			s.speeds[depth] = append(s.speeds[depth], turnTokens/time.Since(start).Seconds())
		}
		for _, s := range setups {
			for i, logits := range s.logits {
				s.divergences = append(s.divergences, logit.Predict(setups[0].logits[i]).Divergence(logit.Predict(logits)))
			}
		}
		slices.Reverse(order) // so that a drift favours none
	}
	for i, s := range setups {
		counted := lo.MapValues(s.model.Counters(), func(total int64, name string) int64 { return total - before[i][name] })
		if share, ok := (quality.Activity{Counters: counted}).SkippedShare(); ok {
			s.skipped[depth] = share
		}
	}
	return nil
}

// bytesPerToken is how much the caches of the full-attention layers grow with each token.
func (s *setup) bytesPerToken() (bytes int) {
	facts, run := s.model.Facts(), s.model.Settings()
	for _, name := range []string{run.CacheTypeK, run.CacheTypeV} {
		cache := panel.CacheOf(name)
		bytes += facts.FullLayers * facts.KVHeads * cache.Bytes(cache.Padded(facts.HeadSize))
	}
	return bytes
}

func (b cacheBench) print(out io.Writer, setups []*setup) error {
	header := append([]string{"Keys, values, feature", "Bytes a token", "Mean KL"},
		lo.Map(b.depths, func(depth, _ int) string { return fmt.Sprintf("Tokens/s at %d", depth) })...)
	rows := [][]string{append(header, "Skipped at each depth"), slices.Repeat([]string{"---"}, len(header)+1)}
	for _, s := range setups {
		row := []string{strings.ReplaceAll(s.name, ",", ", "), fmt.Sprint(s.bytesPerToken()), fmt.Sprintf("%.2g", lo.Mean(s.divergences))}
		var skipped []string
		for _, depth := range b.depths {
			ratios := lo.Map(s.speeds[depth], func(speed float64, turn int) float64 { return speed / setups[0].speeds[depth][turn] })
			row = append(row, fmt.Sprintf("%.1f (%.2f×)", spreadOf(s.speeds[depth]).Median, spreadOf(ratios).Median))
			if share, ok := s.skipped[depth]; ok {
				skipped = append(skipped, fmt.Sprintf("%.1f%%", 100*share))
			}
		}
		rows = append(rows, append(row, strings.Join(skipped, ", ")))
	}
	for _, row := range rows {
		if _, err := fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | ")); err != nil {
			return err
		}
	}
	return nil
}
