package crosscheck

import (
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"unsafe"

	"github.com/jacquard/jacquard/core/plugin"
)

// sameBits is the judge of what must be exact. All NaNs count as one. A batch's values
// on a large model would take gigabytes, so it keeps hashes, and the elements of just one row.
type sameBits struct {
	hashes map[rowID]uint64
	focus  rowID
	kept   []float32
	first  *finding
	seed   maphash.Seed
}

func newSameBits(focus rowID) *sameBits {
	return &sameBits{hashes: map[rowID]uint64{}, focus: focus, seed: maphash.MakeSeed()}
}

func (j *sameBits) expect(at rowID, row plugin.Row) {
	j.hashes[at] = j.hash(row.Elements)
	if at == j.focus {
		j.kept = slices.Clone(row.Elements)
	}
}

func (j *sameBits) examine(at rowID, row plugin.Row) {
	if want, both := j.hashes[at]; both && j.first == nil && want != j.hash(row.Elements) {
		j.first = &finding{at: at, row: row}
		if at == j.focus {
			j.first.detail = describe(j.kept, row.Elements)
		}
	}
}

func (j *sameBits) verdict(int) *finding {
	clear(j.hashes)
	return j.first
}

func bitsOf(x float32) uint32 {
	const sign, infinity = 1 << 31, 0x7f800000
	if bits := math.Float32bits(x); bits&^sign <= infinity {
		return bits
	}
	return infinity + 1
}

func (j *sameBits) hash(row []float32) uint64 {
	if mayHoldNaN(row) {
		row = slices.Clone(row)
		for i, x := range row {
			row[i] = math.Float32frombits(bitsOf(x))
		}
	}
	return maphash.Bytes(j.seed, bytesOf(row))
}

// mayHoldNaN adds the row up, which is several times quicker than looking at each element.
func mayHoldNaN(row []float32) bool {
	var a, b float32
	for ; len(row) >= 8; row = row[8:] {
		a += (row[0] + row[1]) + (row[2] + row[3])
		b += (row[4] + row[5]) + (row[6] + row[7])
	}
	for _, x := range row {
		a += x
	}
	return math.IsNaN(float64(a + b))
}

func bytesOf(row []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(row))), 4*len(row))
}

func describe(want, got []float32) string {
	if len(want) != len(got) {
		return ""
	}
	first, count := 0, 0
	for i, x := range slices.Backward(want) {
		if bitsOf(x) != bitsOf(got[i]) {
			first, count = i, count+1
		}
	}
	return fmt.Sprintf("%d of %d elements, of which the first, number %d, is %v and not %v", count, len(want), first, got[first], want[first])
}
