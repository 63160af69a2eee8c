package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/ledger"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

type executor struct {
	*Compiler
	api    string
	thread *thread
	device driver.Device
	graphs []compiled
	// hostBytes is the memory of the host's pool.
	hostBytes    []byte
	logitsOnHost *Buffer
	tailsOnHost  *Buffer
	// recordings has the most recently used first.
	recordings []*recorded
	// cacheLimit bounds the bytes of all the pools of pages.
	cacheLimit int64
	// budget bounds a submission's work. It is shortened when the system ends one.
	budget    int
	shortened bool

	// Run hands its arguments to runStep in these, so that it allocates nothing.
	ctx     context.Context //nolint:containedctx // only for the length of a Run
	current plugin.Step
	runStep func() error
	// logits are those of the last step, and nil if it failed. With several spans they are gathered.
	logits, gathered []float32
	width            int
	// unusable says that the device was lost, or is closed.
	unusable error
}

func (e *executor) Run(ctx context.Context, step plugin.Step) error {
	e.logits = nil
	if err := e.check(step); err != nil {
		return err
	}
	e.ctx, e.current = ctx, step
	err := e.onDevice(e.runStep)
	e.ctx, e.current = nil, plugin.Step{}
	return err
}

// onDevice does some work on the device's thread, unless that is past working.
func (e *executor) onDevice(work func() error) error {
	if e.unusable != nil {
		return e.unusable
	}
	err := e.explain(e.thread.do(work))
	if errors.Is(err, driver.ErrLost) {
		e.unusable = err
	}
	return err
}

// check holds a step to the bounds that the kernels rely on.
func (e *executor) check(step plugin.Step) error {
	tokens, outputs := 0, 0
	for _, span := range step.Spans {
		if s, ok := span.Sequence.(*sequence); !ok || s.owner != e {
			return errors.New("the sequence is closed, or belongs to another model")
		}
		if len(span.Tokens) == 0 || span.Outputs < 0 || span.Outputs > len(span.Tokens) {
			return fmt.Errorf("a span has %d tokens and %d outputs", len(span.Tokens), span.Outputs)
		}
		if context := e.config.Run.Context; span.Position < 0 || span.Position+len(span.Tokens) > context {
			return fmt.Errorf("%d tokens from position %d do not fit a context of %d", len(span.Tokens), span.Position, context)
		}
		least, most := slices.Min(span.Tokens), slices.Max(span.Tokens)
		if least < 0 || int(most) >= e.vocabulary {
			return fmt.Errorf("the tokens run from %d to %d, but the model has %d", least, most, e.vocabulary)
		}
		if err := ledger.CheckMask(span, e.graphs[step.Graph].graph.States); err != nil {
			return err
		}
		tokens, outputs = tokens+len(span.Tokens), outputs+span.Outputs
	}
	most := min(e.graphs[step.Graph].graph.MaxTokens, e.config.Run.Batch)
	if tokens > most || outputs > e.config.Outputs {
		return fmt.Errorf("a step of %d tokens and %d outputs is above the limits of %d and %d", tokens, outputs, most, e.config.Outputs)
	}
	return nil
}

// runCurrent runs the step, on the device's thread.
func (e *executor) runCurrent() error {
	g, spans := &e.graphs[e.current.Graph], e.current.Spans
	logits, err := e.runSpans(g, spans)
	if err != nil {
		return err
	}
	for i := range g.nodes {
		for _, span := range spans {
			if rowsOf(span, g.nodes[i].node.Out[0].Domain) > 0 {
				g.nodes[i].calls++
				break
			}
		}
	}
	for i := range e.counters {
		c := &e.counters[i]
		c.total += int64(view[uint32](e.floatsOf(c.onHost))[0] - uint32(c.total))
	}
	e.logits, e.width = logits, g.graph.Logits.Width
	return nil
}

