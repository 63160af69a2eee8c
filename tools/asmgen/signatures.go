package main

// The signatures of the routines that have a version for each type.
const (
	directSignature   = "(sums []float32, streams *[panel.Streams][]byte, book *panel.Codebook, x []panel.Block, stride, runs, near, far int)"
	expandSignature   = "(dst []float32, weights []byte)"
	floatSignature    = "(sums []float32, sumStride int, x []float32, xStride int, weights []byte, cols, rows int, add bool)"
	multiplySignature = "(sums []float32, tiles []panel.Tile, x []panel.Block, stride int, ahead []byte)"
	packSignature     = "(dst, rows []byte, stride int, ahead []byte)"
	storedSignature   = "(sums *[panel.Rows]float32, rows []byte, book *panel.Codebook, x []panel.Block, scratch, ahead []byte, far bool)"
	unpackSignature   = "(tiles []panel.Tile, weights []byte, book *panel.Codebook)"
	valuesSignature   = "(dst []float32, rows []byte, rowBytes int, picked []uint16, count, runs int)"
	vectorSignature   = "(sums *[panel.Rows]float32, weights []byte, book *panel.Codebook, x []panel.Block, near, far int)"
	weighSignature    = "(sums []float32, sumStride int, weights []float32, weightStride, queries int, " +
		"rows []byte, rowBytes int, picked []uint16, count, runs int)"
)
