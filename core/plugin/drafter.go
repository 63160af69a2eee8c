package plugin

import "context"

// Drafter is a Feature that guesses a reply's next tokens, so that one step can check several.
// A wrong guess costs time, and never changes the text. The engine measures what a drafter
// costs and how often it is right, and asks it only as often as that pays.
type Drafter interface {
	// Guesser starts on one reply, or returns nil to leave it alone. Replies run at the same time, each on a goroutine of its own.
	Guesser(reply Reply, params Params) Guesser
}

// Guesser guesses the token that follows some others, which it must neither change nor keep. The first known of
// them are the prompt and the reply so far, and the rest are earlier guesses for the same step, by any drafter.
// After an error or a panic the reply goes on without it.
type Guesser func(ctx context.Context, tokens []int32, known int) (Guess, error)

// Guess is a token that may come next. The zero value is no guess.
type Guess struct {
	Token int32
	// Confidence is above 0 and at most 1. It need only rank a drafter's own guesses,
	// since the engine learns how often those of each confidence are right.
	Confidence float64
}

// Reply is what a drafter may use beside the tokens.
type Reply struct {
	// Forced guesses what the reply's schema or call of a tool leaves no choice in.
	Forced Guesser
	// DraftModel guesses with the small model that was named beside this one. It is nil if none was.
	DraftModel Guesser
	// Prediction guesses with the model's prediction layer. It is nil if there is none.
	Prediction Guesser
}

// DraftModelUser is a Drafter that uses [Reply.DraftModel]. That model is loaded only if such a feature is on.
type DraftModelUser interface{ UsesDraftModel() }

// PredictionUser is a Drafter that uses [Reply.Prediction]. That layer is loaded only if such a feature is on.
type PredictionUser interface{ UsesPrediction() }

// Rewinder is an [ExactBatcher] whose steps can check guesses. Without one, a reply takes a token in each step.
type Rewinder interface {
	ExactBatcher
	// RewindsSteps promises that a sequence can go back to the start of its
	// last step and, unless it has a [graph.Carry], to any position in that step. A [graph.Guess] leaves it as it was.
	RewindsSteps()
}
