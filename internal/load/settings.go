package load

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/sys/host"
)

// Defaults and limits of a run.
const (
	// defaultContext spares a GPU caches of many gigabytes. On the CPU, growContext starts from it.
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

// settings checks what the caller set, and fills in the defaults. The model may be nil.
func (o *Options) settings(model *capabilities.Model) (capabilities.Run, error) {
	run := o.Run
	for _, s := range []struct {
		name         string
		value, limit int
	}{
		{"thread count", run.Threads, maxThreads}, {"context size", run.Context, maxContext}, {"batch size", run.Batch, maxContext},
		{"number of parallel replies", o.Parallel, maxParallel},
	} {
		if s.value < 0 || s.value > s.limit {
			return run, fmt.Errorf("the %s is %d, but must be from 1 to %d, or 0 for the default", s.name, s.value, s.limit)
		}
	}
	if o.CacheMemory < 0 {
		return run, fmt.Errorf("the caches' memory is %d bytes, but must be more, or 0 for the default", o.CacheMemory)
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
	if err := o.chooseCacheTypes(&run, model); err != nil {
		return run, err
	}
	run.Prefill = strings.ToLower(cmp.Or(run.Prefill, "fast"))
	if run.Prefill != "fast" && run.Prefill != "exact" {
		return run, fmt.Errorf("the prefill mode is %q, but must be fast or exact", o.Run.Prefill)
	}
	return run, nil
}

// sensitiveGroup is the number of query heads to a key head from which models are
// known not to survive turbo keys: Qwen2.5-7B, with seven, is reported to go from
// a perplexity of 6.6 to over 200.
const sensitiveGroup = 6

// chooseCacheTypes fills in the defaults, and widens keys that the model would not
// survive. Errors in keys pass through the softmax, so keys need more care than values.
func (o *Options) chooseCacheTypes(run *capabilities.Run, model *capabilities.Model) error {
	turbo := func(name string) bool { return strings.HasPrefix(name, "turbo") }
	k, v := strings.ToLower(run.CacheTypeK), strings.ToLower(cmp.Or(run.CacheTypeV, "f16"))
	if k == "" {
		k = "f16"
		if turbo(v) {
			k = "q8_0"
		}
	}
	if err := cmp.Or(panel.CheckCacheName(k), panel.CheckCacheName(v)); err != nil {
		return err
	}
	if turbo(k) && model != nil && model.KVHeads > 0 && model.Heads/model.KVHeads >= sensitiveGroup {
		o.Logger.Warn(fmt.Sprintf("the key cache is q8_0, not %s: models with %d or more query heads to a key head lose most of their quality with turbo keys",
			k, sensitiveGroup), "query_heads", model.Heads, "key_heads", model.KVHeads)
		k = "q8_0"
	}
	run.CacheTypeK, run.CacheTypeV = k, v
	return nil
}
