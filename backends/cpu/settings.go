package cpu

import (
	"cmp"
	"fmt"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// settings are the parameters of the matrix's block "cpu", which describes them. They change no bit.
type settings struct {
	tileTokens, tileColumns, floatColumns, tileKiB int
	prefetch, prefillPrefetch                      int
	directTokens, packPercent                      int
}

// follow takes up a graph's settings. The graphs of alternate plans differ in theirs.
func (c *Compiler) follow(g *graph.Graph) (err error) {
	c.settings, err = newSettings(g.Settings)
	c.mostTileColumns = max(c.mostTileColumns, c.settings.tileColumns)
	c.mostFloatColumns = max(c.mostFloatColumns, c.settings.floatColumns)
	return err
}

// newSettings holds each parameter to what the kernels can take, since an overlay may widen
// the matrix's bounds. One that is not given, as where there is no plan, gets a value that serves.
func newSettings(params plugin.Params) (s settings, err error) {
	for _, p := range []struct {
		into                     *int
		name                     string
		unset, least, step, most int
	}{
		{&s.tileTokens, "tile_tokens", tileRows, rowMultiple, rowMultiple, tileRows},
		{&s.tileColumns, "tile_columns", blockCols, blockCols, blockCols, 4 * blockCols},
		{&s.floatColumns, "float_columns", floatCols, floatCols / 2, floatCols / 2, 4 * floatCols},
		{&s.tileKiB, "tile_kib", 640, 1, 1, 1 << 20},
		{&s.prefetch, "prefetch", 4096, cacheLine, cacheLine, 1 << 20},
		{&s.prefillPrefetch, "prefill_prefetch", 12 << 10, cacheLine, cacheLine, 1 << 20},
		{&s.directTokens, "direct_tokens", 20, 0, 1, tileRows},
		{&s.packPercent, "pack_percent", 0, 0, 1, 100},
	} {
		value := cmp.Or(params[p.name], any(p.unset))
		number, whole := value.(int)
		*p.into = number
		if !whole || *p.into < p.least || *p.into > p.most || *p.into%p.step != 0 {
			return s, fmt.Errorf("cpu.%s is %v, but the kernels take a multiple of %d from %d to %d", p.name, value, p.step, p.least, p.most)
		}
	}
	return s, nil
}
