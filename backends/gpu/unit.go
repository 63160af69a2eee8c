package gpu

import (
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
)

// A work group of unit_product.k takes that many rows and tokens, and a row goes by in stages of that many elements.
const unitRows, unitItems, unitStage = 128, 64, 64

// CheckUnit returns why a device has no matrix unit that the kernels can use, or nil.
func CheckUnit(device capabilities.Device) error { return plain("unit_items").BuiltFor(device) }

// InHalves has the matrix unit take the product's tiles, with both sides rounded to binary16. The input is Int8
// for a quantised type, and floats for F16 and BF16. There is no such kernel for F32 or TQ3_1S.
func (p Product) InHalves() Product {
	p.Tile, p.TileRows, p.TileItems = plain("unit_product").variant(p.Weight.Type), unitRows, unitItems
	width := p.Weight.Cols()
	p.Prepare = func(c *Compiler, x *graph.Value) (Launch, Args) {
		tokenRows := x.Width / width
		rows := c.largest.Rows(x.Domain) * tokenRows
		rounded := Args{"halves": c.Scratch(rows * roundUp(width, unitStage) / 2), "item_scales": c.Scratch(rows)}
		return Launch{Program: plain("unit_items"), Groups: EachRow(x.Domain, tokenRows), Args: Args{
			"x": c.Buffer(x), "x_runs": c.Buffer(x), "width": width, "token_rows": tokenRows, "quantized_input": x.Format == graph.Int8,
		}.With(rounded)}, rounded
	}
	return p
}

// CachesHalves says whether a cache's keys and values are both binary16, which a matrix unit takes as they are.
func (c *Compiler) CachesHalves(cache *graph.KVCache) bool {
	return c.states.keys[cache.Index].typ == cacheF16 && c.states.values[cache.Index].typ == cacheF16
}
