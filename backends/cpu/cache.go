package cpu

import (
	"fmt"
	"strings"

	"github.com/jacquard/jacquard/backends/internal/ledger"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// segment is how many positions attention takes in one piece. Segments start at
// fixed positions, so that no sum depends on how a prompt was cut. A page holds one.
const segment = 256

// cacheLayout places a sequence's states. A page has one segment of every state that grows with the
// sequence. The rest lies in its fixed page: first what stateLayout places, then the rings of sliding-window layers.
type cacheLayout struct {
	keys, values *panel.Cache
	// layers is by the state's index.
	layers map[int]*layerCache
	states stateLayout
	books  ledger.States
	// segments is how many pages a whole context takes.
	pageBytes, fixedBytes, segments int
}

// layerCache places one graph.KVCache. In a segment each head has its keys, then
// its values. Keys are panels with a row for each position. F16 values are panels
// with a row for each element; quantised ones are whole rows, so that one can be skipped.
type layerCache struct {
	*graph.KVCache
	// keyWidth and valueWidth are the head size with its padding.
	keyWidth, valueWidth int
	keyBytes, valueBytes int
	// Segment i lies at offset in page i, or for a ring at offset + i%segments*stride in the fixed page.
	offset, stride, segments int
	ring                     bool
}

func newCacheLayout(states []graph.State, run capabilities.Run) (*cacheLayout, error) {
	l := &cacheLayout{keys: panel.CacheOf(run.CacheTypeK), values: panel.CacheOf(run.CacheTypeV), segments: ceilDiv(run.Context, segment)}
	if l.keys == nil || l.values == nil {
		return nil, fmt.Errorf("the CPU back end has no attention kernel for %s keys with %s values; it has %s",
			run.CacheTypeK, run.CacheTypeV, strings.Join(panel.CacheNames(), ", "))
	}
	l.layers, l.states = map[int]*layerCache{}, stateLayout{histories: map[int]*historyLayout{}, carries: map[int]int{}}
	for _, state := range states {
		switch state := state.(type) {
		case *graph.KVCache:
			l.addCache(state, run)
		case *graph.History:
			l.pageBytes += l.states.addHistory(state, run, l.pageBytes)
		case *graph.Carry:
			l.states.addCarry(state)
		default:
			return nil, fmt.Errorf("the CPU back end cannot hold a state of kind %s", state.Kind())
		}
	}
	l.books.Carries = l.states.carryBytes > 0
	for _, ring := range l.states.rings {
		l.books.Histories = append(l.books.Histories, ledger.Ring{Rows: ring.rows, Keep: ring.Keep})
	}
	l.fixedBytes += l.states.bytes()
	for _, c := range l.layers {
		if c.ring {
			c.offset += l.states.bytes()
		}
	}
	return l, nil
}

func (l *cacheLayout) addCache(cache *graph.KVCache, run capabilities.Run) {
	c := &layerCache{
		KVCache: cache, segments: l.segments,
		keyWidth: l.keys.Padded(cache.HeadSize), valueWidth: roundUp(l.values.Padded(cache.HeadSize), panel.Rows),
	}
	c.keyBytes, c.valueBytes = segment*l.keys.Bytes(c.keyWidth), segment*l.values.Bytes(c.valueWidth)
	size := cache.Heads * (c.keyBytes + c.valueBytes)
	// A step's last token must not overwrite what its first still sees.
	if ring := ceilDiv(min(cache.Window, run.Context)+run.Batch-1, segment); cache.Window > 0 && ring < l.segments {
		c.ring, c.offset, c.stride, c.segments = true, l.fixedBytes, size, ring
		l.fixedBytes += ring * size
		l.books.Windows = append(l.books.Windows, ledger.Ring{Rows: ring * segment, Keep: cache.Window})
	} else {
		c.offset = l.pageBytes
		l.pageBytes += size
	}
	l.layers[cache.Index] = c
}

// bytes is the size of a sequence that fills the context.
func (l *cacheLayout) bytes() int { return l.fixedBytes + l.pageBytes*l.segments }

// oldest is the first position that a query sees.
func (c *layerCache) oldest(position int) int {
	if c.Window == 0 {
		return 0
	}
	return max(0, position+1-c.Window)
}

// head returns one segment of one head.
func (s *sequence) head(c *layerCache, head, index int) (keys, values []byte) {
	var both []byte
	if c.ring {
		both = s.fixed.bytes[index%c.segments*c.stride:]
	} else {
		both = s.pages[index].bytes
	}
	both = both[c.offset+head*(c.keyBytes+c.valueBytes):]
	return both[:c.keyBytes], both[c.keyBytes:][:c.valueBytes]
}
