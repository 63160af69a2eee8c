package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func TestArmsTakeTurnsAndThePeersBestSettingCounts(t *testing.T) {
	var order []string
	results, err := compare(t.Context(), []arm{jacquardArm("ours", "", ""), llamaArm("", "")}, 2,
		func(_ context.Context, _ arm, setting []string) (sample, error) {
			name := map[string]string{"": "A", "-fa 1": "B", "-fa 0": "b"}[strings.Join(setting, " ")]
			order = append(order, name)
			// The machine slows down steadily, by a fifth over the run.
			speed := 1 - 0.2*float64(len(order))/12
			return sample{map[string]float64{"A": 150, "B": 80, "b": 100}[name] * speed, int64(len(order))}, nil
		})
	require.NoError(t, err)
	require.Len(t, results, 1)
	r := results[0]
	assert.Equal(t, "ABbbBAABbbBA", strings.Join(order, ""))
	assert.Equal(t, "-fa 0", r.Peer.Flags)
	assert.InEpsilon(t, 1.5, r.Ratio.Median, 0.005, "the drift cancels")
	assert.Less(t, r.Ratio.Min, 1.46)
	assert.Greater(t, r.Ratio.Max, 1.54)
	assert.EqualValues(t, 12, r.Ours.PeakBytes)
}

func TestEachPeerHasItsOwnBestSetting(t *testing.T) {
	ik := ikArm("", "-fa 1")
	require.Equal(t, [][]string{{"-rtr", "1"}, {"-rtr", "0"}}, ik.settings, "a switch that was given is left alone")
	require.Len(t, ikArm("", "").settings, 4)
	results, err := compare(t.Context(), []arm{jacquardArm("ours", "", ""), llamaArm("", ""), ik}, 1,
		func(_ context.Context, _ arm, setting []string) (sample, error) {
			return sample{tokensPerSecond: map[string]float64{"": 12, "-fa 1": 3, "-fa 0": 2, "-rtr 1": 4, "-rtr 0": 6}[strings.Join(setting, " ")]}, nil
		})
	require.NoError(t, err)
	assert.Equal(t, []string{"llama.cpp -fa 1 4", "ik_llama.cpp -rtr 0 2"},
		lo.Map(results, func(r result, _ int) string {
			return fmt.Sprintf("%s %s %v", r.Peer.Name, r.Peer.Flags, r.Ratio.Median)
		}))
}

func TestIKIsAskedForDepthInItsOwnWay(t *testing.T) {
	deep := test{Gen: 8, Depth: 64}
	assert.Equal(t, "-r 2 -p 0 -n 0 -gp 64,8", strings.Join(ikDialect{}.flags(workload{repetitions: 2}, deep), " "))
	out := output{text: []byte("[\n== Repacked 9 tensors\n" + `{"n_prompt": 64, "n_gen": 8, "avg_ts": 17.5, "test": "tg8@pp64"}]`)}
	rate, err := ikDialect{}.rate(out, deep)
	require.NoError(t, err)
	assert.InDelta(t, 17.5, rate, 0)
	_, err = ikDialect{}.rate(out, test{Gen: 8})
	assert.ErrorContains(t, err, "should have reported a speed for tg8 alone")
}

// A peer that printed a banner or the prompt first would be timed to that.
func TestLlamaCompletionPrintsOnlyItsToken(t *testing.T) {
	w := workload{model: testenv.RealGGUF(t), threads: 1, promptFile: filepath.Join(t.TempDir(), "prompt")}
	require.NoError(t, os.WriteFile(w.promptFile, []byte(startPrompt), 0o600))
	peer := peerStart("llama.cpp", testenv.LlamaTool(t, "llama-completion"), "", llamaStarts...)
	for _, setting := range peer.settings {
		text, err := exec.CommandContext(t.Context(), peer.command[0], peer.arguments(setting, w, test{Start: true})...).Output()
		require.NoError(t, err)
		assert.Equal(t, " a", strings.TrimRight(string(text), "\n"))
	}
	_, err := peer.rate(output{text: []byte("\n"), first: 1}, test{Start: true})
	assert.ErrorContains(t, err, "printed no token")
}

