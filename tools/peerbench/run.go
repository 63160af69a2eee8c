package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/cpuid/v2"
	"github.com/samber/lo"
)

// arms lists the sides of a test, ours first.
func (o options) arms(t test) ([]arm, error) {
	own := lo.Ternary(t.Start, jacquardStart, jacquardArm)
	arms := []arm{own("jacquard", o.jacquard, o.flags)}
	switch {
	case o.peer == "":
		arms = append(arms, own("baseline", o.jacquard, o.peerFlags))
	case t.Parallel > 0:
		path, err := beside(o.peer, "llama-batched-bench")
		if err != nil {
			return nil, fmt.Errorf("llama-bench runs one stream, so %w", err)
		}
		arms = append(arms, batchedArm(path, o.peerFlags))
	case t.Start:
		path, err := beside(o.peer, "llama-completion")
		if err != nil {
			return nil, fmt.Errorf("llama-bench prints no token, so %w", err)
		}
		arms = append(arms, peerStart("llama.cpp", path, o.peerFlags, llamaStarts...))
	default:
		arms = append(arms, llamaArm(o.peer, o.peerFlags))
	}
	switch {
	case o.ik == "":
	case t.Start:
		path, err := beside(o.ik, "llama-cli")
		if err != nil {
			return nil, fmt.Errorf("llama-bench prints no token, so %w", err)
		}
		arms = append(arms, peerStart(ikName, path, o.ikFlags, nil))
	default:
		arms = append(arms, ikArm(o.ik, o.ikFlags))
	}
	for i := range arms[1:] {
		arms[1+i].model = o.peerModel
	}
	return arms, nil
}

// checkPeers finds an unfit peer or a missing program.
func (o options) checkPeers(ctx context.Context) error {
	for _, peer := range lo.Compact([]string{o.peer, o.ik}) {
		if err := checkNative(ctx, peer, hostInstructions()); err != nil {
			return err
		}
	}
	for _, t := range o.tests() {
		if _, err := o.arms(t); err != nil {
			return err
		}
	}
	return nil
}

func (o options) run(ctx context.Context, out, log io.Writer) error {
	// A mistyped model or an unfit peer is reported before minutes are spent on what comes before it.
	bounds := map[string]func(positions int) int64{}
	for _, model := range append(lo.Compact([]string{o.peerModel}), o.models...) {
		var err error
		if bounds[model], err = memoryBound(model); err != nil {
			return err
		}
	}
	if err := o.checkPeers(ctx); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "peerbench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	w := workload{threads: o.threads, repetitions: o.repetitions, promptFile: filepath.Join(dir, "prompt.txt")}
	if err := os.WriteFile(w.promptFile, []byte(startPrompt), 0o600); err != nil {
		return err
	}

	var all []result
	for _, w.model = range o.models {
		for _, t := range o.tests() {
			results, err := o.runTest(ctx, w, t, bounds[w.model], log)
			if err != nil {
				return err
			}
			all = append(all, results...)
		}
	}
	if o.json {
		return printJSON(out, all)
	}
	return printTable(out, all)
}

func (o options) runTest(ctx context.Context, w workload, t test, bound func(positions int) int64, log io.Writer) ([]result, error) {
	arms, err := o.arms(t)
	if err != nil {
		return nil, err
	}
	measure := func(ctx context.Context, a arm, setting []string) (sample, error) {
		s, err := a.measure(ctx, setting, w, t)
		if err == nil {
			fmt.Fprintf(log, "%s, %s: %8.1f tokens/s  %s %s\n", w.model, t, s.tokensPerSecond, a.name, strings.Join(setting, " "))
		}
		return s, err
	}
	if t.Start { // a round that does not count warms the file cache
		if _, err := compare(ctx, arms, 1, measure); err != nil {
			return nil, err
		}
	}
	results, err := compare(ctx, arms, o.rounds, measure)
	for i := range results {
		r := &results[i]
		r.Model, r.test, r.Threads, r.Processor = baseName(w.model), t, w.threads, cpuid.CPU.BrandName
		r.BoundBytes = bound(max(1, t.Parallel) * (t.Depth + t.Prompt + t.Gen))
	}
	return results, err
}

// printJSON writes a line for each result, so that the output of several runs can be joined.
func printJSON(out io.Writer, results []result) error {
	for _, r := range results {
		if err := json.NewEncoder(out).Encode(r); err != nil {
			return err
		}
	}
	return nil
}
