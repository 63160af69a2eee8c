package trial

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/matrix"
)

const (
	// promptTokens and replyTokens make one request, in the proportion of bench's defaults.
	promptTokens, replyTokens = 128, 32
	// sampleBytes of weights outgrow a CPU's caches, and outweigh what a GPU pays for each step.
	sampleBytes = 512 << 20
	// The first round warms up. Those past the fewest are held only until enough time has gone.
	fewestRounds, mostRounds, enough = 2, 6, 2 * time.Second
	// slack is how many times longer a feature may make the prompt's reading. Less may be noise, or be repaid at depth.
	slack = 1.1
)

// timing is that of a request's prompt, and of all of it.
type timing struct{ prompt, whole time.Duration }

// sample is the first layers of a large model, which stand for it.
func (s *Subject) sample() *crosscheck.Subject {
	layers := int64(s.Network.Facts().Layers)
	bytes := lo.SumBy(s.File.Weights, func(w *graph.Weight) int64 { return int64(w.Bytes()) })
	return crosscheck.Leading(s.Network, int(min(layers, layers*sampleBytes/max(bytes, 1))))
}

// timeGPU takes from the GPU's plan each approximation of prefill that is slower than the plain kernels, and times
// what is left. Those that act in decode are not judged, since they pay only at a depth that a trial does not reach.
func (s *Subject) timeGPU(ctx context.Context, sample *crosscheck.Subject) (best timing, slower []resolve.Fallback, err error) {
	if best, err = s.time(ctx, s.config(sample, s.GPU)); err != nil {
		return best, nil, err
	}
	lab := s.Lab(s.GPU)
	for _, name := range lab.Approximations(sample) {
		if lab.Spec(name).Phases != graph.FastPrefill {
			continue
		}
		plain := s.GPU.Without(name, errors.New("it is being timed"))
		without, err := s.time(ctx, s.config(sample, plain))
		if err != nil {
			return best, nil, err
		}
		if ratio := float64(best.prompt) / float64(without.prompt); ratio > slack {
			reason := fmt.Sprintf("in a trial on this machine a prompt took %.2f times as long with it", ratio)
			s.GPU, best, slower = plain, without, append(slower, resolve.Fallback{Feature: name, Reason: reason, Slower: true})
		}
	}
	return best, slower, nil
}

// speedups is the CPU's time for a request over the GPU's, and over that of the two together if the model has experts
// to leave to the CPU.
func (s *Subject) speedups(ctx context.Context, sample *crosscheck.Subject, gpu timing) (whole, split float64, err error) {
	cpu, err := s.time(ctx, s.config(sample, s.CPU))
	whole = float64(cpu.whole) / float64(gpu.whole)
	if err != nil || whole <= 1 || len(engine.ExpertLayers(s.Network)) == 0 {
		return whole, 0, err
	}
	config := s.config(sample.Like(delegating{s.Network}), s.GPU)
	config.Split = &engine.Split{Experts: s.Network.Facts().Layers, Device: s.CPU.Device.Device, Plan: s.CPU}
	both, err := s.time(ctx, config)
	if err != nil {
		return 0, 0, gpuError{err}
	}
	return whole, float64(cpu.whole) / float64(both.whole), nil
}

// delegating leaves all of a network's experts to another device. A sample must be cut from that, since it only copies nodes.
type delegating struct{ plugin.Network }

func (d delegating) Build(g *graph.Graph) *graph.Value {
	g.DelegateExperts(math.MaxInt)
	return d.Network.Build(g)
}

// time is the best of a few rounds, since whatever else the machine does can only add to one.
func (s *Subject) time(ctx context.Context, config engine.Config) (best timing, err error) {
	task := "timing " + matrix.DeviceName(config.Device) + lo.Ternary(config.Split == nil, "", " with its experts on the CPU")
	e, err := s.load(ctx, config, task)
	if err != nil {
		return best, err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	sequence, err := e.NewSequence()
	if err != nil {
		return best, err
	}
	vocabulary := s.Network.Facts().Vocabulary
	tokens := lo.Times(promptTokens+replyTokens, func(i int) int32 { return int32((3 + 29*i) % vocabulary) })
	reply := tokens[promptTokens:]
	if s.Network.Facts().Purpose != capabilities.PurposeGenerate {
		reply = nil
	}
	last := func(n int) engine.Results {
		return engine.Results{Kind: graph.Logits, Last: n, Visit: func(int, []float32) { s.Alive(task) }}
	}
	best = timing{math.MaxInt64, math.MaxInt64}
	for round, spent := 0, time.Duration(0); round < fewestRounds || round < mostRounds && spent < enough; round++ {
		sequence.Forget()
		start := s.Now()
		if err := sequence.Extend(ctx, engine.Prefill, engine.Input{Tokens: tokens[:promptTokens]}, last(1)); err != nil {
			return best, err
		}
		prompt := max(s.Now().Sub(start), time.Nanosecond)
		if err := sequence.Extend(ctx, engine.Decode, engine.Input{Tokens: reply}, last(len(reply))); err != nil {
			return best, err
		}
		took := max(s.Now().Sub(start), time.Nanosecond)
		best, spent = timing{min(best.prompt, prompt), min(best.whole, took)}, spent+took
	}
	return best, nil
}

// config is that of an engine which has room for the request.
func (s *Subject) config(network plugin.Network, plan *resolve.Plan) engine.Config {
	config := engine.Config{
		Network: network, Registry: s.Registry, Plan: plan, Device: plan.Device.Device, Run: *plan.Run, Logger: slog.New(slog.DiscardHandler), Parallel: 1,
	}
	config.Run.Context, config.Run.Batch = promptTokens+replyTokens, min(plan.Run.Batch, promptTokens)
	return config
}

func (s *Subject) load(ctx context.Context, config engine.Config, task string) (*engine.Engine, error) {
	s.Alive(task)
	config.Progress = func(int64, int64) { s.Alive(task) }
	return engine.Open(ctx, config)
}