func TestMemoryBound(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	info, err := os.Stat(path)
	require.NoError(t, err)
	bound, err := memoryBound(path)
	require.NoError(t, err)
	const cache = 2 * 2 * 64 * 2 * 1000 // layers, K and V, width, bytes, positions
	assert.InDelta(t, 1.2*float64(info.Size())+cache+150*mebibyte, bound(1000), 1)
}

func TestTableMarksAnExceededBound(t *testing.T) {
	var out strings.Builder
	require.NoError(t, printTable(&out, []result{
		{Model: "a.gguf", test: test{Prompt: 512}, Ours: side{PeakBytes: 9 * mebibyte}, BoundBytes: 10 * mebibyte},
		{Model: "a.gguf", test: test{Gen: 8, Depth: 64}, Ours: side{PeakBytes: 11 * mebibyte}, BoundBytes: 10 * mebibyte},
	}))
	assert.Regexp(t, `prefill 512 .* 9 +10 +unknown\n.*decode 8 at depth 64 .* 11 +10 EXCEEDED`, out.String())
}

func run(t *testing.T, args ...string) (status int, stderr string) {
	var out, log strings.Builder
	return execute(t.Context(), args, &out, &log), log.String()
}

// The oracle's build of llama.cpp, from conda-forge, has SSE3 and no more.
func TestPeerWithoutThisCPUsInstructionsIsRefused(t *testing.T) {
	peer := testenv.LlamaTool(t, "llama-bench")
	if runtime.GOARCH != "amd64" || len(hostInstructions()) == 0 {
		t.Skip("that build lacks nothing that this CPU has")
	}
	status, stderr := run(t, "--peer", peer, "-m", testmodel.GGUF(t, "llama", dtype.Q80))
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "was built without AVX")
	assert.NoError(t, checkNative(t.Context(), peer, []string{"SSE3"}), "it would do for an old CPU")
}

func TestLlamaBenchIsUnderstood(t *testing.T) {
	peer := llamaArm(testenv.LlamaTool(t, "llama-bench"), "")
	w := workload{model: testmodel.GGUF(t, "qwen3", dtype.Q80), threads: 1, repetitions: 1}
	for _, setting := range peer.settings {
		s, err := peer.measure(t.Context(), setting, w, test{Gen: 2, Depth: 4})
		require.NoError(t, err)
		assert.Positive(t, s.tokensPerSecond)
		assert.Greater(t, s.peakBytes, int64(mebibyte))
	}
}

func TestLlamaBatchedBenchIsUnderstood(t *testing.T) {
	peer := batchedArm(testenv.LlamaTool(t, "llama-batched-bench"), "")
	for _, setting := range peer.settings {
		s, err := peer.measure(t.Context(), setting, workload{model: testmodel.GGUF(t, "qwen3", dtype.Q80), threads: 1, repetitions: 2}, test{Gen: 2, Depth: 4, Parallel: 3})
		require.NoError(t, err)
		assert.Positive(t, s.tokensPerSecond)
	}
	_, err := peer.rate(output{text: []byte(`{"pp": 4, "tg": 2, "pl": 1, "speed_tg": 5}`)}, test{Gen: 2, Depth: 4, Parallel: 3})
	assert.ErrorContains(t, err, "should have reported a speed for 3 × decode 2 at depth 4")
}

func typesIn(t *testing.T, path string) map[string]dtype.Type {
	file, err := gguf.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	return lo.SliceToMap(file.Weights, func(w *graph.Weight) (string, dtype.Type) { return w.Name, w.Type })
}

func writeModel(t *testing.T, shape, typ string) string {
	path := filepath.Join(t.TempDir(), "model.gguf")
	status, stderr := run(t, "model", shape, typ, path)
	require.Zero(t, status, stderr)
	return path
}

