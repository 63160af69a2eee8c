package crosscheck

import (
	"bytes"
	"fmt"
	"math"

	"github.com/jacquard/jacquard/core/plugin"
)

// defaultTolerance is for a feature that declares none. See plugin.Spec.
const defaultTolerance = 0.25

// withinTolerance is the judge of an approximate feature. It measures each value's
// error, and then puts the reference's elements in its place. So every node has the
// reference's inputs and states, and an error never grows or flips a choice of experts.
type withinTolerance struct {
	tolerance func(kind string, positions int) float64
	// limit leads up to the tolerance in a finding.
	limit string
	// rows has the reference's, which lie in slab.
	rows map[rowID][]float32
	slab []float32
	// errors has the values that differ in this step, and order has them as they were written.
	errors map[int32]*valueError
	order  []*valueError
	// sizes has each value's largest mean square in any step, since a narrow value may be near zero in one.
	sizes map[int32]float64
}

type valueError struct {
	// rows are the reference's that differ, and wrong is the sum of their squared errors.
	rows  [][]float32
	wrong float64
	// worst is the row with the largest such sum.
	worst      finding
	worstError float64
}

func newWithinTolerance(tolerance func(kind string, positions int) float64) *withinTolerance {
	return &withinTolerance{
		tolerance: tolerance, limit: "the feature allows itself",
		rows: map[rowID][]float32{}, errors: map[int32]*valueError{}, sizes: map[int32]float64{},
	}
}

func (j *withinTolerance) expect(at rowID, row plugin.Row) {
	if width := len(row.Elements); len(j.slab)+width > cap(j.slab) {
		j.slab = make([]float32, 0, max(1<<16, width, 2*cap(j.slab)))
	}
	j.slab = append(j.slab, row.Elements...)
	j.rows[at] = j.slab[len(j.slab)-len(row.Elements):]
}

func (j *withinTolerance) examine(at rowID, row plugin.Row) {
	want := j.rows[at]
	if len(want) != len(row.Elements) || bytes.Equal(bytesOf(want), bytesOf(row.Elements)) {
		return
	}
	e := j.errors[at.value]
	if e == nil {
		e = new(valueError)
		j.errors[at.value], j.order = e, append(j.order, e)
	}
	wrong := squaredError(want, row.Elements)
	if wrong >= e.worstError {
		e.worst, e.worstError = finding{at: at, row: row}, wrong
	}
	e.rows, e.wrong = append(e.rows, want), e.wrong+wrong
	copy(row.Elements, want)
}

// squaredError is infinite if a number stands against something that is not one.
func squaredError(want, got []float32) (sum float64) {
	for i, x := range got {
		if bitsOf(x) != bitsOf(want[i]) {
			sum += (float64(x) - float64(want[i])) * (float64(x) - float64(want[i]))
		}
	}
	if math.IsNaN(sum) {
		return math.Inf(1)
	}
	return sum
}

// size gives the sum of the squares of the rows' finite elements, and the number of all.
func (e *valueError) size() (squares, count float64) {
	for _, row := range e.rows {
		for _, x := range row {
			if square := float64(x) * float64(x); square <= math.MaxFloat64 {
				squares += square
			}
		}
		count += float64(len(row))
	}
	return squares, count
}

func (j *withinTolerance) verdict(positions int) *finding {
	for _, e := range j.order {
		at, tolerance := e.worst.at.value, j.tolerance(e.worst.row.Node.Op.Kind(), positions)
		squares, count := e.size()
		j.sizes[at] = max(j.sizes[at], squares/count)
		switch share := math.Sqrt(e.wrong / count / j.sizes[at]); {
		case math.IsInf(e.wrong, 1):
			e.worst.detail = "an element is not a finite number"
		case share > tolerance:
			e.worst.detail = fmt.Sprintf("it errs by %.3g%%, where %s %.3g%%", 100*share, j.limit, 100*tolerance)
		default:
			continue
		}
		return &e.worst
	}
	clear(j.rows)
	clear(j.errors)
	j.order, j.slab = j.order[:0], j.slab[:0]
	return nil
}
