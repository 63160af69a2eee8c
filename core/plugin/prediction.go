package plugin

import "github.com/jacquard/jacquard/core/graph"

// Predictor is a Network whose family has prediction layers.
type Predictor interface {
	// Prediction checks the layer in another file, or for nil the one in the model's own, and reads no weights.
	// It returns nil if the model's own file has none, and an error for one that cannot serve this model.
	Prediction(apart *File) (*Prediction, error)
}

// Prediction is a model together with its prediction layer.
type Prediction struct {
	// Build takes the place of the Network's, and gives the same bits. It also builds [graph.Guess].
	// It passes its result through [graph.Graph.Followed], with rows of Hidden elements.
	Build  func(g *graph.Graph) *graph.Value
	Hidden int
	// Stateless says that the layer only reads the model's caches. Each guess is then a step
	// at the sequence's last position, and not at the one after the guess before it.
	Stateless bool
	// Expand, if not nil, turns what lies ahead of a guess's hidden row into a logit for each token.
	Expand func(logits, result []float32)
}
