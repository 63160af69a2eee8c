// Package specdraft guesses a reply's tokens with a small model that has the same vocabulary.
package specdraft

import (
	"errors"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

type feature struct{}

// New returns the feature spec_draft.
func New() plugin.Feature { return feature{} }

func (feature) Spec() plugin.Spec {
	return plugin.Spec{
		Name: "spec_draft", Exact: true, Phases: graph.Decode, Revision: 1, DisableEnv: "JACQUARD_DISABLE_SPEC_DRAFT",
		Requires: func(_ capabilities.Device, _ *capabilities.Model, run capabilities.Run) error {
			if run.DraftModel == "" {
				return errors.New("no draft model is named (-md)")
			}
			return nil
		},
	}
}

func (feature) Rewrite(*graph.Graph, plugin.Params) {}

// Guesser implements plugin.Drafter.
func (feature) Guesser(reply plugin.Reply, _ plugin.Params) plugin.Guesser { return reply.DraftModel }

// UsesDraftModel implements plugin.DraftModelUser.
func (feature) UsesDraftModel() {}
