package gpu

import (
	"fmt"

	"github.com/jacquard/jacquard/backends/internal/ledger"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// cacheType is how rows are stored, as cache.h numbers them.
type cacheType int

const (
	cacheF32 cacheType = iota
	cacheF16
	cacheTurbo2
	cacheTurbo3
	cacheTurbo4
	cacheQ8
	cacheQ4
)

func cacheTypes() map[string]cacheType {
	return map[string]cacheType{"f16": cacheF16, "q8_0": cacheQ8, "q4_0": cacheQ4, "turbo2": cacheTurbo2, "turbo3": cacheTurbo3, "turbo4": cacheTurbo4}
}

func (t cacheType) turbo() bool { return t >= cacheTurbo2 && t <= cacheTurbo4 }

func (t cacheType) block() int {
	if t.turbo() {
		return quant.TurboValues
	}
	return panel.Run
}

func (t cacheType) rowBytes(padded int) int {
	codes := padded / 8 * [...]int{cacheF32: 32, cacheF16: 16, cacheTurbo2: 2, cacheTurbo3: 3, cacheTurbo4: 4, cacheQ8: 8, cacheQ4: 4}[t]
	if t <= cacheF16 {
		return codes
	}
	return codes + roundUp(2*padded/t.block(), 4)
}

// maxHead is the most elements that a work group holds of one row.
const maxHead = 1024

// rowStore is a cache of keys, of values, or a history.
type rowStore struct {
	buffer *Buffer
	typ    cacheType
	// It has room for rows rows of each head, of padded elements. Keys are interleaved with a stride of 32.
	heads, size, padded, rows, stride int
}

func (r *rowStore) place(p *pool) *rowStore {
	r.padded = roundUp(r.size, r.typ.block())
	if r.size > maxHead {
		r.padded = roundUp(r.size, maxHead)
	}
	r.buffer = p.take(r.heads * r.rows * r.typ.rowBytes(r.padded))
	return r
}

// stateLayout places a sequence's states. The maps are by the state's index.
type stateLayout struct {
	pool                    *pool
	keys, values, histories map[int]*rowStore
	// A carry's buffer has its two copies.
	carries map[int]*Buffer
	books   ledger.States
	kept    []keptState
}

// keptState is one that checkpoints hold: a carry, or the last rows of a history.
type keptState struct {
	live  *Buffer
	saved [ledger.Checkpoints]*Buffer
	// ring is zero for a carry, and bytes is then its size; otherwise it is a row's.
	ring  ledger.Ring
	bytes int
}

func newStateLayout(states []graph.State, run capabilities.Run, p *pool) (*stateLayout, error) {
	keys, knownKeys := cacheTypes()[run.CacheTypeK]
	values, knownValues := cacheTypes()[run.CacheTypeV]
	if !knownKeys || !knownValues {
		return nil, fmt.Errorf("there is no attention kernel for %s keys with %s values; the types are %v", run.CacheTypeK, run.CacheTypeV, panel.CacheNames())
	}
	l := &stateLayout{pool: p, keys: map[int]*rowStore{}, values: map[int]*rowStore{}, histories: map[int]*rowStore{}, carries: map[int]*Buffer{}}
	// A step's last token must not overwrite what its first still sees. The spare rows let a chat take back a few tokens.
	ring := func(keep, all int) (r ledger.Ring, drops bool) {
		rows := roundUp(min(keep, run.Context)+run.Batch-1, 256)
		if keep == 0 || rows >= all {
			return ledger.Ring{Rows: max(1, all)}, false
		}
		return ledger.Ring{Rows: rows, Keep: keep}, true
	}
	for _, state := range states {
		switch s := state.(type) {
		case *graph.KVCache:
			r, drops := ring(s.Window, roundUp(run.Context, panel.Rows))
			l.keys[s.Index] = (&rowStore{typ: keys, heads: s.Heads, size: s.HeadSize, rows: r.Rows, stride: panel.Rows}).place(p)
			l.values[s.Index] = (&rowStore{typ: values, heads: s.Heads, size: s.HeadSize, rows: r.Rows, stride: 1}).place(p)
			if drops {
				l.books.Windows = append(l.books.Windows, r)
			}
		case *graph.History:
			r, drops := ring(s.Keep, run.Context/s.Domain.Block())
			h := &rowStore{typ: cacheF32, heads: 1, size: s.Width, rows: r.Rows, stride: 1}
			if s.Half {
				h.typ = cacheF16
			}
			if l.histories[s.Index] = h.place(p); drops {
				l.books.Histories = append(l.books.Histories, r)
				l.keep(h.buffer, r, h.typ.rowBytes(h.padded))
			}
		case *graph.Carry:
			if l.carries[s.Index] = p.take(2 * 4 * s.Floats); s.Floats > 0 {
				l.books.Carries = true
				l.keep(l.carries[s.Index], ledger.Ring{}, 4*s.Floats)
			}
		default:
			return nil, fmt.Errorf("a GPU cannot hold a state of kind %s", state.Kind())
		}
	}
	return l, nil
}

func (l *stateLayout) keep(live *Buffer, ring ledger.Ring, bytes int) {
	k := keptState{live: live, ring: ring, bytes: bytes}
	for i := range k.saved {
		k.saved[i] = l.pool.take(max(1, ring.Keep) * bytes)
	}
	l.kept = append(l.kept, k)
}
