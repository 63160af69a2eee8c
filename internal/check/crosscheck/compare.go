package crosscheck

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
)

// judge compares two runs of one step. It sees all the rows of the reference, then
// those of the candidate. Values that only one of them has are passed over.
type judge interface {
	expect(at rowID, row plugin.Row)
	examine(at rowID, row plugin.Row)
	// verdict ends the step. It returns where the first difference is, or nil.
	verdict(positions int) *finding
}

// rowID is one row of one value. In a step of several sequences, nth tells apart the rows that have the same position.
type rowID struct{ value, position, nth int32 }

type finding struct {
	at     rowID
	row    plugin.Row
	detail string
}

// side says how to run one side of a comparison.
type side struct {
	device   capabilities.Device
	features []string
}

func (l *Lab) armFor(s *Subject, way side) (*arm, error) {
	a, ok := lo.Find(l.loaded, func(a *arm) bool { return a.subject == s && slices.Equal(a.features, way.features) })
	if ok {
		return a, nil
	}
	return l.wire(s, way.device, way.features)
}

// compare takes both sides through the steps, and returns their first difference or
// nil. An error that either meets counts as one: the caller must find out whose it is.
func (l *Lab) compare(ctx context.Context, s *Subject, steps script, reference, candidate side, j judge) *Difference {
	var found *Difference
	d := &Difference{steps: steps}
	want, err := l.armFor(s, reference)
	var got *arm
	if err == nil {
		got, err = l.armFor(s, candidate)
	}
	var shown bool
	watch := func(st step, see func(rowID, plugin.Row)) func(plugin.Row) {
		shown = false
		seen := map[rowID]int32{}
		return func(row plugin.Row) {
			if o, known := s.origins[row.Value]; known {
				shown = true
				at := rowID{value: o.number, position: int32(row.Position)}
				if st.neighbours > 0 {
					seen[at]++
					at.nth = seen[at]
				}
				see(at, row)
			}
		}
	}
	run := func() error {
		for i, st := range steps {
			d.enter(st)
			d.steps = steps[:i+1]
			if err := l.take(ctx, want, st, watch(st, j.expect)); err != nil {
				return err
			}
			// A wrong value may make a later node fail, and is the better clue.
			err := l.take(ctx, got, st, watch(st, j.examine))
			if f := j.verdict(st.end()); f != nil {
				d.Node, d.kind, d.PlainNode = f.row.Node.String(), f.row.Node.Op.Kind(), s.origins[f.row.Value].node.String()
				d.Position, d.Detail, found, l.focus = f.row.Position, f.detail, d, f.at
				return nil
			}
			if err != nil {
				return err
			}
			if !shown {
				return errors.New("the back end ignores Step.Watch, so nothing can be compared")
			}
			l.report(st, steps)
		}
		return nil
	}
	if err == nil {
		err = l.use(ctx, steps, []*arm{want, got}, run)
	}
	if err != nil && found == nil {
		d.Failure, d.noMemory, found = firstLine(err), errors.Is(err, plugin.ErrNoMemory), d
	}
	return found
}

// Against compares the plain graph on the lab's device with the same on another, bit for bit.
func (l *Lab) Against(ctx context.Context, s *Subject, reference capabilities.Device) (*Difference, error) {
	plain, err := l.wire(s, l.Device, nil)
	if err != nil {
		return nil, err
	}
	d := l.compare(ctx, s, l.script(plain.wirings), side{device: reference}, side{device: l.Device}, newSameBits(l.focus))
	if d != nil && d.Failure == "" {
		// The second time, the row that differs is kept and can be described.
		d = cmp.Or(l.compare(ctx, s, d.steps, side{device: reference}, side{device: l.Device}, newSameBits(l.focus)), d)
	}
	return d, l.checkReference(ctx, s, d, side{device: reference})
}

// checkReference returns an error if a difference is none of the candidate's doing: if the
// context has ended, or the reference fails by itself.
func (l *Lab) checkReference(ctx context.Context, s *Subject, d *Difference, reference side) error {
	if ctx.Err() != nil || d == nil || d.Failure == "" {
		return ctx.Err()
	}
	a, err := l.wire(s, reference.device, reference.features)
	if err != nil {
		return err
	}
	return l.use(ctx, d.steps, []*arm{a}, func() (err error) {
		// A comparison has two sequences, and there may be no room for the second.
		second, err := a.executor.NewSequence()
		if err == nil {
			err = second.Close()
		}
		for i := 0; err == nil && i < len(d.steps); i++ {
			err = l.take(ctx, a, d.steps[i], nil)
		}
		return err
	})
}
