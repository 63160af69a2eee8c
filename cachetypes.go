package jacquard

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// sensitiveGroup is the number of query heads to a key head from which models are
// known not to survive turbo keys: Qwen2.5-7B, with seven, is reported to go from
// a perplexity of 6.6 to over 200.
const sensitiveGroup = 6

// chooseCacheTypes fills in the defaults, and widens keys that the model would not
// survive. Errors in keys pass through the softmax, so keys need more care than values.
func (c *config) chooseCacheTypes(run *capabilities.Run, model *capabilities.Model) error {
	turbo := func(name string) bool { return strings.HasPrefix(name, "turbo") }
	k, v := strings.ToLower(run.CacheTypeK), strings.ToLower(cmp.Or(run.CacheTypeV, "f16"))
	if k == "" {
		if k = "f16"; turbo(v) {
			k = "q8_0"
		}
	}
	if err := cmp.Or(panel.CheckCacheName(k), panel.CheckCacheName(v)); err != nil {
		return err
	}
	if turbo(k) && model != nil && model.KVHeads > 0 && model.Heads/model.KVHeads >= sensitiveGroup {
		c.logger.Warn(fmt.Sprintf("the key cache is q8_0, not %s: models with %d or more query heads to a key head lose most of their quality with turbo keys",
			k, sensitiveGroup), "query_heads", model.Heads, "key_heads", model.KVHeads)
		k = "q8_0"
	}
	run.CacheTypeK, run.CacheTypeV = k, v
	return nil
}
