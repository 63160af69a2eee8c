package tests

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/vulkan"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

var predictors = []string{
	"qwen35-mixed" + testmodel.WithLayer, "qwen35moe" + testmodel.WithLayer, "deepseek4" + testmodel.WithLayer,
	"gemma4" + testmodel.ClusteredAssistant, "gemma4-wide" + testmodel.Assistant, "gemma4-experts" + testmodel.Assistant,
	"qwen3next" + testmodel.WithLayer,
}

// A round of guesses is made from each start. The first follows a prompt of several batches. The gaps after
// it accept none, some and all of a step's guesses, and the rounds cross the end of a page and of a segment.
var guessStarts = []int{1, 50, 51, 53, 57, 60, 62, 64, 65, 253, 255, 256, 259}

const chained = 3

func guessTokens() []int32 { return randomTokens(270) }

// predictor writes a model, and its assistant if it takes one.
func predictor(name string, write func(name string) string) (model, assistant string) {
	if strings.HasSuffix(name, testmodel.WithLayer) {
		return write(name), ""
	}
	base, _, _ := strings.Cut(name, "+")
	return write(base), write(name)
}

func asFolder(t *testing.T) func(string) string {
	return func(name string) string { return testmodel.Folder(t, name) }
}

func asGGUF(t *testing.T, typ dtype.Type) func(string) string {
	return func(name string) string { return testmodel.GGUF(t, name, typ) }
}

// guesses gives the layer's logits for the rounds from some starts, as a reply would come by them.
func guesses(t *testing.T, starts []int, model, apart string, options ...jacquard.Option) (all []float32) {
	t.Helper()
	m := modeltest.Engine(t, model, append(options, jacquard.WithDraftModel(apart), jacquard.WithBatch(16), jacquard.WithThreads(1))...)
	s, err := m.Engine.NewSequence()
	require.NoError(t, err)
	tokens := guessTokens()
	read := func(phase engine.Phase, in []int32, last int) {
		require.NoError(t, s.Extend(t.Context(), phase, engine.Input{Tokens: in}, engine.Results{Last: last, Visit: func(int, []float32) {}}))
	}
	predict := func(in []int32) []float32 {
		logits, err := s.Predict(t.Context(), in)
		require.NoError(t, err)
		require.Len(t, logits, m.Facts.Vocabulary)
		return logits
	}
	for _, start := range starts {
		if right := start - s.Len(); right > chained+1 || s.Len() == 0 {
			read(engine.Prefill, tokens[s.Len():start], 1)
		} else {
			read(engine.Verify, append(slices.Clone(tokens[s.Len():start]), []int32{7, 8, 9}[right-1:]...), chained+1)
			s.Reject(start)
			read(engine.Verify, tokens[s.Len():start], 1) // what a recurrent state must read again
		}
		predict([]int32{tokens[start], 5, 6, 7}) // a chain that is given up leaves nothing behind
		for n := 1; n <= chained; n++ {
			all = append(all, predict(tokens[start:start+n])...)
		}
	}
	return withFloor(all, m.Facts.Vocabulary)
}

// withFloor gives the tokens that were not scored what transformers does: one less than the row's least logit.
func withFloor(all []float32, vocabulary int) []float32 {
	unscored := func(x float32, _ int) bool { return math.IsInf(float64(x), -1) }
	for row := range slices.Chunk(all, vocabulary) {
		floor := slices.Min(lo.Reject(row, unscored)) - 1
		for i := range row {
			row[i] = max(row[i], floor)
		}
	}
	return all
}

// guessTolerance is tinyTolerance, unless nothing is rounded.
func guessTolerance(name string) float64 {
	if strings.HasPrefix(name, "deepseek4") {
		return floatTolerance
	}
	return tinyTolerance
}

func TestPredictionLayersAgreeWithRecordedGuesses(t *testing.T) {
	for _, name := range predictors {
		t.Run(name, func(t *testing.T) {
			want := readFloats(t, recording(name))
			for form, write := range map[string]func(string) string{"folder": asFolder(t), "GGUF": asGGUF(t, dtype.F32)} {
				model, assistant := predictor(name, write)
				assertClose(t, want, sample(guesses(t, guessStarts, model, assistant)), guessTolerance(name), form)
			}
		})
	}
}

func TestPredictionLayersAgreeWithRecordedGuessesOnAGPU(t *testing.T) {
	testenv.Slow(t)
	gpu := []jacquard.Option{jacquard.WithPlugins(vulkan.New(testenv.Vulkan(t))), jacquard.WithDevice("vulkan"), jacquard.WithoutSelfCheck()}
	for _, name := range []string{predictors[0], predictors[2], predictors[3]} {
		model, assistant := predictor(name, asGGUF(t, dtype.F32))
		got := sample(guesses(t, guessStarts[:9], model, assistant, gpu...))
		assertClose(t, readFloats(t, recording(name))[:len(got)], got, guessTolerance(name), name)
	}
}

