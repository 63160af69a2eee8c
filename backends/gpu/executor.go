package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/backends/internal/driver"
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
	sequences    []*sequence
	// budget bounds a submission's work. It is shortened when the system ends one.
	budget    int
	shortened bool

	// Run hands its arguments to runStep in these, so that it allocates nothing.
	ctx     context.Context //nolint:containedctx // only for the length of a Run
	current plugin.Step
	runStep func() error
	// logits are those of the last step, and nil if it failed. With several spans they are gathered.
	logits, gathered []float32
	// lost is the error that ended the device.
	lost error
}

func (e *executor) Run(ctx context.Context, step plugin.Step) error {
	if e.logits = nil; e.lost != nil {
		return e.lost
	}
	if err := e.check(step); err != nil {
		return err
	}
	e.ctx, e.current = ctx, step
	err := e.explain(e.thread.do(e.runStep))
	if e.ctx, e.current = nil, (plugin.Step{}); errors.Is(err, driver.ErrLost) {
		e.lost = err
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
		if least, most := slices.Min(span.Tokens), slices.Max(span.Tokens); least < 0 || int(most) >= e.vocabulary {
			return fmt.Errorf("the tokens run from %d to %d, but the model has %d", least, most, e.vocabulary)
		}
		tokens, outputs = tokens+len(span.Tokens), outputs+span.Outputs
	}
	if most := min(e.graphs[step.Graph].graph.MaxTokens, e.config.Run.Batch); tokens > most || outputs > e.config.Outputs {
		return fmt.Errorf("a step of %d tokens and %d outputs is above the limits of %d and %d", tokens, outputs, most, e.config.Outputs)
	}
	return nil
}

// runCurrent runs the step, on the device's thread. Each sequence has buffers of its own, so the spans run in turn.
func (e *executor) runCurrent() error {
	g, spans := &e.graphs[e.current.Graph], e.current.Spans
	var logits []float32
	e.gathered = e.gathered[:0]
	for _, span := range spans {
		if err := e.runSpan(g, span); err != nil {
			return err
		}
		if logits = e.floatsOf(e.logitsOnHost)[:span.Outputs*g.graph.Logits.Width]; len(spans) > 1 {
			e.gathered = append(e.gathered, logits...)
			logits = e.gathered
		}
	}
	for _, span := range spans {
		span.Sequence.(*sequence).books.Finish(span.Position + len(span.Tokens))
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
	e.logits = logits
	return nil
}

func (e *executor) runSpan(g *compiled, span plugin.Span) error {
	s, shape := span.Sequence.(*sequence), Shape{len(span.Tokens), span.Outputs}
	if err := e.ctx.Err(); err != nil {
		return err
	}
	if err := s.begin(span.Position, span.Position+shape.Tokens, g.graph.Phase != graph.Decode); err != nil {
		return err
	}
	words := view[int32](e.floatsOf(e.stepOnHost))
	words[0], words[1], words[2], words[3] = int32(span.Position), int32(shape.Tokens), int32(shape.outputs), int32(s.books.Current)
	copy(words[stepWords:], span.Tokens)
	e.writeTails(span.Position, shape.Tokens)
	for _, f := range g.fills {
		f.write(span, e.floatsOf(f.onHost))
	}
	if e.current.Watch != nil {
		return e.watch(g, span)
	}
	r, err := s.recording(e.current.Graph, shape, e.depthOf(span.Position, shape.Tokens))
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
	width := e.graphs[0].graph.Logits.Width
	return e.logits[output*width:][:width:width]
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
	var errs []error
	for len(e.sequences) > 0 {
		errs = append(errs, e.sequences[0].Close())
	}
	defer e.thread.stop()
	return errors.Join(append(errs, e.thread.do(func() error {
		if e.Compiler != nil {
			free(slices.Concat(e.constants.memory, e.arena.memory, e.scratch.memory, e.host.memory))
		}
		if e.device == nil {
			return nil
		}
		return e.device.Close()
	}))...)
}
