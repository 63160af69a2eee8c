package panel

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
)

// Cache is a type that keys or values are cached in. Each has a single scale,
// in the first field of its blocks, or is F16.
type Cache struct {
	*Layout
	// A cache has a weight type, or else is of a turbo type.
	weights dtype.Type
	turbo   quant.Turbo
}

// CacheNames lists the cache types, F16 first.
func CacheNames() []string { return []string{"f16", "q8_0", "q4_0", "turbo2", "turbo3", "turbo4"} }

// CheckCacheName refuses a name that is no cache type. It lets BF16 and F32 pass,
// which a plan can be asked about, though nothing here lays them out.
func CheckCacheName(name string) error {
	if !slices.Contains(append(CacheNames(), "bf16", "f32"), strings.ToLower(name)) {
		return fmt.Errorf("unknown cache type %q; the types are %s", name, strings.Join(CacheNames(), ", "))
	}
	return nil
}

// CacheOf returns the type of that name, or nil.
func CacheOf(name string) *Cache {
	t, ok := map[string]dtype.Type{"f16": dtype.F16, "q8_0": dtype.Q80, "q4_0": dtype.Q40}[name]
	if ok {
		return &Cache{Layout: LayoutOf(t), weights: t}
	}
	turbos := map[string]quant.Turbo{"turbo2": quant.Turbo2, "turbo3": quant.Turbo3, "turbo4": quant.Turbo4}
	if t, ok := turbos[name]; ok {
		return &Cache{Layout: turboFormat(t).Layout(), turbo: t}
	}
	return nil
}

// turboFormat keeps a turbo block's scale and indices, with the indices in byte
// planes that vectors can take apart. A cache is never stored, so its bytes are ours to choose.
func turboFormat(t quant.Turbo) *Format {
	f := &Format{Name: fmt.Sprintf("Turbo%d", int(t)), BlockBytes: t.Bytes(), Zero: 128, Centroids: t.Centroids(), shorts: []int{0}}
	step := quant.FromHalf(quant.Half(-f.Centroids[0] / 126))
	f.Levels = levelsOf(f.Centroids, step)
	for r := range quant.TurboValues / Run {
		run := RunFormat{Codes: f.planes(plane{2, 2 * r, 2}), Scales: halves(step, 0)}
		if t == quant.Turbo4 {
			run.Codes = f.nibbles(2 + 16*r)
		}
		for g := 0; t == quant.Turbo3 && g < Groups; g++ {
			run.Codes[g] = append(run.Codes[g], f.bits(34+g%4*4, 2*r+g/4, 1, 2))
		}
		f.Runs = append(f.Runs, run)
	}
	return f
}

// WeightType returns the type of weights whose rows are stored alike, if there is one.
func (c *Cache) WeightType() (dtype.Type, bool) { return c.weights, c.turbo == 0 }

// Padded is a head's size in whole blocks. The padding is zeros.
func (c *Cache) Padded(size int) int {
	return (size + c.BlockValues() - 1) / c.BlockValues() * c.BlockValues()
}

// Encode writes padded heads as blocks of a quantised type.
func (c *Cache) Encode(dst []byte, x []float32) {
	if c.turbo == 0 {
		quant.EncodePortably(c.weights, dst[:c.Bytes(len(x))], x)
		return
	}
	for ; len(x) > 0; dst, x = dst[c.Format.BlockBytes:], x[quant.TurboValues:] {
		var indices [quant.TurboValues]uint8
		scale := c.turbo.Quantize(&indices, (*[quant.TurboValues]float32)(x))
		clear(dst[:c.Format.BlockBytes])
		binary.LittleEndian.PutUint16(dst, scale)
		for r := range c.Format.Runs {
			for g, parts := range &c.Format.Runs[r].Codes {
				stored := binary.LittleEndian.Uint32(indices[r*Run+4*g:])
				for _, b := range parts {
					field := dst[b.Field:]
					binary.LittleEndian.PutUint32(field, binary.LittleEndian.Uint32(field)|stored&(b.Mask()*0x01010101)>>b.To<<b.Shift)
				}
			}
		}
	}
}

// Rotate turns a padded query as Encode turns the keys that it will meet.
func (c *Cache) Rotate(x []float32) {
	for at := 0; c.turbo != 0 && at < len(x); at += quant.TurboValues {
		quant.RotateTurbo((*[quant.TurboValues]float32)(x[at:]))
	}
}

// Unrotate turns a weighted sum of decoded values back.
func (c *Cache) Unrotate(x []float32) {
	for at := 0; c.turbo != 0 && at < len(x); at += quant.TurboValues {
		quant.UnrotateTurbo((*[quant.TurboValues]float32)(x[at:]))
	}
}
