package kernel

import (
	"encoding/binary"

	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

const (
	// ValueRows is the most rows that one call of a ValuesFunc takes, and how far ahead it prefetches.
	ValueRows = 32
	// ValueRuns is the most runs of each row that it takes.
	ValueRuns = 4
	// ValuePanel is the size of each of its panels, in floats.
	ValuePanel = ValueRows * panel.Rows
)

// The routines for a quantised value cache read the first runs of count rows, whose
// numbers are in picked. They touch no other row, and leave turbo rows rotated.
// There are ValueRows more numbers than count, to prefetch.
type (
	// ValuesFunc decodes into F32 panels: one for each run, with a column for each row.
	ValuesFunc = func(dst []float32, rows []byte, rowBytes int, picked []uint16, count, runs int)
	// WeighFunc adds each row, times a query's weight for that row's number, to the
	// query's sums. It gives the bits of ValuesFunc and FloatFunc together, and is
	// faster for a few queries. The strides count floats.
	WeighFunc = func(sums []float32, sumStride int, weights []float32, weightStride, queries int,
		rows []byte, rowBytes int, picked []uint16, count, runs int)
)

// valueDecoder is a format with the level of each stored value.
type valueDecoder struct {
	*panel.Format
	levels [256]float32
}

func newValueDecoder(f *panel.Format) *valueDecoder {
	d := &valueDecoder{Format: f}
	for stored := range d.levels {
		if f.Centroids == nil || stored < len(f.Centroids) {
			d.levels[stored] = f.Level(uint8(stored))
		}
	}
	return d
}

// decode writes run r of a row.
func (d *valueDecoder) decode(dst []float32, row []byte, r int) {
	block := row[r/len(d.Runs)*d.BlockBytes:]
	scale := quant.FromHalf(binary.LittleEndian.Uint16(block))
	for g, parts := range &d.Runs[r%len(d.Runs)].Codes {
		var stored uint32
		for _, b := range parts {
			stored |= binary.LittleEndian.Uint32(block[b.Field:]) >> b.Shift << b.To & (b.Mask() * 0x01010101)
		}
		for j := range 4 {
			dst[4*g+j] = d.levels[uint8(stored>>(8*j))] * scale
		}
	}
}

// Values is a quantised cache's step towards the F32 product.
func Values(f *panel.Format) Routine[ValuesFunc] {
	d := newValueDecoder(f)
	return builtin("values"+f.Name, func(dst []float32, rows []byte, rowBytes int, picked []uint16, count, runs int) {
		for i, row := range picked[:count] {
			for r := range runs {
				d.decode(dst[r*ValuePanel+i*panel.Run:], rows[int(row)*rowBytes:], r)
			}
		}
	}, func(values ValuesFunc, t *Trial) {
		count, runs := 1+t.Size%ValueRows, max(len(f.Runs), 1+t.Size%ValueRuns)
		rows, picked := trialRows(f, t, count, runs)
		dst := t.Floats((runs-1)*ValuePanel+count*panel.Run, 1)
		values(dst, rows, f.Bytes(runs*panel.Run), picked, count, runs)
		t.Record(dst...)
	})
}

// Weigh is the weighted sum of a quantised cache's rows.
func Weigh(f *panel.Format) Routine[WeighFunc] {
	d := newValueDecoder(f)
	return builtin("weigh"+f.Name, func(sums []float32, sumStride int, weights []float32, weightStride, queries int,
		rows []byte, rowBytes int, picked []uint16, count, runs int,
	) {
		var run [panel.Run]float32
		for _, row := range picked[:count] {
			for r := range runs {
				d.decode(run[:], rows[int(row)*rowBytes:], r)
				for query := range queries {
					weight, out := weights[query*weightStride+int(row)], sums[query*sumStride+r*panel.Run:][:panel.Run]
					for i, value := range &run {
						out[i] = fma(value, weight, out[i])
					}
				}
			}
		}
	}, func(weigh WeighFunc, t *Trial) {
		count, queries, runs := 1+t.Size%5, 1+(t.Size+1)%7, 1+(t.Size+7)%8
		if len(f.Runs) > 1 {
			runs = (1 + t.Size%2) * len(f.Runs)
		}
		rows, picked := trialRows(f, t, count, runs)
		sumStride, weightStride := runs*panel.Run+t.Size%3, 2*count
		sums := t.Floats((queries-1)*sumStride+runs*panel.Run, 1)
		weigh(sums, sumStride, t.Floats(queries*weightStride-1, 1), weightStride, queries, rows, f.Bytes(runs*panel.Run), picked, count, runs)
		t.Record(sums...)
	})
}

// trialRows draws a cache, and picks every other row of it.
func trialRows(f *panel.Format, t *Trial, count, runs int) (rows []byte, picked []uint16) {
	stored := f.Layout().Random(t.Random, (2*count-1)*runs*panel.Run, t.Extreme)
	rows, picked = buffer[byte](t, len(stored)), buffer[uint16](t, count+ValueRows)
	copy(rows, stored)
	for i := range picked {
		picked[i] = uint16(2 * i)
	}
	return rows, picked
}
