package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/modelfile"
)

// onlyPredicts reports whether a file has a prediction layer and no model. Every converter marks such tensors in one of these ways.
func onlyPredicts(file *plugin.File) bool {
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(file.Weights, func(w *graph.Weight) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(w.Name, prefix) })
		})
	}
	inBlock := slices.ContainsFunc(file.Weights, func(w *graph.Weight) bool { return strings.Contains(w.Name, ".nextn.") })
	return has("nextn.") || !has("blk.0.") && (inBlock || has("mtp.", "dspark."))
}

// findPrediction gives a file the prediction layer that -md names, or else its own. The first must fit the model. Of the
// second the facts say why it does not, and the model runs without it. The file closes what open returns, if that is not nil.
func (o *Options) findPrediction(f *File, open func(ref string) (*modelfile.Model, error)) error {
	predictor, predicts := f.Network.(plugin.Predictor)
	apart, err := o.readApart(f, open)
	if err != nil {
		return fmt.Errorf("the draft model (-md): %w", err)
	}
	switch {
	case apart != nil:
		err = fmt.Errorf("a %s model takes no prediction layer", f.Metadata["general.architecture"])
		if predicts {
			f.prediction, err = predictor.Prediction(apart)
		}
		if err != nil {
			return fmt.Errorf("%s cannot draft for this model: %w; give -md the file that was made for it", o.Run.DraftModel, err)
		}
		f.Facts.Prediction = capabilities.PredictionApart
	case predicts:
		f.prediction, err = predictor.Prediction(nil)
		if err != nil {
			f.Facts.NoPrediction = fmt.Sprintf("the model's own file cannot serve: %v", err)
		} else if f.prediction != nil {
			f.Facts.Prediction = capabilities.PredictionWithin
		}
	}
	return nil
}

// readApart returns nil unless -md names a prediction layer.
func (o *Options) readApart(f *File, open func(ref string) (*modelfile.Model, error)) (*plugin.File, error) {
	if o.Run.DraftModel == "" {
		return nil, nil //nolint:nilnil // there is none
	}
	stored, err := open(o.Run.DraftModel)
	if err != nil || stored == nil {
		return nil, err
	}
	if !onlyPredicts(&stored.File) {
		return nil, stored.Close()
	}
	f.apart = stored
	return o.draftOptions().convert(stored.File)
}

// withoutPrediction is the planner for a model whose layer must stay idle.
func (p *planner) withoutPrediction(why string) *planner {
	if p.facts == nil || p.facts.Prediction == "" {
		return p
	}
	bare, facts := *p, *p.facts
	facts.Prediction, facts.NoPrediction, bare.facts = "", why, &facts
	return &bare
}

// predicts reports whether a plan has a feature on that uses the prediction layer, on a back end that can check its guesses.
func (p *planner) predicts(plan *resolve.Plan) bool {
	backend, _ := p.resolver.Registry().Backend(plan.Device.API)
	_, rewinds := backend.(plugin.Rewinder)
	logits := len(p.options.Results) == 0 || slices.Contains(p.options.Results, graph.Logits)
	return p.prediction != nil && plan.Model.Prediction != "" && rewinds && logits &&
		slices.ContainsFunc(p.resolver.Registry().Features(), func(f plugin.Feature) bool {
			_, uses := f.(plugin.PredictionUser)
			_, on := plan.Active(f.Spec().Name)
			return uses && on
		})
}

// networkFor is the model as a plan runs it.
func (p *planner) networkFor(plan *resolve.Plan) plugin.Network {
	if p.predicts(plan) {
		return engine.Predicting(p.network, p.prediction)
	}
	return p.network
}

// trySparingly offers a plan again without its prediction layer, if there is no memory for the model with that.
func (p *planner) trySparingly(plan *resolve.Plan, try func(*resolve.Plan) error) error {
	err := try(plan)
	if !errors.Is(err, plugin.ErrNoMemory) || !p.predicts(plan) {
		return err
	}
	bare, err := p.planShare(plan.Device.Device, share{unpredicted: true})
	if err != nil {
		return err
	}
	bare.Fitted = "memory is short for the model, so " + p.describeShare(share{unpredicted: true})
	return try(bare)
}
