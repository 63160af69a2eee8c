package kernel

import (
	"encoding/binary"
	"math"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// The integer products. For each row and token, and each part of each run (the
// weights under one scale) in ascending order:
//
//	t   = scale * (exact sum of (code - zero) * activation)
//	t   = minimum * (sum of the activations) + t, if the type has minimums
//	sum = t * (the activations' scale) + sum
//
// where the last two lines are fused multiply-adds.
type (
	// VectorFunc adds to sums one token's products with a panel. It reads the
	// packed weights directly, once, which is what decode needs. The assembly prefetches near
	// bytes ahead, or a block if that is more. Unless far is 0, the x86 versions also prefetch
	// so many bytes ahead. They never read what they prefetch.
	VectorFunc = func(sums *[panel.Rows]float32, weights []byte, book *panel.Codebook, x []panel.Block, near, far int)
	// DirectFunc adds to each token's 32 sums its products with so many runs of a panel, whose blocks
	// lie in the streams in turn. Run i meets x[i*stride + token]. It decodes the weights once for every
	// few tokens, and stores none. It prefetches in each stream as a VectorFunc does in its one.
	DirectFunc = func(sums []float32, streams *[panel.Streams][]byte, book *panel.Codebook, x []panel.Block, stride, runs, near, far int)
	// UnpackFunc fills tiles from whole blocks of a panel.
	UnpackFunc = func(tiles []panel.Tile, weights []byte, book *panel.Codebook)
	// MultiplyFunc adds to each token's 32 sums its products with tiles. Tile i
	// meets x[i*stride + token]. It may overwrite the tiles. It prefetches ahead
	// as it goes, and never reads it.
	MultiplyFunc = func(sums []float32, tiles []panel.Tile, x []panel.Block, stride int, ahead []byte)
)

// Vector is a format's product with one token.
func Vector(f *panel.Format) Routine[VectorFunc] {
	class, book := f.Class(), f.Codebook()
	portable := func(sums *[panel.Rows]float32, weights []byte, book *panel.Codebook, x []panel.Block, _, _ int) {
		var tile panel.Tile
		for i := range x {
			unpackRun(f, book, &tile, weights, i)
			multiplyRun(class, sums, &tile, &x[i])
		}
	}
	return builtin("vector"+f.Name, portable, func(vector VectorFunc, t *Trial) {
		runs := trialRuns(f, t)
		sums := t.Floats(panel.Rows, 1)
		vector((*[panel.Rows]float32)(sums), trialPanel(f.Layout(), t, runs*panel.Run), book, trialBlocks(t, runs), t.Size%3*4096, t.Size%2*64)
		t.Record(sums...)
	})
}

// Direct is a format's product with a few tokens. Only x86 has assembly for it, and not for every format.
func Direct(f *panel.Format) Routine[DirectFunc] {
	class, size := f.Class(), f.BlockBytes*panel.Rows
	return builtin("direct"+f.Name, func(sums []float32, streams *[panel.Streams][]byte, book *panel.Codebook, x []panel.Block, stride, runs, _, _ int) {
		var tile panel.Tile
		for i := range runs {
			block := i / len(f.Runs)
			unpackRun(f, book, &tile, streams[block%panel.Streams][block/panel.Streams*size:], i%len(f.Runs))
			for token := range len(sums) / panel.Rows {
				multiplyRun(class, (*[panel.Rows]float32)(sums[token*panel.Rows:]), &tile, &x[i*stride+token])
			}
		}
	}, func(direct DirectFunc, t *Trial) {
		// The larger sizes have fewer blocks, to keep the self-check short.
		tokens, stride, blocks := t.Size, t.Size+t.Size%2, 1+(27-t.Size%28)/4
		var streams [panel.Streams][]byte
		for i := range min(blocks, panel.Streams) {
			streams[i] = trialPanel(f.Layout(), t, (blocks+panel.Streams-1-i)/panel.Streams*len(f.Runs)*panel.Run)
		}
		sums, runs := t.Floats(tokens*panel.Rows, 9), blocks*len(f.Runs)
		direct(sums, &streams, f.Codebook(), trialBlocks(t, (runs-1)*stride+tokens), stride, runs, t.Size%3*4096, t.Size%2*64)
		t.Record(sums...)
	})
}

// Unpack is a format's step towards Multiply.
func Unpack(f *panel.Format) Routine[UnpackFunc] {
	return builtin("unpack"+f.Name, func(tiles []panel.Tile, weights []byte, book *panel.Codebook) {
		for i := range tiles {
			unpackRun(f, book, &tiles[i], weights, i)
		}
	}, func(unpack UnpackFunc, t *Trial) {
		tiles := buffer[panel.Tile](t, trialRuns(f, t))
		// Another codebook than the format's own, which a version must not assume.
		book := &panel.Codebook{Step: 0.75}
		for i := range book.Codes {
			book.Codes[i] = uint8(t.Random.Uint32())
		}
		unpack(tiles, trialPanel(f.Layout(), t, len(tiles)*panel.Run), book)
		recordBits(t, tiles)
	})
}

// Multiply is the product of unpacked weights with any number of tokens.
func Multiply(class panel.Class) Routine[MultiplyFunc] {
	return builtin("multiply"+class.String(), func(sums []float32, tiles []panel.Tile, x []panel.Block, stride int, _ []byte) {
		for i := range tiles {
			for token := range len(sums) / panel.Rows {
				multiplyRun(class, (*[panel.Rows]float32)(sums[token*panel.Rows:]), &tiles[i], &x[i*stride+token])
			}
		}
	}, func(multiply MultiplyFunc, t *Trial) {
		tokens, stride := t.Size, t.Size+t.Size%2
		tiles := trialTiles(class, t, 1+t.Size%3)
		sums := t.Floats(tokens*panel.Rows, 9)
		multiply(sums, tiles, trialBlocks(t, (len(tiles)-1)*stride+tokens), stride, nil)
		t.Record(sums...)
	})
}

// unpackRun takes levels and their step from the book alone, as the assembly does:
// one routine serves every rounding of a type.
func unpackRun(f *panel.Format, book *panel.Codebook, tile *panel.Tile, weights []byte, index int) {
	run := &f.Runs[index%len(f.Runs)]
	block := weights[index/len(f.Runs)*f.BlockBytes*panel.Rows:]
	for g := range tile.Codes {
		f.Codes(&tile.Codes[g], run, block, g, book)
	}
	for row := range panel.Rows {
		for part := range run.Scales {
			if f.Centroids != nil {
				tile.Scales[part][row] = run.Scales[part].Stored(block, row) * book.Step
			} else {
				tile.Scales[part][row] = run.Scales[part].Value(block, row)
			}
		}
		for part := range run.Mins {
			tile.Mins[part][row] = run.Mins[part].Value(block, row)
		}
	}
}

// halfDots adds to each row's dot the products of one half of a run.
func halfDots(dots *[panel.Rows]int32, tile *panel.Tile, x *panel.Block, half int) {
	for g := half * panel.Groups / 2; g < (half+1)*panel.Groups/2; g++ {
		// One 64-bit multiplication makes two products and their sum, in its upper word.
		a := x.Codes[4*g:][:4]
		even, odd := int64(a[0])<<32+int64(a[2]), int64(a[1])<<32+int64(a[3])
		for row := range dots {
			w := int64(binary.LittleEndian.Uint32(tile.Codes[g][row][:]))
			const lanes = 0xff<<32 | 0xff
			w |= w >> 16 << 32
			dots[row] += int32(((w&lanes)*even + (w>>8&lanes)*odd + 1<<31) >> 32)
		}
	}
}

func multiplyRun(class panel.Class, sums *[panel.Rows]float32, tile *panel.Tile, x *panel.Block) {
	var dots [2][panel.Rows]int32
	halfDots(&dots[0], tile, x, 0)
	halfDots(&dots[class.Parts-1], tile, x, 1)
	totals := x.Sums
	if class.Parts == 1 {
		totals[0] = x.Sum
	}
	for part, total := range totals[:class.Parts] {
		offset := int32(class.Zero) * int32(total)
		for row := range sums {
			t := float32(float32(dots[part][row]-offset) * tile.Scales[part][row])
			if class.HasMins() {
				t = fma(tile.Mins[part][row], total, t)
			}
			sums[row] = fma(t, x.Scale, sums[row])
		}
	}
}

// trialRuns is a number of runs that makes whole blocks.
func trialRuns(f *panel.Format, t *Trial) int {
	if len(f.Runs) == 1 {
		return t.Size
	}
	return (1 + t.Size%3) * len(f.Runs)
}

func trialPanel(layout *panel.Layout, t *Trial, cols int) []byte {
	stored := layout.Random(t.Random, panel.Rows*cols, t.Extreme)
	packed := buffer[byte](t, len(stored))
	layout.Pack(packed, stored, cols)
	return packed
}

func trialBlocks(t *Trial, n int) []panel.Block {
	blocks := buffer[panel.Block](t, n)
	for i := range blocks {
		var x [panel.Run]float32
		for j := range x {
			x[j] = t.Random.Float32() - 0.5
			if t.Extreme && j > 0 {
				x[j] = x[0]
			}
		}
		quantizeRun(&blocks[i], &x)
	}
	return blocks
}

func trialTiles(class panel.Class, t *Trial, n int) []panel.Tile {
	tiles := buffer[panel.Tile](t, n)
	for i := range tiles {
		for row := range panel.Rows {
			for at := range panel.Run {
				code := t.Random.IntN(math.MaxUint8+1) & class.MaxCode
				if t.Extreme {
					code = row % 2 * class.MaxCode
				}
				tiles[i].Codes[at/4][row][at%4] = uint8(code)
			}
			for part := range 2 {
				tiles[i].Scales[part][row] = float32(t.Random.IntN(1<<23)-1<<22) / (1 << 23)
				tiles[i].Mins[part][row] = t.Random.Float32() - 0.5
			}
		}
	}
	return tiles
}
