package cli

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/reply/sample"
)

func (r *runner) registerSampling(flags *pflag.FlagSet) {
	sampling := &r.generation.Sampling
	flags.Float64Var(&sampling.Temperature, "temp", 0.8, "temperature; 0 always takes the likeliest token")
	flags.IntVar(&sampling.TopK, "top-k", 40, "keep that many of the likeliest tokens; 0 keeps all")
	flags.Float64Var(&sampling.TopP, "top-p", 0.95, "keep the fewest tokens with that much probability")
	flags.Float64Var(&sampling.MinP, "min-p", 0.05, "drop tokens under that share of the likeliest")
	flags.Float64Var(&sampling.RepeatPenalty, "repeat-penalty", 1, "weaken recent tokens by that factor")
	flags.IntVar(&sampling.RepeatLastN, "repeat-last-n", sample.UsualLastN, "how far back the penalty looks; -1 is all the way, 0 turns it off")
	flags.Float64Var(&sampling.PresencePenalty, "presence-penalty", 0, "take this from the logit of each token that the reply has, from -2 to 2")
	flags.Float64Var(&sampling.FrequencyPenalty, "frequency-penalty", 0, "the same, once for each time that the reply has it")
	flags.Int64VarP(&r.seed, "seed", "s", -1, "seed of the random draws; -1 picks one")
	flags.BoolVar(&sampling.IgnoreEOS, "ignore-eos", false, "never end the reply before its limit")
	flags.StringArrayVar(&sampling.DRYBreakers, "dry-sequence-breaker", nil,
		`text that DRY does not look across, in place of \n : " and * (may be repeated); none is none`)
	r.knobs = map[string]*float64{}
	for _, k := range sample.Knobs() {
		r.knobs[k.Name] = new(float64)
		for i, name := range k.Flags {
			flags.Float64Var(r.knobs[k.Name], name, k.Usual, k.Usage)
			flags.Lookup(name).Hidden = i > 0
		}
	}
}

// checkSampling also turns llama.cpp's special values into the library's.
func (r *runner) checkSampling() error {
	g := &r.generation
	for _, k := range sample.Knobs() {
		if !slices.ContainsFunc(k.Flags, r.given) {
			continue
		}
		if err := k.Give((*sample.Settings)(&g.Sampling), *r.knobs[k.Name]); err != nil {
			return fmt.Errorf("--%s %w", k.Flags[0], err)
		}
	}
	if breakers := g.Sampling.DRYBreakers; breakers != nil {
		g.Sampling.DRYBreakers = lo.FilterMap(breakers, func(b string, _ int) (string, bool) { return strings.ReplaceAll(b, `\n`, "\n"), b != "none" })
	}
	switch g.Sampling.RepeatLastN {
	case 0:
		g.Sampling.RepeatPenalty = jacquard.Off
	case -1:
		g.Sampling.RepeatLastN = 0
	}
	if r.seed < 0 {
		r.seed = int64(rand.Uint32())
	}
	g.Sampling.Seed = sample.GivenSeed(r.seed)
	return sample.Settings(g.Sampling).Check()
}

// applyModelDefaults takes the model's own setting for each flag that was not given.
func (r *runner) applyModelDefaults(own jacquard.Sampling) {
	s := &r.generation.Sampling
	s.Temperature = setting(r.given("temp"), s.Temperature, own.Temperature)
	s.TopK = setting(r.given("top-k"), s.TopK, own.TopK)
	s.TopP = setting(r.given("top-p"), s.TopP, own.TopP)
	s.MinP = setting(r.given("min-p"), s.MinP, own.MinP)
	// --repeat-last-n 0 has turned the penalty off.
	s.RepeatPenalty = setting(r.given("repeat-penalty") || s.RepeatPenalty == jacquard.Off, s.RepeatPenalty, own.RepeatPenalty)
	s.RepeatLastN = setting(r.given("repeat-last-n"), s.RepeatLastN, own.RepeatLastN)
}

func setting[T int | float64](given bool, flag, own T) T {
	if given || own == 0 {
		return sample.Given(flag)
	}
	return own
}