// runSpans runs them in turn, since the kernels read one sequence's pages. Either all of them finish, or none.
func (e *executor) runSpans(g *compiled, spans []plugin.Span) (logits []float32, err error) {
	for _, span := range spans {
		if err := span.Sequence.(*sequence).begin(span.Position, span.Position+len(span.Tokens), g.graph.Phase != graph.Decode); err != nil {
			return nil, err
		}
	}
	e.gathered = e.gathered[:0]
	for _, span := range spans {
		if err := e.runSpan(g, span); err != nil {
			return nil, err
		}
		logits = e.floatsOf(e.logitsOnHost)[:span.Outputs*g.graph.Logits.Width]
		if len(spans) > 1 {
			e.gathered = append(e.gathered, logits...)
			logits = e.gathered
		}
	}
	for _, span := range spans {
		span.Sequence.(*sequence).finish(span.Position + len(span.Tokens))
	}
	return logits, nil
}

// writeStep lays a span out as step.h reads it.
func (e *executor) writeStep(span plugin.Span) {
	words, mask := view[int32](e.floatsOf(e.stepOnHost)), stepHead+e.config.Run.Batch
	words[0], words[1], words[2], words[3] = int32(span.Position), int32(len(span.Tokens)), int32(span.Outputs), int32(mask-span.Position)
	for i, token := range span.Tokens {
		words[stepHead+i], words[mask+i] = token, int32(span.SeesTo(span.Position+i))
	}
	span.Sequence.(*sequence).writeTables(words)
	e.writeTails(span.Position, len(span.Tokens))
}

func (e *executor) runSpan(g *compiled, span plugin.Span) error {
	if err := e.ctx.Err(); err != nil {
		return err
	}
	shape := Shape{len(span.Tokens), span.Outputs}
	e.writeStep(span)
	for _, f := range g.fills {
		f.write(span, e.floatsOf(f.onHost))
	}
	if e.current.Watch != nil {
		return e.watch(g, span)
	}
	r, err := e.recording(e.current.Graph, shape, e.depthOf(span.Position, shape.Tokens))
	for i := 0; err == nil && i < len(r.parts); i++ {
		if err = e.ctx.Err(); err == nil {
			err = r.parts[i].Run()
		}
		if errors.Is(err, driver.ErrTooLong) {
			e.shorten(r.works[i])
		}
	}
	return err
}

func (e *executor) floatsOf(onHost *Buffer) []float32 {
	return view[float32](e.hostBytes[onHost.offset:][:onHost.bytes])
}

// rowsOf is the number of rows that a span gives a domain, and positionOf is that of one of them.
func rowsOf(span plugin.Span, domain graph.Domain) int {
	if domain == graph.PerOutput {
		return span.Outputs
	}
	return (span.Position+len(span.Tokens))/domain.Block() - span.Position/domain.Block()
}

func positionOf(span plugin.Span, domain graph.Domain, row int) int {
	if domain == graph.PerOutput {
		row += len(span.Tokens) - span.Outputs
	}
	return (span.Position/domain.Block() + row) * domain.Block()
}

func (e *executor) Logits(output int) []float32 {
	if e.logits == nil {
		return nil
	}
	return e.logits[output*e.width:][:e.width:e.width]
}

func (e *executor) Calls() map[string]int64 {
	calls := map[string]int64{}
	for _, g := range e.graphs {
		for _, n := range g.nodes {
			for _, kind := range n.kinds {
				calls[kind] += n.calls
			}
		}
	}
	return calls
}

func (e *executor) Counters() map[string]int64 {
	totals := make(map[string]int64, len(e.counters))
	for _, c := range e.counters {
		totals[c.name] = c.total
	}
	return totals
}

func (e *executor) Close() error {
	e.unusable = errors.New("the model is closed")
	defer e.thread.stop()
	return e.thread.do(func() error {
		e.forgetRecordings()
		if e.Compiler != nil {
			e.freeMemory()
		}
		if e.device == nil {
			return nil
		}
		return e.device.Close()
	})
}

func (e *executor) freeMemory() {
	for _, p := range []*pool{e.constants, e.arena, e.scratch, e.host} {
		p.free()
	}
	for _, p := range e.states.pools {
		for _, s := range p.states {
			s.buffer.pool.free()
		}
	}
}
