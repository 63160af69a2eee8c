package graph

// ExpertGain multiplies each slot's part by the element of Gains that the slot has chosen.
// Inputs: the parts, then the choices.
type ExpertGain struct{ Gains *Weight }

// Kind implements Op.
func (ExpertGain) Kind() string { return "expert_gain" }

// String names the operation's weight.
func (op ExpertGain) String() string { return op.Gains.Name }

// expertGain applies a stack's [Weight.Gains] to its products.
func (g *Graph) expertGain(x, choices *Value, gains *Weight) *Value {
	if gains == nil || gains.Cols()*gains.Rows() == 1 {
		return g.Gain(x, gains)
	}
	g.checkChoices(choices, x.Domain, gains.Cols()*gains.Rows())
	return g.Apply(ExpertGain{gains}, *x, x, choices)
}