// With the oracle at hand, every logit is compared, and not only the sample.
func TestRecordedGuessesAreCurrent(t *testing.T) {
	if !*update {
		testenv.Slow(t)
	}
	cmd, dir := exec.CommandContext(t.Context(), testenv.Python(t), "../scripts/record_guesses.py"), t.TempDir()
	jobs := lo.Map(predictors, func(name string, _ int) map[string]any {
		model, assistant := predictor(name, asFolder(t))
		return map[string]any{
			"folder": model, "assistant": assistant, "tokens": guessTokens(), "starts": guessStarts, "guesses": chained, "out": filepath.Join(dir, name),
		}
	})
	cmd.Stdin = bytes.NewReader(lo.Must(json.Marshal(jobs)))
	execute(t, cmd)
	for i, name := range predictors {
		want := readFloats(t, filepath.Join(dir, name))
		if *update {
			require.NoError(t, os.WriteFile(recording(name), lo.Must(binary.Append(nil, binary.LittleEndian, sample(want))), 0o644))
		}
		assertClose(t, sample(want), readFloats(t, recording(name)), 1e-4, name+", recorded")
		assertClose(t, want, guesses(t, guessStarts, jobs[i]["folder"].(string), jobs[i]["assistant"].(string)), guessTolerance(name), name)
	}
}

// fileApart saves the tensors of a tiny model that a function gives a name.
func fileApart(t *testing.T, name, architecture string, rename func(f *plugin.File, w *graph.Weight) string) string {
	t.Helper()
	return rewrite(t, name, func(f *plugin.File) {
		f.Metadata["general.architecture"] = architecture
		f.Weights = lo.FilterMap(f.Weights, func(w *graph.Weight, _ int) (*graph.Weight, bool) {
			own := *w
			own.Name = rename(f, &own)
			return &own, own.Name != ""
		})
	})
}

func tensorsUnder(prefixes ...string) func(*plugin.File, *graph.Weight) string {
	return func(_ *plugin.File, w *graph.Weight) string {
		return lo.Ternary(slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(w.Name, prefix) }), w.Name, "")
	}
}

// asLlamaCpp lays DeepSeek's layer out as llama.cpp's converter does with --mtp.
func asLlamaCpp(f *plugin.File, w *graph.Weight) string {
	rest, inLayer := strings.CutPrefix(w.Name, "mtp.0.")
	switch {
	case !inLayer:
		return tensorsUnder("token_embd.", "output.", "output_norm.")(f, w)
	case rest == "h_proj.weight":
		return ""
	case rest == "e_proj.weight":
		hidden, _ := lo.Find(f.Weights, func(w *graph.Weight) bool { return w.Name == "mtp.0.h_proj.weight" })
		var joined []byte
		for row := range w.Rows() {
			for _, half := range []*graph.Weight{w, hidden} {
				joined = append(joined, lo.Must(half.Source.Rows(row, row+1, make([]byte, w.RowBytes())))...)
			}
		}
		w.Shape, w.Source = []int{2 * w.Cols(), w.Rows()}, graph.Memory{Data: joined, RowBytes: 2 * w.RowBytes()}
		return "blk.5.nextn.eh_proj.weight"
	case strings.HasPrefix(rest, "hc_head_"):
		return "output_hc_" + strings.TrimPrefix(rest, "hc_head_")
	}
	own := map[string]string{"enorm.weight": "nextn.enorm.weight", "hnorm.weight": "nextn.hnorm.weight", "norm.weight": "nextn.shared_head_norm.weight"}
	return "blk.5." + lo.ValueOr(own, rest, rest)
}

func TestAPredictionLayerMayHaveAFileToItself(t *testing.T) {
	for _, c := range []struct{ writer, model, layer string }{
		{"llama.cpp", "qwen35moe", fileApart(t, "qwen35moe+mtp", "qwen35moe", tensorsUnder("blk.4.", "token_embd.", "output"))},
		{"llama.cpp", "deepseek4", fileApart(t, "deepseek4+mtp", "deepseek4", asLlamaCpp)},
		{"ds4", "deepseek4", fileApart(t, "deepseek4+mtp", "deepseek4_mtp_support", tensorsUnder("mtp.0."))},
	} {
		got := guesses(t, guessStarts, testmodel.GGUF(t, c.model, dtype.F32), c.layer)
		assertClose(t, readFloats(t, recording(c.model+"+mtp")), sample(got), guessTolerance(c.model), fmt.Sprint(c.model, " from ", c.writer))
	}
}

func TestQuantizeKeepsPredictionLayers(t *testing.T) {
	for _, name := range predictors[1:4] {
		folder, assistantFolder := predictor(name, asFolder(t))
		model, assistant := predictor(name, func(name string) string {
			out := filepath.Join(t.TempDir(), "out.gguf")
			require.NoError(t, jacquard.Quantize(t.Context(), testmodel.Folder(t, name), out, jacquard.WithQuant("q8_0", false)))
			return out
		})
		want := guesses(t, guessStarts[:4], folder, assistantFolder, jacquard.WithQuant("q8_0", false))
		modeltest.RequireSameBits(t, want, guesses(t, guessStarts[:4], model, assistant), name)
	}
}

// The tolerance is worth something only if the likely mistakes exceed it.
func TestToleranceCatchesAPredictionLayerThatIsWiredWrongly(t *testing.T) {
	for name, swap := range map[string]*strings.Replacer{
		"qwen35moe+mtp": strings.NewReplacer(".enorm", ".hnorm", ".hnorm", ".enorm"),
		"deepseek4+mtp": strings.NewReplacer("mtp.0.hc_head_base", "output_hc_base", "output_hc_base", "mtp.0.hc_head_base"),
	} {
		path := rewrite(t, name, func(f *plugin.File) {
			for _, w := range f.Weights {
				w.Name = swap.Replace(w.Name)
			}
		})
		assert.Greater(t, distance(t, readFloats(t, recording(name)), sample(guesses(t, guessStarts, path, ""))), 3*guessTolerance(name), name)
	}
}
