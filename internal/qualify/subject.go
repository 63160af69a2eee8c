package qualify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/load"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
)

// subject is a model on a device, ready to be loaded under any plan.
type subject struct {
	Config
	resolver *resolve.Resolver
	// features names the built ones in the order of their rewrites.
	features []string
	specs    map[string]plugin.Spec
	// plan is what the rules and the environment say, as a user has them.
	plan *resolve.Plan

	path    string
	model   Model
	file    *plugin.File
	network plugin.Network
	// tokens is the text, over and over. The first unique of them have no repeat.
	tokens []int32
	unique int

	words  *jacquard.Tokenizer
	padded bool

	// dir is a folder for the length of the run.
	dir      string
	saved    *savedPrompt
	resolved map[string]*resolve.Plan
	traced   map[string]*trace
	// perToken is how long the saved prompt took to read.
	perToken time.Duration
	closers  []func() error
}

// arm is one side of a comparison: these features and no others.
type arm struct {
	features []string
	prefill  string
	// set has FEATURE.PARAM=VALUE for each value that is not the user's.
	set []string
}

func openSubject(ctx context.Context, config Config) (_ *subject, err error) {
	s := &subject{Config: config, specs: map[string]plugin.Spec{}, resolved: map[string]*resolve.Plan{}, traced: map[string]*trace{}}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	s.Options = append(slices.Clip(s.Options), jacquard.WithQuant(s.Quant, s.Pure), jacquard.WithContext(max(s.Context, s.Depth+scored+1)))
	if s.resolver, err = jacquard.NewResolver(s.Options...); err != nil {
		return nil, err
	}
	for _, f := range s.resolver.Registry().Features() {
		spec := f.Spec()
		s.features, s.specs[spec.Name] = append(s.features, spec.Name), spec
	}
	if s.dir, err = os.MkdirTemp("", "jacquard-qualify"); err != nil {
		return nil, err
	}
	s.closers = append(s.closers, func() error { return os.RemoveAll(s.dir) })
	if err := s.locate(ctx); err != nil {
		return nil, err
	}
	if s.plan, err = s.usersPlan(); err != nil {
		return nil, err
	}
	if s.plan.Model.Purpose != "" {
		return nil, errors.New("the model embeds or ranks texts, but features are judged by their logits; name one that generates text")
	}
	if err := s.requireDevice(); err != nil {
		return nil, err
	}
	// What is worth a warning has had one by now, and each arm would repeat it.
	s.Options = append(s.Options, jacquard.WithLogger(slog.New(slog.DiscardHandler)), jacquard.WithProgress(nil), jacquard.WithoutSelfCheck())
	// Every arm runs on this device, where auto might pass it over.
	s.Options = append(s.Options, jacquard.WithDevice(matrix.DeviceName(s.plan.Device.Device)))
	s.model.Model = *s.plan.Model
	if err := s.readText(ctx); err != nil {
		return nil, err
	}
	return s, s.openNetwork()
}

// locate finds the model's files, or makes them for a profile.
func (s *subject) locate(ctx context.Context) (err error) {
	s.path, s.model.Name = s.Model, s.Model
	if hub.IsRef(s.Model) {
		s.path, err = jacquard.Pull(ctx, s.Model, append(slices.Clip(s.Options), func(o *load.Options) { o.MustRun = true })...)
		return err
	}
	if profile, ok := load.Profile(s.resolver.Matrix(), s.Model); ok {
		s.path, s.model.Random = filepath.Join(s.dir, "random.gguf"), true
		return writeRandom(ctx, s.path, profile, s.Quant != "")
	}
	whole, err := filepath.Abs(s.Model)
	s.model.Name = filepath.Base(whole)
	return err
}

// requireDevice refuses the hardware that a plan can only imagine.
func (s *subject) requireDevice() error {
	d := s.plan.Device
	backend, err := s.resolver.Registry().Backend(d.API)
	if err != nil {
		return err
	}
	here, err := backend.Probe()
	if err != nil {
		return fmt.Errorf("there is no %s device: %w", d.API, err)
	}
	for _, device := range here {
		if s.resolver.Matrix().Facts(device, nil, nil).Device == d.Device {
			return nil
		}
	}
	return UsageError{errors.New("--device must name a device of this machine, such as cpu; JACQUARD_CPU_ISA chooses a lower family of CPU")}
}

