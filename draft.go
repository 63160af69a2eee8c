package jacquard

import (
	"context"
	"errors"
	"fmt"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// draft is a model that is mapped, but is not on a device yet.
type draft struct {
	question
	devices choices
	file    *plugin.File
	words   *tokenizer.Tokenizer
	mapping *modelfile.Model
}

func (c *config) draft(ctx context.Context, ref string) (_ *draft, err error) {
	d := new(draft)
	if d.resolver, err = c.resolver(); err != nil {
		return nil, err
	}
	// A wrong device shows before a long download.
	if d.devices, err = c.findDevices(ctx, d.resolver); err != nil {
		return nil, err
	}
	d.processor = d.devices.processor
	if d.file, d.mapping, err = c.openFile(ctx, d.resolver.Registry(), ref); err != nil {
		return nil, err
	}
	if err := c.complete(d); err != nil {
		return nil, errors.Join(err, d.mapping.Close())
	}
	return d, nil
}

// complete reads the header of a draft's file.
func (c *config) complete(d *draft) error {
	network, facts, err := describe(d.resolver.Registry(), d.file)
	if err != nil {
		return err
	}
	d.network, d.facts = network, &facts
	if d.run, err = c.run(&facts); err != nil {
		return err
	}
	if facts.Context > 0 && d.run.Context > facts.Context {
		c.logger.Warn("the context is longer than the model was trained on, so its output may degrade",
			"context", d.run.Context, "trained", facts.Context)
	}
	if d.words, err = tokenizer.New(d.file.Metadata); err != nil {
		return err
	}
	if d.words.Len() > facts.Vocabulary {
		return fmt.Errorf("the tokenizer has %d tokens but the weights have %d; they are from different models", d.words.Len(), facts.Vocabulary)
	}
	return nil
}

// under is the model on a plan's device, for checks to run.
func (d *draft) under(plan *resolve.Plan) crosscheck.Model {
	return crosscheck.Model{Registry: d.resolver.Registry(), Device: plan.Device.Device, File: d.file, Network: d.network}
}
