package load

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/matrix"
)

// selfCheck returns a plan less the features that fail, or an error if its GPU does.
func (p *planner) selfCheck(ctx context.Context, file *File, plan *resolve.Plan) (_ *resolve.Plan, err error) {
	if plan.Device.API != matrix.CPU {
		difference, err := crosscheck.CheckDevice(ctx, p.subject(file, plan), plan, p.devices.processor)
		if err != nil {
			return nil, fmt.Errorf("its self-check could not finish: %w", err)
		}
		if difference != nil {
			return nil, fmt.Errorf("it failed its self-check against the CPU: %s", difference)
		}
	}
	if plan.Before != nil {
		plan.Before, err = p.checkFeatures(ctx, file, plan.Before)
		if err != nil {
			return nil, err
		}
	}
	plan, err = p.checkFeatures(ctx, file, plan)
	if err != nil || plan.Device.API == matrix.CPU {
		return plan, err
	}
	return p.checkDrafters(ctx, file, plan)
}

// checkDrafters returns the plan less its drafters, if guesses would change a reply on its device.
func (p *planner) checkDrafters(ctx context.Context, file *File, plan *resolve.Plan) (*resolve.Plan, error) {
	drafters := lo.Filter(p.resolver.Registry().Features(), func(f plugin.Feature, _ int) bool {
		_, drafts := f.(plugin.Drafter)
		_, on := plan.Active(f.Spec().Name)
		return drafts && on
	})
	if len(drafters) == 0 {
		return plan, nil
	}
	if failure := crosscheck.CheckGuesses(ctx, p.subject(file, plan), plan); failure != nil {
		for _, f := range drafters {
			plan = plan.Without(f.Spec().Name, failure)
		}
	}
	return plan, ctx.Err()
}

// checkFeatures tries the plan's features, and returns the plan less those that could not be tried, or fail even in their portable variant.
// Only an ended context is an error: whatever else keeps the check from running
// will either stop the model from loading too, with a better message, or leaves the plain graph to run.
func (p *planner) checkFeatures(ctx context.Context, file *File, plan *resolve.Plan) (*resolve.Plan, error) {
	plan, result, err := crosscheck.Mend(plan, func(plan *resolve.Plan) (crosscheck.Result, error) {
		return crosscheck.SelfCheck(ctx, p.subject(file, plan), plan)
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		for _, feature := range result.Sound {
			plan = plan.Without(feature, fmt.Errorf("it could not finish: %w", err))
		}
	}
	if result.FullSize {
		p.options.Logger.Info("the self-check ran on layers of full size, since the model's miniature would not do")
	}
	return plan, nil
}

// subject is the model on a plan's device, for checks to run.
func (p *planner) subject(file *File, plan *resolve.Plan) crosscheck.Model {
	return crosscheck.Model{Registry: p.resolver.Registry(), Device: plan.Device.Device, File: file.File, Network: file.Network}
}
