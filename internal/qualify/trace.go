package qualify

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/sys/host"
)

type phase string

const (
	inDecode  phase = "decode"
	inPrefill phase = "prefill"
)

// trace is what an arm did on the script. It is small, so each arm runs once, and
// alone in memory, however many others it is compared with.
type trace struct {
	features []string
	rows     []row
	work     map[phase]work
	peak     int64
	// failure is what ended the script early, if anything did.
	failure error
}

// row stands for the logits of one position.
type row struct {
	phase    phase
	position int
	digest   [sha256.Size]byte
}

// piece feeds the tokens up to end, and takes the logits of the last outputs of them.
type piece struct {
	phase        phase
	end, outputs int
}

func (p piece) run(ctx context.Context, l *lane, tokens []int32, visit func(position int, logits []float32)) error {
	if p.outputs == 0 {
		return l.goTo(ctx, tokens[:p.end])
	}
	phase := engine.Prefill
	if p.phase == inDecode {
		phase = engine.Decode
	}
	return l.sequence.Extend(ctx, phase, engine.Input{Tokens: tokens[l.sequence.Len():p.end]}, engine.Results{Last: p.outputs, Visit: visit})
}

// script has every kind of step that a feature may treat in a way of its own, near
// the start and at the depth. A piece that ends at 0 starts a new sequence.
//
// Past the usual depth, the tokens ahead of position deep give no logits. What went wrong there is in the cache.
func script(depth, deep, batch int) (pieces []piece) {
	held := 0
	feed := func(sizes ...int) {
		for _, n := range sizes {
			if n > 0 {
				held += n
				pieces = append(pieces, piece{inPrefill, held, n})
			}
		}
	}
	decode := func(n int) {
		for range n {
			held++
			pieces = append(pieces, piece{inDecode, held, 1})
		}
	}
	restart := func() { held, pieces = 0, append(pieces, piece{phase: inPrefill}) }

	restart()
	decode(9)
	restart()
	// Only a step with few logits can be a whole batch.
	held = min(batch+5, depth)
	pieces = append(pieces, piece{inPrefill, held, 1})
	decode(4)
	restart()
	feed(min(131, depth/4), 2, 3, 7, 8, 9)
	finish := func(depth int) {
		feed(depth - 8 - held)
		decode(16)
		feed(5, 19)
	}
	finish(min(depth, DefaultDepth))
	if depth > DefaultDepth {
		restart()
		held, pieces = deep, append(pieces, piece{phase: inPrefill, end: deep})
		finish(depth)
	}
	return pieces
}

// traces runs the script in each arm that has not run it yet.
func (s *subject) traces(ctx context.Context, arms ...arm) ([]*trace, error) {
	traces := make([]*trace, len(arms))
	// The last is the reference. If it fails, the others are not to blame.
	for i, a := range slices.Backward(arms) {
		plan, err := s.resolve(a)
		if err != nil {
			return nil, err
		}
		key, features, busy := keyOf(plan), []string{}, []string(nil)
		for _, d := range plan.Decisions {
			if lo.FromPtr(d.Enabled) {
				features = append(features, d.Feature)
			}
			if lo.FromPtr(d.Enabled) && !d.Idle {
				busy = append(busy, d.Feature)
			}
		}
		if s.traced[key] == nil {
			what := lo.FirstOr(busy, "the plain graph")
			if len(busy) > 1 {
				what = fmt.Sprint(len(busy), " features together")
			}
			s.traced[key], err = s.trace(ctx, a, fmt.Sprintf("checking %s with %s prefill", what, a.prefill))
			if err != nil {
				return nil, err
			}
		}
		traces[i] = new(*s.traced[key])
		traces[i].features = features
		if len(busy) == 0 && traces[i].failure != nil {
			return nil, fmt.Errorf("the model fails with every feature off: %w", traces[i].failure)
		}
	}
	return traces, nil
}

func (s *subject) trace(ctx context.Context, a arm, task string) (_ *trace, err error) {
	saved, err := s.savedFor(ctx, a)
	if err != nil {
		return nil, err
	}
	peak := host.WatchMemory(ctx)
	t := &trace{work: map[phase]work{inDecode: newWork(), inPrefill: newWork()}}
	e, err := s.load(ctx, a)
	t.failure = err
	if err != nil {
		return t, ctx.Err()
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	l := &lane{engine: e, saved: saved, progress: func(done, total int) { s.progress(task, done, total) }}
	pieces := script(s.Depth, s.timedFrom(), s.plan.Run.Batch)
	total := lo.SumBy(pieces, func(p piece) int { return p.outputs })
	for _, p := range pieces {
		t.work[p.phase].during(e, func() {
			err = p.run(ctx, l, s.tokens, func(position int, logits []float32) {
				t.add(p.phase, position, logits)
				s.progress(task, len(t.rows), total)
			})
		})
		t.failure = errors.Join(t.failure, err)
		if t.failure != nil {
			break
		}
	}
	t.peak = peak()
	return t, ctx.Err()
}

func (t *trace) add(p phase, position int, logits []float32) {
	hash := sha256.New()
	_ = binary.Write(hash, binary.LittleEndian, logits) // a hash takes anything
	t.rows = append(t.rows, row{p, position, [sha256.Size]byte(hash.Sum(nil))})
	if t.failure == nil && slices.ContainsFunc(logits, func(x float32) bool { return math.IsNaN(float64(x)) }) {
		t.failure = fmt.Errorf("a logit of position %d is not a number", position)
	}
}

// difference says where a trace first differs from a reference, or is empty.
func (t *trace) difference(reference *trace) string {
	if t.failure != nil {
		return t.failure.Error()
	}
	for i, r := range reference.rows {
		if t.rows[i] != r {
			return fmt.Sprintf("the logits differ in %s, first at position %d", r.phase, r.position)
		}
	}
	return ""
}

// work counts calls, by feature and by kind of operation.
type work struct{ Kernels, Operations map[string]int64 }

func (w work) differs(other work) bool {
	return !maps.Equal(w.Operations, other.Operations) || !maps.Equal(w.Kernels, other.Kernels)
}

func newWork() work { return work{map[string]int64{}, map[string]int64{}} }

// during adds what an engine runs while do does.
func (w work) during(e *engine.Engine, do func()) {
	tally := func(sign int64) {
		for name, n := range e.KernelCalls() {
			w.Kernels[name] += sign * n
		}
		for kind, n := range e.OperationCalls() {
			w.Operations[kind] += sign * n
		}
	}
	tally(-1)
	do()
	tally(+1)
}

// calls is how often a feature did its work in one arm. For a feature with no
// kernel of its own, it is how many operations ran in one arm and not in the other.
func (s *subject) calls(feature string, on, off work) int64 {
	if len(s.specs[feature].Kernels) > 0 || on.Kernels[feature] > 0 {
		return on.Kernels[feature]
	}
	return lo.SumBy(lo.UniqKeys(on.Operations, off.Operations), func(kind string) int64 {
		return max(on.Operations[kind]-off.Operations[kind], off.Operations[kind]-on.Operations[kind])
	})
}