func TestModelCommandWritesAMixture(t *testing.T) {
	types := typesIn(t, writeModel(t, "llama-wide", "q4_0"))
	assert.Equal(t, dtype.Q40, types["blk.1.ffn_down.weight"])
	assert.Equal(t, dtype.Q6K, types["output.weight"])
}

func TestQ4KMHasTheTypesThatLlamaQuantizeGives(t *testing.T) {
	theirs := filepath.Join(t.TempDir(), "theirs.gguf")
	report, err := exec.CommandContext(t.Context(), testenv.LlamaTool(t, "llama-quantize"), writeModel(t, "llama-wide", "f16"), theirs, "Q4_K_M").CombinedOutput()
	require.NoError(t, err, "%s", report)
	assert.Equal(t, typesIn(t, theirs), typesIn(t, writeModel(t, "llama-wide", "q4_k_m")))
}

func TestModelCommandDrawsATypeThatHasNoEncoder(t *testing.T) {
	types := typesIn(t, writeModel(t, "llama-wide", "iq1_m"))
	assert.Equal(t, []dtype.Type{dtype.IQ1M, dtype.Q6K}, []dtype.Type{types["blk.1.ffn_down.weight"], types["output.weight"]})
}

func TestModelCommandDrawsExpertsOfAnyType(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.gguf")
	status, stderr := run(t, "model", "qwen3moe", "q8_0", path, "--experts", "mxfp4,q5_1")
	require.Zero(t, status, stderr)
	file, err := gguf.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	for name, typ := range map[string]dtype.Type{"gate": dtype.MXFP4, "up": dtype.MXFP4, "down": dtype.Q51} {
		w, _ := lo.Find(file.Weights, func(w *graph.Weight) bool { return w.Name == "blk.1.ffn_"+name+"_exps.weight" })
		require.Equal(t, typ, w.Type, name)
		values, err := quant.DecodeWeight(w)
		require.NoError(t, err)
		// Scales go by powers of two, so a row's squared length is within a factor of two of 1, and the estimate errs too.
		squared := lo.SumBy(values, func(x float32) float64 { return float64(x * x) }) / float64(w.Rows())
		assert.InDelta(t, 0, math.Log2(squared), 1.5, name)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	model, absent := testmodel.GGUF(t, "llama", dtype.Q80), filepath.Join(t.TempDir(), "absent")
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"--peer", absent}, 2, "model"},
		{[]string{"-m", model}, 2, "both sides are the same"},
		{[]string{"-m", model, "--peer", absent, "-p", "0", "-n", "0"}, 2, "-p or -n"},
		{[]string{"-m", model, "--peer", absent, "--rounds", "0"}, 2, "--rounds"},
		{[]string{"-m", model, "--peer", absent, "--parallel", "8"}, 2, "-p must be 0"},
		{[]string{"-m", model, "--peer", absent, "--ik", absent, "-d", "8"}, 2, "prefill at a depth"},
		{[]string{"-m", model, "--ik", absent, "--flags", "-b 1"}, 2, "joins a --peer"},
		{[]string{"-m", model, "-m", model, "--peer", absent, "--peer-model", model}, 2, "give only one"},
		{[]string{"chart", model}, 1, "not the output of peerbench --json"},
		{[]string{"-m", model, "--peer", absent}, 1, "cannot find the peer"},
		{[]string{"-m", model, "--jacquard", absent, "--flags", "-b 1"}, 1, "absent"},
		{[]string{"-m", absent, "--flags", "-b 1"}, 1, "absent"},
		{[]string{"model", "qwen9", "q8_0", absent}, 2, "qwen3-0.6b"},
		{[]string{"model", "llama", "iq2_s", absent}, 2, "multiples of 256"},
		{[]string{"model", "llama", "q8_0", absent, "--experts", "q4_0"}, 2, "no experts"},
		{[]string{"model", "qwen3moe", "q8_0", absent, "--experts", "q4_k"}, 2, "blocks fit"},
	} {
		status, stderr := run(t, c.args...)
		assert.Equal(t, c.status, status, c.args)
		assert.Contains(t, stderr, c.want, c.args)
	}
}
