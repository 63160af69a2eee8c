package graph

import "math"

// Temperature gives one number for each token, which grows with its position. No inputs.
type Temperature struct {
	Growth float32
	Period int
}

// Kind implements Op.
func (Temperature) Kind() string { return "temperature" }

// At is 1 + Growth * log(1 + the whole periods before a position).
func (op Temperature) At(position int) float32 {
	return 1 + float32(op.Growth*float32(math.Log1p(float64(position/op.Period))))
}

// Sharpen multiplies each row of x by its token's temperature. All layers share one node for those.
func (g *Graph) Sharpen(x *Value, op Temperature) *Value {
	if op.Period < 1 {
		g.failf("layer %d has a temperature with a period of %d", g.layer, op.Period)
	}
	key := conversion{op: op}
	if g.made[key] == nil {
		g.made[key] = g.Apply(op, Value{Domain: PerToken, Width: 1})
	}
	return g.Combine(x, g.made[key])
}
