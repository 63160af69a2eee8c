package jacquard

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/diag/suggest"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
)

// planConfig holds the options that decide which features run.
type planConfig struct {
	matrixFile           string
	overlays             []string
	noOverlay            bool
	noSelfCheck          bool
	enable, disable, set []string
}

// WithMatrix reads a file in place of the built-in matrix.
func WithMatrix(path string) Option { return func(c *config) { c.matrixFile = path } }

// WithOverlay puts files ahead of the matrix and of those that JACQUARD_OVERLAY
// names, each later one ahead of the earlier. A missing or damaged file is an
// error, since a rollback may be in it.
func WithOverlay(paths ...string) Option {
	return func(c *config) { c.overlays = append(c.overlays, paths...) }
}

// WithoutOverlays skips every overlay, JACQUARD_OVERLAY's too.
func WithoutOverlays() Option { return func(c *config) { c.noOverlay = true } }

// WithEnable turns features on wherever they can run. "all" names the exact ones.
func WithEnable(features ...string) Option {
	return func(c *config) { c.enable = append(c.enable, features...) }
}

// WithDisable turns features off, or with "all" leaves the plain graph. It beats [WithEnable].
func WithDisable(features ...string) Option {
	return func(c *config) { c.disable = append(c.disable, features...) }
}

// WithParam sets a feature's parameter to a number, a bool or a string.
func WithParam(feature, param string, value any) Option {
	return func(c *config) { c.set = append(c.set, fmt.Sprintf("%s.%s=%v", feature, param, value)) }
}

// WithoutSelfCheck leaves a feature on even if its kernels are wrong. It is for
// programs that judge features, as qualify and doctor do. Otherwise [Open] tries
// each one first, and the plan shows one that fails as [resolve.BySelfCheck].
func WithoutSelfCheck() Option { return func(c *config) { c.noSelfCheck = true } }

// Resolve returns the plan that [Open] would follow, and loads no weights. The
// plan's Explain method says how each decision came about. It runs nothing, so it cannot
// foresee that a feature or a GPU fails its self-check, or that a GPU has too little memory.
//
// The model is a file, a folder, a cached hf: reference, one of the matrix's
// profiles, or "" to leave open the decisions that turn on it. Here [WithDevice]
// also takes hardware that is absent: a family ("rdna2"), an architecture
// ("gfx1300"), a product name ("Apple M6"), or a [capabilities.Device] in JSON.
func Resolve(model string, options ...Option) (*resolve.Plan, error) {
	c := newConfig(options)
	resolver, err := c.resolver()
	if err != nil {
		return nil, err
	}
	found, err := c.imagine(context.Background(), resolver)
	if err != nil {
		return nil, err
	}
	q := question{resolver: resolver, processor: found.processor}
	if q.network, q.facts, err = c.imagineModel(resolver, model); err != nil {
		return nil, err
	}
	if q.run, err = c.run(q.facts); err != nil {
		return nil, err
	}
	plan, err := c.place(q, found.first(q))
	if err == nil && q.network != nil {
		_, err = engine.Wire(q.engineConfig(plan))
	}
	if err != nil {
		return nil, err
	}
	c.announce(plan)
	return plan, nil
}

// NewResolver loads the matrix and overlays that the options name, for a program
// that lints them or makes many plans.
func NewResolver(options ...Option) (*resolve.Resolver, error) { return newConfig(options).resolver() }

// imagineModel describes a model or a profile. A profile has no network. A file
// goes before a profile of the same name, but a folder does not: "llama" is a
// likely name for one that holds no model.
func (c *config) imagineModel(resolver *resolve.Resolver, ref string) (plugin.Network, *capabilities.Model, error) {
	if ref == "" {
		return nil, nil, nil
	}
	profiles := resolver.Matrix().Profiles()
	info, missing := os.Stat(ref)
	if profile, ok := profiles[strings.ToLower(ref)]; ok && (missing != nil || info.IsDir()) {
		if c.quant != "" {
			profile.WeightTypes = []string{strings.ToLower(c.quant)}
		}
		return nil, &profile, nil
	}
	if os.IsNotExist(missing) && !hub.IsRef(ref) && !strings.ContainsAny(ref, `/\`) {
		return nil, nil, fmt.Errorf("%q is neither a file nor a profile. %s", ref, suggest.Hint(ref, slices.Collect(maps.Keys(profiles))))
	}
	network, facts, err := c.inspect(resolver.Registry(), ref)
	return network, &facts, err
}
