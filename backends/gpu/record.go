package gpu

import (
	"slices"

	"github.com/jacquard/jacquard/backends/internal/driver"
)

const (
	// recordingsKept is how many shapes of step are kept ready: decode for each number of
	// sequences or guesses, a whole batch with and without logits at some depths, and the last few odd ends of prompts.
	recordingsKept = 96
	// submissionWork bounds a submission, in bytes of weights and cache. Prefill counts them for each
	// token: that is some 30 billion multiplications, which a weak GPU does well within the two
	// seconds after which a watchdog resets it. Decode may do four times as many, so that
	// eight sequences of an 8B model take one wait.
	submissionWork = 1 << 34
)

// recorded is a step of one graph and shape, for any sequences. A request can be cancelled between its parts.
type recorded struct {
	graph int
	shape Shape
	depth int
	parts []driver.Recording
	// works and thens have each part's.
	works []int
	thens []*compiledNode
}

func (r *recorded) free() {
	for _, part := range r.parts {
		part.Free()
	}
}

// recording finds a step's, or makes it.
func (e *executor) recording(graph int, shape Shape, depth int) (*recorded, error) {
	for i, r := range e.recordings {
		if r.graph == graph && r.shape == shape && r.depth == depth {
			copy(e.recordings[1:], e.recordings[:i])
			e.recordings[0] = r
			return r, nil
		}
	}
	if len(e.recordings) == recordingsKept {
		e.recordings[recordingsKept-1].free()
		e.recordings = e.recordings[:recordingsKept-1]
	}
	r := &recorded{graph: graph, shape: shape, depth: depth}
	for _, submission := range e.submissions(&e.graphs[graph], shape, depth) {
		part, err := e.device.Record(submission.commands)
		if err != nil {
			r.free()
			return nil, err
		}
		r.parts, r.works = append(r.parts, part), append(r.works, submission.work)
		r.thens = append(r.thens, submission.then)
	}
	e.recordings = slices.Insert(e.recordings, 0, r)
	return r, nil
}

// forgetRecordings is for when they name memory that is about to go, or are cut to another budget.
func (e *executor) forgetRecordings() {
	for _, r := range e.recordings {
		r.free()
	}
	e.recordings = nil
}

// submissions lists a step's commands. Those of a lone token take one wait, and one for each delegated node, unless the system has found that too long.
func (e *executor) submissions(g *compiled, shape Shape, depth int) (all []piece) {
	last, splits := piece{commands: e.opening(shape)}, shape.Tokens > 1 || e.shortened
	for i := range g.nodes {
		for _, next := range e.pieces(&g.nodes[i], shape, depth) {
			if last.then != nil || splits && last.work > 0 && next.work > 0 && last.work+next.work > e.budget {
				all, last = append(all, last), piece{}
			}
			last = piece{append(last.commands, next.commands...), last.work + next.work, next.then}
		}
	}
	return append(all, piece{commands: e.closing(last.commands, g, shape), work: last.work})
}

func (e *executor) opening(shape Shape) []driver.Command {
	return []driver.Command{e.sendTable(e.table.bytes(shape.spans))}
}

// sendTable copies the start of the step's table to the device.
func (e *executor) sendTable(bytes int) driver.Command {
	return driver.Copy(e.stepOnHost.address().Slice(0, bytes), e.step.address().Slice(0, bytes))
}

func (e *executor) closing(commands []driver.Command, g *compiled, shape Shape) []driver.Command {
	logits := transfer{e.Buffer(g.graph.Logits), e.logitsOnHost, g.graph.Logits}
	commands = logits.record(commands, shape)
	for _, c := range e.counters {
		commands = append(commands, driver.Copy(c.onDevice.address(), c.onHost.address()))
	}
	return commands
}

func (t *transfer) record(commands []driver.Command, shape Shape) []driver.Command {
	if bytes := shape.Rows(t.value.Domain) * rowBytes(t.value); bytes > 0 {
		return append(commands, driver.Copy(t.from.address().Slice(0, bytes), t.to.address().Slice(0, bytes)))
	}
	return commands
}

func (d *dispatch) runs(shape Shape) bool {
	groups := d.Groups(shape)
	return slices.Min(groups[:]) > 0
}

func (n *compiledNode) record(commands []driver.Command, shape Shape) []driver.Command {
	beside := false
	for _, d := range n.dispatches {
		// A launch that is left out hands its barrier on.
		switch beside = beside && d.beside; {
		case d.transfer != nil:
			commands = d.transfer.record(commands, shape)
		case d.runs(shape):
			command := driver.Command{Kernel: d.program.kernel, Params: d.params, Groups: d.Groups(shape), Beside: beside}
			for _, b := range d.buffers {
				command.Buffers = append(command.Buffers, b.address())
			}
			commands, beside = append(commands, command), true
		}
	}
	return commands
}
