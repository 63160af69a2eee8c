package tests

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/amd"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

func idleFeatures(t *testing.T, args ...string) []string {
	t.Helper()
	status, stdout, stderr := runResolve(t, append(args, "--json", "--enable", "all,tq4_mmq,half_product,flash_attention"))
	require.Zero(t, status, stderr)
	assert.NotContains(t, stderr, "stand in")
	return lo.FilterMap(decode[resolve.Plan](t, []byte(stdout)).Decisions, func(d resolve.Decision, _ int) (string, bool) { return d.Feature, d.Idle })
}

// savedHeader saves a model of a published shape, as far as its first tensors.
func savedHeader(t *testing.T, shape string, typ dtype.Type) string {
	t.Helper()
	file, err := testmodel.File(shape, typ)
	require.NoError(t, err)
	start := &head{room: 4 << 20}
	_ = gguf.Write(t.Context(), start, file, nil) // it fails when there is no more room
	return saveText(t, filepath.Join(t.TempDir(), "header.gguf"), start.text.String())
}

type head struct {
	text bytes.Buffer
	room int
}

func (h *head) Write(p []byte) (int, error) {
	if h.text.Len() > h.room {
		return 0, bytes.ErrTooLarge
	}
	return h.text.Write(p)
}

func TestAProfileIsIdleWhereAFileOfItsShapeIs(t *testing.T) {
	newUser(t)
	for profile, file := range map[string]string{
		"llama":       savedHeader(t, "llama3-8b", dtype.Q40),
		"qwen3":       savedHeader(t, "qwen3-0.6b", dtype.Q80),
		"qwen3.6-tq4": savedHeader(t, "qwen3.6-35b-a3b-cut", dtype.TQ41S),
		"deepseek4":   savedHeader(t, "deepseek4-flash-cut", dtype.Q80),
	} {
		for _, device := range []string{"avx2", "hopper"} {
			want := idleFeatures(t, "-m", file, "--device", device)
			assert.Equal(t, profile != "qwen3.6-tq4", lo.Contains(want, "tq4_mmq"))
			assert.Equal(t, want, idleFeatures(t, "-m", profile, "--device", device), "%s on %s", profile, device)
		}
	}
	assert.Contains(t, idleFeatures(t, "-m", "gemma4", "--device", "m4"), "fuse_compressor_ape_add")
	assert.NotContains(t, idleFeatures(t, "-m", "gemma4", "--device", "hopper"), "flash_attention")
	assert.NotContains(t, idleFeatures(t, "-m", "gemma4", "--quant", "tq4_1s"), "tq4_mmq")
}

func profileWith(t *testing.T, facts string) string {
	return saveText(t, filepath.Join(t.TempDir(), "profile.hcl"), "profile \"mine\" {\n"+facts+"\n}\n")
}

func TestAnOverlaysProfileIsIdleOrRefusedByItsOwnFacts(t *testing.T) {
	newUser(t)
	const llama = "architecture = \"llama\"\nlayers = 8\nfull_layers = 8\n"
	ask := func(facts, device string) []string {
		return []string{"-m", "mine", "--overlay", profileWith(t, facts), "--device", device}
	}
	assert.Contains(t, idleFeatures(t, ask(llama+"head_size = 512", "hopper")...), "flash_attention")
	assert.NotContains(t, idleFeatures(t, ask(llama+"head_size = 80", "hopper")...), "flash_attention")
	assert.Contains(t, idleFeatures(t, ask(llama+`weight_types = ["f16"]`, "avx2")...), "far_prefetch")
	assert.NotContains(t, idleFeatures(t, ask(llama+`weight_types = ["f16", "q4_0"]`, "avx2")...), "far_prefetch")

	for _, c := range []struct {
		facts, device string
		status        int
		want          string
	}{
		{llama + "heads = 512\nkv_heads = 1", "avx2", 0, ""},
		{llama + "heads = 512\nkv_heads = 1", "rdna2", 1, "takes up to 256 query heads to a key head on a GPU"},
		{llama + "head_size = 2048", "avx2", 0, "idle features are not marked"},
		{llama + "width = 2000000000", "avx2", 0, "idle features are not marked"},
		{llama + "heads = 7\nkv_heads = 3", "avx2", 0, "idle features are not marked"},
		{`architecture = "mamba"`, "avx2", 1, `"mamba"`},
	} {
		status, _, stderr := runResolve(t, append(ask(c.facts, c.device), "--cache-type-v", "q8_0", "--enable", "sparse_v"))
		assert.Equal(t, c.status, status, c)
		assert.Contains(t, stderr, c.want, c)
	}
}

// kernelless puts an operation that has no kernel in the place of attention.
type kernelless struct{}

func (kernelless) Kind() string { return "kernelless" }

func (kernelless) Spec() plugin.Spec {
	return plugin.Spec{Name: "kernelless", Exact: true, Phases: graph.AllPhases}
}

func (k kernelless) Rewrite(g *graph.Graph, _ plugin.Params) {
	for _, n := range g.Nodes {
		if _, ok := n.Op.(graph.Attend); ok {
			g.Replace(k, n.In, n.Out...)
		}
	}
}

