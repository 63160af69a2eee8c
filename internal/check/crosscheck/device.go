package crosscheck

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
)

// deviceTolerance bounds one node's error between two back ends, as a share of its result.
// Both have the same inputs. The order of sums and the last bits of exp make some 0.001%,
// but a kernel may round an input to eight bits where the other does not, which makes
// up to 1%. One element in a thousand that is lost or misplaced makes 3%.
const deviceTolerance = 0.02

// acrossDevices is the judge of one back end against another.
type acrossDevices struct {
	*withinTolerance
	quantizedKeys bool
}

// expect passes over the values that each back end lays out, orders or scales in its
// own way. A fault in one shows in the node that reads it.
func (j acrossDevices) expect(at rowID, row plugin.Row) {
	switch row.Node.Op.(type) {
	case graph.Quantize, graph.Rotate, graph.Angles, graph.SelectRows, graph.AttendRows:
	default:
		j.withinTolerance.expect(at, row)
		j.scaleDown(row)
	}
}

func (j acrossDevices) examine(at rowID, row plugin.Row) {
	j.withinTolerance.examine(at, row)
	j.scaleDown(row)
}

// scaleDown brings queries and quantised keys, once they have been compared, to where scores are
// near 1. The CPU rounds such a query to eight bits, and the softmax magnifies that with
// the size of the scores. A real model's would part two sound back ends by several percent.
func (j acrossDevices) scaleDown(row plugin.Row) {
	for _, reader := range row.Value.Readers() {
		if !j.quantizedKeys || reader.In[0] != row.Value {
			continue
		}
		switch op := reader.Op.(type) {
		case graph.Store:
			limit(row.Elements, 1)
		case graph.Attend:
			limit(row.Elements, 1/(float64(op.Scale)*math.Sqrt(float64(op.Cache.HeadSize))))
		}
	}
}

// limit scales a row to a root mean square, and cuts off what lies beyond twice that.
func limit(row []float32, size float64) {
	var squares float64
	for _, x := range row {
		squares += float64(x) * float64(x)
	}
	for i := 0; i < len(row) && squares > 0; i++ {
		row[i] = float32(size * max(-2, min(2, float64(row[i])/math.Sqrt(squares/float64(len(row))))))
	}
}

// Near compares the plain graph on the lab's device with the same on another back
// end's, node by node. The subject should be thin.
func (l *Lab) Near(ctx context.Context, s *Subject, reference capabilities.Device) (*Difference, error) {
	plain, err := l.wire(s, l.Device, nil)
	if err != nil {
		return nil, err
	}
	j := acrossDevices{newWithinTolerance(func(string, int) float64 { return deviceTolerance }), l.Plan.Run.CacheTypeK != "f16"}
	j.limit = "two back ends may differ by"
	d := l.compare(ctx, s, l.script(plain.wirings), side{device: reference}, side{device: l.Device}, j)
	return d, l.checkReference(ctx, s, d, side{device: reference})
}

// CheckDevice is the part of the self-check that compares a GPU with the CPU, on
// the model's miniature, or else on one layer of each kind.
func CheckDevice(ctx context.Context, m Model, plan *resolve.Plan, processor capabilities.Device) (*Difference, error) {
	l := m.Lab(plan)
	if small, err := m.Miniature(); err == nil {
		// An error is the CPU's, and so the miniature's own.
		if d, err := l.Near(ctx, small, processor); err == nil {
			return d, nil
		}
	}
	return l.Near(ctx, Thin(m.Network), processor)
}

// NearModel is Near on one layer of each kind, and then on the miniature. That one's
// windows are short and its indexer chooses early, which the model's may not at the lab's depth.
func (l *Lab) NearModel(ctx context.Context, m Model, reference capabilities.Device) (*Difference, error) {
	if d, err := l.Near(ctx, Thin(m.Network), reference); d != nil || err != nil {
		return d, err
	}
	if small, err := m.Miniature(); err == nil {
		// An error is the CPU's, and so the miniature's own.
		if d, err := l.Near(ctx, small, reference); err == nil {
			return d, nil
		}
	}
	return nil, ctx.Err()
}

// Unwatched compares a subject's logits when nobody watches its nodes with those when somebody does. Every other
// comparison watches, which makes a GPU wait after each node, and so hides a missing barrier or a bad replay.
func (l *Lab) Unwatched(ctx context.Context, s *Subject, features []string) (*Difference, error) {
	var arms [2]*arm
	for i := range arms {
		var err error
		arms[i], err = l.wire(s, l.Device, features)
		if err != nil {
			return nil, err
		}
	}
	watched, unwatched := arms[0], arms[1]
	steps := l.script(watched.wirings)
	d := new(Difference)
	err := l.use(ctx, steps, arms[:], func() error {
		for _, st := range steps {
			d.enter(st)
			if err := l.take(ctx, watched, st, func(plugin.Row) {}); err != nil {
				return err
			}
			want := watched.logits(st)
			if err := l.take(ctx, unwatched, st, nil); err != nil {
				return err
			}
			if !near(want, unwatched.logits(st)) {
				return errors.New("its logits change when it does not wait after each node")
			}
			l.report(st, steps)
		}
		return nil
	})
	if err == nil || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	d.Failure, d.noMemory = firstLine(err), errors.Is(err, plugin.ErrNoMemory)
	return d, nil
}

// logits copies those of the step just taken: all of a decode step's, or else the first row.
func (a *arm) logits(st step) []float32 {
	all := slices.Clone(a.executor.Logits(0))
	for row := 1; st.phase == graph.Decode && row < st.rows(); row++ {
		all = append(all, a.executor.Logits(row)...)
	}
	return all
}

// near passes over the elements that are the same, as a suppressed token's infinities are.
func near(want, got []float32) bool {
	var size, apart float64
	for i, x := range want {
		if !math.IsInf(float64(x), 0) {
			size += float64(x) * float64(x)
		}
		if x != got[i] {
			apart += float64(x-got[i]) * float64(x-got[i])
		}
	}
	return apart <= size*deviceTolerance*deviceTolerance
}
