package cli_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/doctor"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/planted"
)

// shallow keeps a test quick where depth is not its subject.
const shallow = "-d=40"

func doctorWith(ctx context.Context, plugins []plugin.Plugin, args ...string) outcome {
	var out, err bytes.Buffer
	args = append([]string{"doctor", "--no-overlay", "-t", "1", "--enable", "all"}, args...)
	status := cli.Jacquard(ctx, args, cli.IO{In: strings.NewReader(""), Out: &out, Err: &err}, plugins...)
	return outcome{status, out.String(), err.String()}
}

func diagnose(t *testing.T, plugins []plugin.Plugin, args ...string) (report doctor.Report) {
	t.Helper()
	o := doctorWith(t.Context(), plugins, append(args, "--json")...)
	require.NoError(t, json.Unmarshal([]byte(o.out), &report), o.err)
	require.Equal(t, len(report.Findings) == 0, report.Healthy)
	require.Equal(t, lo.Ternary(report.Healthy, 0, 1), o.status, o.err)
	return report
}

func TestDoctorFindsNothingWrongWithTheBuiltInFeatures(t *testing.T) {
	for _, name := range []string{"deepseek4", "qwen35", "qwen3moe", "gemma4"} {
		report := diagnose(t, nil, "-m", testmodel.GGUF(t, name, dtype.Q80), "-d", "128")
		assert.Empty(t, report.Findings, name)
		assert.Len(t, report.Checks, 5, name)
		for _, c := range slices.Delete(report.Checks, 1, 2) { // the second is skipped where every kernel is portable
			assert.Equal(t, doctor.Passed, c.Outcome, "%s: %s", name, c.Name)
		}
	}
}

func TestDoctorTakesAnySettings(t *testing.T) {
	path := testmodel.GGUF(t, "qwen3-window", dtype.TQ41S)
	for _, args := range []string{"-b 1 -d 300", "-b 4096 -d 1", "-c 4 -d 64 -t 3", "--disable all -d 40", "--prefill exact -b 3 -d 40"} {
		assert.Empty(t, diagnose(t, nil, append(strings.Fields(args), "-m", path)...).Findings, args)
	}
}

func TestDoctorNamesThePlantedFeaturesAmongAllTheOthers(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	plugins := []plugin.Plugin{planted.New(planted.Bit), planted.New(planted.Late), planted.New(planted.Never), planted.New(planted.Sound)}
	found := diagnose(t, plugins, "-m", path).Findings
	require.Len(t, found, 2)
	bit, late := found[0], found[1]
	for name, f := range map[string]doctor.Finding{planted.Bit: bit, planted.Late: late} {
		assert.Equal(t, doctor.FeatureFault, f.Kind)
		assert.Equal(t, name, f.Feature)
		assert.Empty(t, f.With)
		assert.Equal(t, "1:"+name, f.Node)
		assert.Equal(t, "1:matmul(output.weight)", f.PlainNode)
		assert.Contains(t, f.Detail, "1 of 320 elements")
		assert.Equal(t, "--disable "+name, f.Switch)
	}
	assert.True(t, bit.SelfCheck)
	assert.False(t, late.SelfCheck)
	assert.Greater(t, late.Position, planted.LateFrom)
	assert.True(t, diagnose(t, plugins, append(strings.Fields(bit.Switch), "-m", path, shallow)...).Healthy, "the switch avoids it")
}

func TestDoctorLooksInEveryPhaseAndAtPairs(t *testing.T) {
	late := planted.FlipPast(260)
	found := diagnose(t, []plugin.Plugin{
		planted.Meddler{Name: "in_decode", Nodes: "1:attend", Touch: late, Phases: graph.Decode},
		planted.Meddler{Name: "in_exact", Nodes: "attn_q_norm", Touch: late, Phases: graph.ExactPrefill},
		planted.Meddler{Name: "partner", Nodes: "attn_k_norm"},
		planted.Meddler{Name: "paired", Nodes: "0:attend", Touch: late, Beside: "partner", Order: 1},
	}, "-m", testmodel.GGUF(t, "qwen3", dtype.Q80), "-d", "320").Findings
	by := lo.KeyBy(found, func(f doctor.Finding) string { return f.Feature })
	require.ElementsMatch(t, []string{"in_decode", "in_exact", "paired"}, lo.Keys(by))
	assert.Equal(t, "decode", by["in_decode"].Phase)
	assert.Equal(t, "1:attend", by["in_decode"].PlainNode)
	assert.Equal(t, "exact prefill", by["in_exact"].Phase)
	assert.Equal(t, []string{"partner"}, by["paired"].With)
}

func TestDoctorTellsApproximationsFromFaults(t *testing.T) {
	path := testmodel.GGUF(t, "qwen3", dtype.TQ41S)
	report := diagnose(t, nil, "-m", path, "-d", "128", "--cache-type-v", "q8_0", "--enable", "tq4_mmq,sparse_v_tau")
	assert.Empty(t, report.Findings)
	require.Len(t, report.Approximations, 2)
	for _, a := range report.Approximations {
		assert.Positive(t, a.KL, a.Feature)
	}

	double := func(_ int, row []float32) {
		for i := range row {
			row[i] *= -2
		}
	}
	found := diagnose(t, []plugin.Plugin{
		planted.Meddler{Name: "broken", Nodes: ":attend", Touch: double, Tolerance: 0.5},
		planted.Meddler{Name: "rash", Nodes: "output_norm", Touch: double, Tolerance: 4},
	}, "-m", path, shallow, "--enable", "broken,rash").Findings
	assert.Equal(t, []string{"feature broken", "approximation rash"}, lo.Map(found, func(f doctor.Finding, _ int) string { return string(f.Kind) + " " + f.Feature }))
}

