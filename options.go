package jacquard

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"strings"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/sys/environ"
	"github.com/jacquard/jacquard/internal/sys/host"
)

// Defaults and limits of a run.
const (
	// defaultContext spares a model trained on 128k positions a cache of many gigabytes.
	defaultContext = 4096
	// defaultBatch keeps activations in the second-level cache. A CPU product
	// takes about that many tokens past its weights at a time whatever the batch.
	defaultBatch = 128
	// expertBatch gives each expert, which meets a small share of the tokens, enough to repay reading it.
	expertBatch     = 512
	maxContext      = 1 << 24 // positions are exact as float32 up to here
	maxThreads      = 1024
	defaultParallel = 8
	maxParallel     = 1024
)

// Option is a setting for [Open], [Resolve], [Pull] or [Quantize]. Each ignores
// those that do not apply to it.
type Option func(*config)

type config struct {
	planConfig
	env       environ.Snapshot
	logger    *slog.Logger
	progress  func(Progress)
	plugins   []plugin.Plugin
	device    string
	gpuLayers int
	parallel  int
	quant     string
	pure      bool
	profile   bool
	metadata  plugin.Metadata
	// settings holds what the caller set; run fills in the rest.
	settings capabilities.Run
}

func newConfig(options []Option) *config {
	c := &config{env: environ.Read(), gpuLayers: -1, logger: slog.New(slog.DiscardHandler), metadata: plugin.Metadata{}}
	for _, apply := range options {
		apply(c)
	}
	return c
}

// WithThreads sets the number of CPU threads. The default, 0, is the physical
// cores that the process's affinity mask and quota allow.
func WithThreads(n int) Option { return func(c *config) { c.settings.Threads = n } }

// WithContext sets how many tokens a session can hold. The default, 0, is 4096,
// or what the model was trained on if that is less.
func WithContext(tokens int) Option { return func(c *config) { c.settings.Context = tokens } }

// WithBatch sets the most tokens of one forward pass. The default, 0, is 128, or 512 for a model with experts.
// With 1, every token is a decode step, whatever the prefill mode.
func WithBatch(tokens int) Option { return func(c *config) { c.settings.Batch = tokens } }

// WithParallel sets how many replies [Model.Chat] and [Model.Complete] make at once. Each has a
// cache, which is allocated when it is first needed, if memory allows. The default, 0, is 8.
func WithParallel(replies int) Option { return func(c *config) { c.parallel = replies } }

// WithPrefill chooses how prompts are read: "fast", the default, or "exact",
// which gives the very bits of feeding one token at a time.
func WithPrefill(mode string) Option { return func(c *config) { c.settings.Prefill = mode } }

// WithCacheTypes sets the types of the key and value caches: f16, q8_0, q4_0,
// turbo2, turbo3 or turbo4. Empty means f16, but q8_0 for keys beside turbo values.
func WithCacheTypes(k, v string) Option {
	return func(c *config) { c.settings.CacheTypeK, c.settings.CacheTypeV = k, v }
}

// WithQuant quantises the weights as they load, to Q8_0, Q4_0, TQ4_1S or TQ3_1S.
// With pure, every matrix gets that type; without, the output matrix stays finer.
func WithQuant(name string, pure bool) Option {
	return func(c *config) { c.quant, c.pure = name, pure }
}

// WithMetadata overrides one of the model's GGUF keys, or adds it. The value is an
// integer, a float, a bool or a string, and must suit the type that the key has.
func WithMetadata(key string, value any) Option { return func(c *config) { c.metadata[key] = value } }

// WithDevice chooses the device: "auto", the default, or a back end such as "cpu" or
// "cuda", with an optional ":N". One that is named and cannot serve is an error. Auto takes the
// first GPU that the matrix admits, that holds the model and that passes its self-check, or else the CPU.
//
// Only the CPU is built in. WithPlugins(gpus.All()...) adds the others, from the package backends/gpus.
func WithDevice(name string) Option { return func(c *config) { c.device = name } }

// WithGPULayers puts only the last n layers and the output on the GPU, and the
// others on the CPU, under a plan of their own. The default, a negative n, is all of them.
func WithGPULayers(n int) Option { return func(c *config) { c.gpuLayers = n } }

// WithPlugins adds features, back ends and architectures to the built-in ones.
func WithPlugins(plugins ...plugin.Plugin) Option {
	return func(c *config) { c.plugins = append(c.plugins, plugins...) }
}

// WithLogger receives warnings. Without it they are dropped.
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) { c.logger = cmp.Or(logger, c.logger) }
}

// WithProfile times every operation, for [Model.Profile]. That costs a reading of the clock for each.
func WithProfile() Option { return func(c *config) { c.profile = true } }

// WithEnvironment stands in for the process's environment variables. Nil ignores them all.
func WithEnvironment(vars map[string]string) Option {
	set := maps.Clone(vars)
	maps.DeleteFunc(set, func(_, value string) bool { return value == "" })
	return func(c *config) { c.env.Vars = set }
}

// Progress reports on a download, a load or a conversion.
type Progress struct {
	// Task says what is under way, in words for a person.
	Task string
	// Done and Total count bytes.
	Done, Total int64
}

// WithProgress has report called as long work advances, never concurrently.
func WithProgress(report func(Progress)) Option { return func(c *config) { c.progress = report } }

func (c *config) report(task string) func(done, total int64) {
	return func(done, total int64) {
		if c.progress != nil {
			c.progress(Progress{task, done, total})
		}
	}
}

// run checks the settings and fills in the defaults. The model may be nil.
func (c *config) run(model *capabilities.Model) (capabilities.Run, error) {
	run := c.settings
	for _, s := range []struct {
		name         string
		value, limit int
	}{
		{"thread count", run.Threads, maxThreads}, {"context size", run.Context, maxContext}, {"batch size", run.Batch, maxContext},
		{"number of parallel replies", c.parallel, maxParallel},
	} {
		if s.value < 0 || s.value > s.limit {
			return run, fmt.Errorf("the %s is %d, but must be from 1 to %d, or 0 for the default", s.name, s.value, s.limit)
		}
	}
	if run.Threads == 0 {
		run.Threads = host.Threads()
	}
	if run.Context == 0 {
		run.Context = defaultContext
		if model != nil && model.Context > 0 {
			run.Context = min(defaultContext, model.Context)
		}
	}
	if model != nil && model.Experts > 0 {
		run.Batch = cmp.Or(run.Batch, expertBatch)
	}
	run.Batch = min(cmp.Or(run.Batch, defaultBatch), run.Context)
	if err := c.chooseCacheTypes(&run, model); err != nil {
		return run, err
	}
	run.Prefill = strings.ToLower(cmp.Or(run.Prefill, "fast"))
	if run.Prefill != "fast" && run.Prefill != "exact" {
		return run, fmt.Errorf("the prefill mode is %q, but must be fast or exact", c.settings.Prefill)
	}
	return run, nil
}
