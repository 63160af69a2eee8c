package load

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/core/plugin"
)

func TestTheContextIsWhatMemoryAllows(t *testing.T) {
	const gib, trained = 1 << 30, 131072
	// As Llama 3.1 8B: 16 GiB of cache at the trained length.
	for name, c := range map[string]struct {
		available, mapped, limit int64
		want                     int
	}{
		"a workstation":           {available: 64 * gib, want: trained},
		"a laptop":                {available: 16 * gib, want: 40960},
		"a limit on the caches":   {available: 64 * gib, limit: gib, want: 8192},
		"hardly any room":         {available: 6 * gib, want: 4096},
		"experts fill the memory": {available: 64 * gib, mapped: 80 * gib, want: 4096},
	} {
		got := fittingContext(4096, trained, c.limit, func(tokens int) ([]plugin.Memory, error) {
			roomy := plugin.Memory{Cache: int64(tokens), Available: gib}
			return []plugin.Memory{roomy, {Weights: 5 * gib, Working: gib / 4, Cache: int64(tokens) << 17, Mapped: c.mapped, Available: c.available}}, nil
		})
		assert.Equal(t, c.want, got, name)
	}
	assert.Equal(t, 4096, fittingContext(4096, trained, 0, func(int) ([]plugin.Memory, error) { return nil, errors.ErrUnsupported }))
}