func TestDoctorBlamesADamagedFileAndNoFeature(t *testing.T) {
	file, err := testmodel.File("llama", dtype.Q80)
	require.NoError(t, err)
	norm, _ := lo.Find(file.Weights, func(w *graph.Weight) bool { return w.Name == "blk.1.attn_norm.weight" })
	data := make([]byte, norm.Bytes())
	binary.LittleEndian.PutUint32(data[8:], math.Float32bits(float32(math.NaN())))
	norm.Source = graph.Memory{Data: data, RowBytes: len(data)}
	path := filepath.Join(t.TempDir(), "damaged.gguf")
	require.NoError(t, testmodel.Write(t.Context(), path, file))

	found := diagnose(t, nil, "-m", path, shallow).Findings
	require.Len(t, found, 2)
	assert.Equal(t, []doctor.Damage{{Tensor: norm.Name, Detail: "row 0 holds a NaN or an infinity"}}, found[0].Tensors)
	assert.Equal(t, doctor.NotFinite, found[1].Kind)
	assert.Equal(t, "1:rms_norm(blk.1.attn_norm.weight)", found[1].Node)
}

func TestDoctorFindsDamageThatNoRunWouldShow(t *testing.T) {
	file, err := testmodel.File("qwen3moe", dtype.F16)
	require.NoError(t, err)
	damage := map[string]func(data []byte){
		"token_embd.weight":          func(data []byte) { binary.LittleEndian.PutUint16(data[len(data)-2:], 0x7e00) },
		"blk.0.attn_q.weight":        func(data []byte) { clear(data) },
		"blk.1.ffn_down_exps.weight": func(data []byte) { clear(data[1030:5126]) },
	}
	for _, w := range file.Weights {
		if spoil := damage[w.Name]; spoil != nil {
			data, err := w.Source.Rows(0, w.Rows(), make([]byte, w.Bytes()))
			require.NoError(t, err)
			spoil(data)
			w.Source = graph.Memory{Data: data, RowBytes: w.RowBytes()}
		}
	}
	path := filepath.Join(t.TempDir(), "damaged.gguf")
	require.NoError(t, testmodel.Write(t.Context(), path, file))
	found := diagnose(t, nil, "-m", path, shallow).Findings
	require.Len(t, found, 1)
	assert.Equal(t, doctor.DamagedFile, found[0].Kind)
	assert.ElementsMatch(t, lo.Keys(damage), lo.Map(found[0].Tensors, func(d doctor.Damage, _ int) string { return d.Tensor }))
	assert.Contains(t, doctorWith(t.Context(), nil, "-m", path, shallow).out, "- `blk.0.attn_q.weight`: it is all zeros")
}

func TestDoctorReadsAFoldersTensorsAsTheyAreStored(t *testing.T) {
	dir := testmodel.Folder(t, "llama")
	assert.True(t, diagnose(t, nil, "-m", dir, "--quant", "q4_0", shallow).Healthy)
	path := filepath.Join(dir, "model.safetensors")
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	clear(data[len(data)/2+50:][:4096])
	require.NoError(t, os.WriteFile(path, data, 0o600))
	found := diagnose(t, nil, "-m", dir, "--quant", "q4_0", shallow).Findings
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Tensors[0].Tensor, "model.layers.")
}

func TestDoctorsReportShowsNoPath(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "Ada Lovelace")
	require.NoError(t, os.Mkdir(dir, 0o700))
	path := filepath.Join(dir, "secret.gguf")
	require.NoError(t, os.Rename(testmodel.GGUF(t, "llama", dtype.Q80), path))
	leaky := planted.Meddler{Name: "leaky", Nodes: ":attend", Touch: func(int, []float32) {
		panic("cannot read " + path + ` or C:\Users\babbage\cache or ~/byron`)
	}}
	for _, form := range []string{"--json=false", "--json"} {
		o := doctorWith(t.Context(), []plugin.Plugin{leaky}, "-m", path, shallow, form)
		assert.Equal(t, 1, o.status)
		assert.Contains(t, o.out, "panicked: cannot read <path> or <path> or <path>")
		assert.Contains(t, o.out, "--disable leaky")
		for _, private := range []string{"Lovelace", "secret", "babbage", "byron", ".go:"} {
			assert.NotContains(t, o.out, private)
		}
	}
}

func TestDoctorsMisuseAndInterruption(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	for _, args := range [][]string{{}, {"-m", path, "-d", "0"}, {"-m", path, "--disable", "nothing"}} {
		assert.Equal(t, 2, doctorWith(t.Context(), nil, args...).status, args)
	}
	// A step that is cut short must not be laid at a feature's door.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopper := planted.Meddler{Name: "stopper", Nodes: "0:attend", Touch: func(int, []float32) { cancel() }}
	o := doctorWith(ctx, []plugin.Plugin{stopper}, "-m", path, shallow)
	assert.Equal(t, 1, o.status)
	assert.Empty(t, o.out)
	assert.Contains(t, o.err, "interrupted")
}
