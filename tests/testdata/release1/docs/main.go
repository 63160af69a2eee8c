// The Go blocks of the first release's README and docs, word for word, with what they need around them.
// Those of plugins.md are quoted from examples/plugin, and that of testing.md is not for users.
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/matrix"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
)

func main() {
	if err := errors.Join(matrixPage(), readme(context.Background())); err != nil {
		log.Fatal(err)
	}
}

func readme(ctx context.Context) error {
	model, err := jacquard.Open(ctx, "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
	if err != nil {
		return err
	}
	defer model.Close()
	messages := []jacquard.Message{{Role: "user", Content: "Why is the sky blue?"}}
	for chunk, err := range model.Chat(ctx, messages, jacquard.Generation{MaxTokens: 200}) {
		if err != nil {
			return err
		}
		fmt.Print(chunk.Text)
	}
	return nil
}

func matrixPage() error {
	plan, err := jacquard.Resolve("gemma4", jacquard.WithDevice("rdna3"))
	why, err := plan.Explain("tq4_mmq")

	before, err := jacquard.NewResolver()
	after, err := jacquard.NewResolver(jacquard.WithOverlay("mine.hcl"))
	changes := resolve.Diff(before, after, *plan.Run)
	fmt.Println(why.Decision.Feature, len(changes) > 0)

	_, damaged := jacquard.NewResolver(jacquard.WithOverlay("docs/main.go"))
	_, isProblems := errors.AsType[matrix.Problems](damaged)
	_, badSwitch := jacquard.Resolve("", jacquard.WithEnable("no_such_feature"))
	_, isSwitchError := errors.AsType[*resolve.SwitchError](badSwitch)
	fmt.Println(isProblems, isSwitchError, len(before.Matrix().Lint(before.Registry())))
	return err
}

// From gpu-kernels.md.

var (
	sources embed.FS
	_       = plugin.Spec{Kernels: gpu.For(compile).Everywhere()}
)

type square struct{}

func (square) Kind() string { return "square" }

func compile(c *gpu.Compiler, _ square, n *graph.Node) []gpu.Launch {
	out := n.Out[0]
	return []gpu.Launch{{
		Program: gpu.Program{Library: gpu.Library{Files: sources, Folder: "kernels"}, File: "square"},
		Groups:  gpu.EachRow(out.Domain, (out.Width+255)/256),
		Args:    gpu.Args{"x": c.Buffer(n.In[0]), "y": c.Buffer(out), "domain": out.Domain, "width": out.Width},
	}}
}

// What the prose of library.md and exact-prefill.md names.
var _ = []any{
	jacquard.Collect, jacquard.Estimate, jacquard.Usage{},
	(*jacquard.Model).Complete, (*jacquard.Model).NewSession, (*jacquard.Model).Plan, (*jacquard.Model).KernelCalls, (*jacquard.Model).Profile,
	(*jacquard.Session).Chat, (*jacquard.Session).Complete, (*jacquard.Session).Evaluate,
	jacquard.WithProfile, jacquard.WithMatrix, jacquard.WithoutOverlays, jacquard.WithDisable, jacquard.WithParam, jacquard.WithPlugins,
	jacquard.WithEnvironment, jacquard.WithLogger, jacquard.WithProgress, jacquard.WithParallel, jacquard.WithBatch, jacquard.WithPrefill,
	jacquard.RequestError{}.Field, &jacquard.ContextError{},
	jacquard.ErrNoChatTemplate, jacquard.ErrNoTools, jacquard.ErrNoMemory, jacquard.ErrBusy, jacquard.ErrClosed,
	(*plugin.Voucher)(nil), (*plugin.Cutter)(nil),
}
