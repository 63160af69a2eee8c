// Package specmtp guesses a reply's tokens with the layer that its model was trained with for that.
package specmtp

import (
	"cmp"
	"errors"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

type feature struct{}

// New returns the feature spec_mtp.
func New() plugin.Feature { return feature{} }

func (feature) Spec() plugin.Spec {
	return plugin.Spec{
		Name: "spec_mtp", Exact: true, Phases: graph.Decode, Revision: 1, DisableEnv: "JACQUARD_DISABLE_SPEC_MTP",
		Requires: func(_ capabilities.Device, model *capabilities.Model, _ capabilities.Run) error {
			if model == nil || model.Prediction != "" {
				return nil
			}
			return errors.New(cmp.Or(model.NoPrediction, "the model has no prediction layer, and -md names none"))
		},
	}
}

func (feature) Rewrite(*graph.Graph, plugin.Params) {}

// Guesser implements plugin.Drafter.
func (feature) Guesser(reply plugin.Reply, _ plugin.Params) plugin.Guesser { return reply.Prediction }

// UsesPrediction implements plugin.PredictionUser.
func (feature) UsesPrediction() {}