func likeFile(t *testing.T, facts capabilities.Model) string {
	t.Helper()
	file, err := testmodel.Like(facts)
	require.NoError(t, err)
	tiny, err := testmodel.File("llama", dtype.F16)
	require.NoError(t, err)
	file.Metadata = lo.Assign(tiny.Metadata, file.Metadata)
	path := filepath.Join(t.TempDir(), "like.gguf")
	require.NoError(t, testmodel.Write(t.Context(), path, file))
	return path
}

func TestResolveRefusesAnOperationWithNoKernelJustIfOpenDoes(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	options := []jacquard.Option{jacquard.WithEnvironment(nil), jacquard.WithPlugins(kernelless{}), jacquard.WithEnable("kernelless")}

	unchecked := append(slices.Clip(options), jacquard.WithoutSelfCheck())
	_, want := jacquard.Open(t.Context(), path, unchecked...)
	require.ErrorContains(t, want, "no kernel for the operation kernelless")
	_, err := jacquard.Resolve(path, unchecked...)
	assert.EqualError(t, err, want.Error())

	assert.Equal(t, resolve.BySelfCheck, decisionOn(t, open(t, path, options...).Plan(), "kernelless").DecidedBy)
	var log bytes.Buffer
	_, err = jacquard.Resolve(path, append(options, jacquard.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))...)
	require.NoError(t, err)
	assert.Contains(t, log.String(), "the self-check will turn a feature off: "+want.Error())
}

func TestResolveRefusesForANamedGPUWhatOpenDoesOnOne(t *testing.T) {
	manyHeads := likeFile(t, capabilities.Model{Architecture: "llama", FullLayers: 1, Heads: 512, KVHeads: 1})
	usual := testmodel.GGUF(t, "llama", dtype.Q80)
	for name, c := range map[string]struct {
		chip, model, want string
		batch             int
	}{
		"too many heads":         {"gfx1030", manyHeads, "takes up to 256 query heads", 0},
		"a batch too large":      {"gfx1030", usual, "use a smaller batch", 1 << 17},
		"a chip with no kernels": {"gfx1010", usual, "no HIP kernels are built for a gfx1010", 0},
	} {
		t.Run(name, func(t *testing.T) {
			on := func(library, device string) []jacquard.Option {
				return []jacquard.Option{
					jacquard.WithEnvironment(nil), jacquard.WithPlugins(amd.New(library)), jacquard.WithDevice(device),
					jacquard.WithBatch(c.batch), jacquard.WithContext(c.batch), jacquard.WithCacheTypes("", "q8_0"), jacquard.WithEnable("sparse_v"),
				}
			}
			_, refused := jacquard.Resolve(c.model, on(os.DevNull, c.chip)...)
			require.ErrorContains(t, refused, c.want)
			_, err := jacquard.Open(t.Context(), c.model, on(standin.HIP(t, 32, standin.Options{Archs: []string{c.chip}}), "hip")...)
			assert.EqualError(t, err, refused.Error())
		})
	}
}

func TestResolveRefusesOnEveryGPUBackEndWithNoDriver(t *testing.T) {
	newUser(t)
	models := lo.Map(testmodel.Names(), func(name string, _ int) string { return testmodel.GGUF(t, name, dtype.F16) })
	for _, device := range []string{"hopper", "rdna2", "m4", `{"api": "vulkan"}`, `{"api": "hip"}`, `{"api": "hip", "arch": "gfx1100:xnack-"}`} {
		huge := []string{"-m", testmodel.GGUF(t, "llama", dtype.Q80), "--device", device, "-c", "131072", "-b", "131072"}
		status, stdout, stderr := runResolve(t, huge)
		assert.Equal(t, 1, status, device)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, "use a smaller batch (-b)")
		resolveOutput(t, append(huge, "-ngl", "0")...)
		for _, model := range lo.Ternary(device == "rdna2", models, models[:1]) {
			resolveOutput(t, "-m", model, "--device", device, "--enable", "all")
		}
	}
}

func TestResolvePassesOverAGPUThatOpenWould(t *testing.T) {
	overlay := saveText(t, filepath.Join(t.TempDir(), "o.hcl"), "backend \"hip\" {\n  rule \"all\" { enabled = true }\n}\n")
	for batch, api := range map[int]string{128: "hip", 1 << 17: "cpu"} {
		var log bytes.Buffer
		plan, err := jacquard.Resolve(testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithEnvironment(nil), jacquard.WithOverlay(overlay),
			jacquard.WithPlugins(hardware{amd.New(os.DevNull).(checker)}), jacquard.WithBatch(batch), jacquard.WithContext(batch),
			jacquard.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		require.NoError(t, err)
		assert.Equal(t, api, plan.Device.API)
		assert.Equal(t, api == "cpu", strings.Contains(log.String(), "hip:0 is passed over"), &log)
	}
}

type checker interface {
	plugin.Backend
	plugin.Checker
}

// hardware claims a card, with no driver.
type hardware struct{ checker }

func (hardware) Probe() ([]capabilities.Device, error) {
	return []capabilities.Device{{API: "hip", Arch: "gfx1030"}}, nil
}
