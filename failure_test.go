package jacquard_test

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// hook is a feature that calls a function in every task of every residual sum.
type hook func()

type hookedAdd struct{}

func (hookedAdd) Kind() string { return "hook" }

func (h hook) Spec() plugin.Spec {
	return plugin.Spec{Name: "hook", Exact: true, Phases: graph.AllPhases, Env: "HOOK", Kernels: []plugin.Kernel{
		cpu.For(func(c *cpu.Compiler, _ hookedAdd, n *graph.Node) []cpu.Job {
			a, b, out, add := c.Floats(n.In[0]), c.Floats(n.In[1]), c.Floats(n.Out[0]), c.Add(n.Out[0].Width)
			return []cpu.Job{{
				Tasks: func(p *cpu.Pass) int { return p.Rows(n.Out[0].Domain) },
				Run: func(_ *cpu.Worker, row int) {
					h()
					add(out.Row(row), a.Row(row), b.Row(row))
				},
			}}
		}),
	}}
}

func (hook) Rewrite(g *graph.Graph, _ plugin.Params) {
	for _, n := range g.Nodes {
		if _, ok := n.Op.(graph.Add); ok {
			g.Replace(hookedAdd{}, n.In, n.Out...)
		}
	}
}

func TestAFailedPassLeavesTheSessionUsable(t *testing.T) {
	path, tokens := testmodel.GGUF(t, "qwen3-window", dtype.F16), modeltest.Tokens(40, 1)
	_, plain := modeltest.Open(t, path)
	want := modeltest.Logits(t, plain, tokens, 30)

	var trouble atomic.Pointer[func()]
	var calls atomic.Int32
	_, session := modeltest.Open(t, path, jacquard.WithThreads(3), jacquard.WithEnable("hook"), jacquard.WithPlugins(hook(func() {
		if f := trouble.Load(); f != nil {
			calls.Add(1)
			(*f)()
		}
	})))
	fail := func(ctx context.Context, f func()) error {
		modeltest.Logits(t, session, tokens[:30], 30)
		calls.Store(0)
		trouble.Store(&f)
		err := session.Evaluate(ctx, tokens, 30, func(int, []float32) { t.Error("a failed pass gave logits") })
		trouble.Store(nil)
		modeltest.RequireSameBits(t, want, modeltest.Logits(t, session, tokens, 30))
		return err
	}

	ctx, cancel := context.WithCancel(t.Context())
	assert.ErrorIs(t, fail(ctx, cancel), context.Canceled)
	assert.EqualValues(t, 2*10, calls.Load(), "it stops after the first of three layers")
	assert.ErrorContains(t, fail(t.Context(), func() { panic("planted") }), "a kernel panicked: planted")
}

func TestAFileCutShortWhileInUseIsAnError(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be cut")
	}
	path := testmodel.GGUF(t, "llama", dtype.F32) // its embedding is read from the file
	_, session := modeltest.Open(t, path, jacquard.WithThreads(2))
	require.NoError(t, os.Truncate(path, 0))
	assert.ErrorContains(t, session.Evaluate(t.Context(), modeltest.Tokens(300, 1), 300, nil), "cut short")
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	model, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q40))
	closed, err := model.NewSession()
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	assert.ErrorIs(t, closed.Evaluate(t.Context(), []int32{1}, 0, nil), jacquard.ErrClosed)

	var last error
	for _, last = range session.Complete(t.Context(), "Once", jacquard.Generation{}) {
		require.NoError(t, model.Close())
	}
	assert.ErrorIs(t, last, jacquard.ErrClosed)
	_, err = model.NewSession()
	assert.ErrorIs(t, err, jacquard.ErrClosed)
	assert.NoError(t, session.Close())
	assert.Positive(t, model.KernelCalls()["fuse_qkv"])
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.F16)
	for want, option := range map[string]jacquard.Option{
		`back end "tpu" is not supported; this build has cpu`: jacquard.WithDevice("tpu"),
		`no device "cpu:1"`:            jacquard.WithDevice("cpu:1"),
		`unknown cache type "q9"`:      jacquard.WithCacheTypes("", "q9"),
		"no attention kernel for bf16": jacquard.WithCacheTypes("bf16", ""),
		"must be fast or exact":        jacquard.WithPrefill("slow"),
		"thread count is -1":           jacquard.WithThreads(-1),
		"Q8_0":                         jacquard.WithQuant("q3_k", false),
		`JACQUARD_CPU_ISA is "sse"`:    tier("sse"),
	} {
		_, err := jacquard.Open(t.Context(), path, option)
		assert.ErrorContains(t, err, want)
	}
	_, err := jacquard.Open(t.Context(), edited(t, func(f *plugin.File) { f.Metadata["general.architecture"] = "mamba" }))
	assert.ErrorContains(t, err, `"mamba" is not supported`)
	assert.ErrorContains(t, err, "llama, mistral3, phi3, qwen2")

	_, session := modeltest.Open(t, path)
	assert.ErrorContains(t, session.Evaluate(t.Context(), []int32{1, 320}, 0, nil), "token 320 at position 1 is outside the vocabulary of 320")
}

func TestDamagedWeightsAreAnErrorNotText(t *testing.T) {
	for _, name := range []string{"blk.0.attn_q.weight", "blk.1.attn_v.weight", "blk.0.ffn_gate.weight"} {
		_, session := modeltest.Open(t, edited(t, func(f *plugin.File) {
			for _, w := range f.Weights {
				if w.Name == name {
					w.Source = graph.Memory{Data: bytes.Repeat([]byte{0xff}, w.Bytes()), RowBytes: w.RowBytes()}
				}
			}
		}))
		assert.ErrorContains(t, collect(session.Complete(t.Context(), "Once", jacquard.Generation{})).err, "not finite", name)
	}
}