func (s *subject) openNetwork() error {
	registry := s.resolver.Registry()
	stored, err := modelfile.Open(s.path, registry)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, stored.Close)
	file := &stored.File
	if s.Quant != "" {
		target, err := modelfile.ParseTarget(s.Quant)
		if err != nil {
			return err
		}
		if file, err = modelfile.RequantizeToRun(file, target, s.Pure); err != nil {
			return err
		}
	}
	s.file = file
	architecture, err := registry.Architecture(s.model.Architecture)
	if err == nil {
		s.network, err = architecture.Load(file)
	}
	return err
}

func (s *subject) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (s *subject) untimed() string {
	switch {
	case s.model.Random:
		return "a profile's model is small and random, so it earns evidence of exactness only"
	case s.plan.Device.Emulated:
		return "the device is emulated or in software, so it earns evidence of exactness only"
	case s.Spawn == nil && s.Budget > 0:
		return "that takes fresh processes, which a program can start only from cli.Main"
	}
	return ""
}

// usersPlan is what the rules, the environment and the flags say.
func (s *subject) usersPlan(more ...jacquard.Option) (*resolve.Plan, error) {
	switches := []jacquard.Option{jacquard.WithEnable(s.Enable...), jacquard.WithDisable(s.Disable...)}
	return jacquard.Resolve(s.path, slices.Concat(s.Options, switches, more)...)
}

// options names every feature, since an option beats the rules and the environment.
func (s *subject) options(a arm) []jacquard.Option {
	options := append(slices.Clip(s.Options),
		jacquard.WithEnable(a.features...), jacquard.WithDisable(lo.Without(s.features, a.features...)...), jacquard.WithPrefill(a.prefill))
	for _, setting := range a.set {
		target, value, _ := strings.Cut(setting, "=")
		feature, param, _ := strings.Cut(target, ".")
		options = append(options, jacquard.WithParam(feature, param, value))
	}
	return options
}

// keyOf is the same for plans that differ only in idle features.
func keyOf(plan *resolve.Plan) string {
	parts := []any{plan.Run.Prefill, plan.BackendSettings()}
	for _, d := range plan.Decisions {
		if lo.FromPtr(d.Enabled) && !d.Idle {
			parts = append(parts, d.Feature, d.Params)
		}
	}
	return fmt.Sprint(parts)
}

func fix(plan *resolve.Plan) fixedPlan {
	fixed := fixedPlan{map[string]plugin.Params{}, plan.BackendSettings()}
	for _, d := range plan.Decisions {
		if lo.FromPtr(d.Enabled) {
			fixed.Features[d.Feature] = d.Params
		}
	}
	return fixed
}

func (s *subject) resolve(a arm) (plan *resolve.Plan, err error) {
	key := fmt.Sprint(a)
	if s.resolved[key] == nil {
		s.resolved[key], err = jacquard.Resolve(s.path, s.options(a)...)
	}
	return s.resolved[key], err
}

// load opens an engine for one arm, or for an arm and its alternates.
func (s *subject) load(ctx context.Context, arms ...arm) (*engine.Engine, error) {
	config := engine.Config{Network: s.network, Registry: s.resolver.Registry(), Device: s.plan.Device.Device, Logger: slog.New(slog.DiscardHandler)}
	for i, a := range arms {
		plan, err := s.resolve(a)
		if err != nil {
			return nil, err
		}
		config.Run = *plan.Run
		if i == 0 {
			config.Plan = fix(plan)
		} else {
			config.Alternates = append(config.Alternates, fix(plan))
		}
	}
	return engine.Open(ctx, config)
}

func (s *subject) progress(task string, done, total int) {
	if s.Progress != nil {
		s.Progress(task, done, total)
	}
}
