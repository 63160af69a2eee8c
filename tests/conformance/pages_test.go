package conformance

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

const (
	pagedBatch, pagedContext = 60, 420
	// The texts are the same up to here.
	sharedTokens = 100
)

// textSpan is spanOf, for one of several texts.
func textSpan(s plugin.Sequence, text, from, to int) plugin.Span {
	span := spanOf(s, from, to)
	for i := max(from, sharedTokens); i < to; i++ {
		span.Tokens[i-from] = (span.Tokens[i-from] + int32(text)) % vocabulary
	}
	return span
}

func (s subject) openPaged(t *testing.T, results func(m maker) []*graph.Value, cacheLimit int64) *opened {
	tr := trial{build: building(results), phase: graph.ExactPrefill, steps: []int{1, pagedBatch}}
	config := s.config(t, tr)
	config.Run.Context, config.CacheLimit = pagedContext, cacheLimit
	executor, err := s.backend.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, executor.Close()) })
	return &opened{tr, config.Graphs[0], executor}
}

// read takes a sequence through a stretch of a text.
func (o *opened) read(t *testing.T, s plugin.Sequence, text, from, to int) (logits []float32) {
	t.Helper()
	for ; from < to; from += pagedBatch {
		logits = append(logits, o.step(t, textSpan(s, text, from, min(to, from+pagedBatch)))...)
	}
	return logits
}

func (o *opened) cacheBytes() int64 { return o.executor.(plugin.CacheMeter).CacheBytes() }

func fork(t *testing.T, s plugin.Sequence) plugin.Sequence {
	forked, err := s.(plugin.Forker).Fork()
	require.NoError(t, err)
	return forked
}

func saved(t *testing.T, s plugin.Sequence) []byte {
	var file bytes.Buffer
	require.NoError(t, s.(plugin.Saver).Save(&file))
	return file.Bytes()
}

func windows(m maker) []*graph.Value {
	return []*graph.Value{attending(m, 2, 2, 4, 0), attending(m, 1, 1, 4, 20)}
}

// reader is a sequence, and how far it has come in which text.
type reader struct {
	plugin.Sequence
	text, position int
}

// The pool has room for less than two full sequences, so it fills, and a GPU's moves its pages about.
func TestForksThatExtendRewindAndCloseAtRandomGetAColdRunsBits(t *testing.T) {
	kinds := map[string]func(m maker) []*graph.Value{"windows": windows, "recurrent": stateful}
	onEach(t, func(t *testing.T, s subject) {
		for name, results := range kinds {
			t.Run(name, func(t *testing.T) {
				cold := s.openPaged(t, results, 0)
				want := [][]float32{cold.read(t, cold.sequence(t), 0, 0, pagedContext)}
				full, width := cold.cacheBytes(), cold.graph.Logits.Width
				want = append(want, cold.read(t, cold.sequence(t), 1, 0, pagedContext))

				o, random := s.openPaged(t, results, full*3/2), rand.New(rand.NewPCG(1, 2))
				readers, evictions := []*reader{{Sequence: o.sequence(t)}}, 0
				// withRoom closes other sequences until the call has memory enough.
				withRoom := func(keep *reader, call func() error) {
					err := call()
					for ; errors.Is(err, plugin.ErrNoMemory) && len(readers) > 1; err = call() {
						i := slices.IndexFunc(readers, func(r *reader) bool { return r != keep })
						require.NoError(t, readers[i].Close())
						readers, evictions = slices.Delete(readers, i, i+1), evictions+1
					}
					require.NoError(t, err)
				}
				for round := range 90 {
					r := readers[random.IntN(len(readers))]
					switch choice := random.IntN(10); {
					case choice < 2 && len(readers) < 5:
						readers = append(readers, &reader{fork(t, r.Sequence), r.text, r.position})
					case choice == 2 || r.position == pagedContext:
						r.position = r.Rewind(max(0, r.position-1-random.IntN(2*pagedBatch)))
					case choice == 3:
						r.position = r.Rewind(r.position)
						file := saved(t, r.Sequence)
						require.NoError(t, r.Close())
						r.Sequence = o.sequence(t)
						withRoom(r, func() error { return r.Sequence.(plugin.Saver).Load(bytes.NewReader(file), r.position) })
					}
					if r.position <= sharedTokens {
						r.text = random.IntN(len(want))
					}
					from, to := r.position, min(pagedContext, r.position+1+random.IntN(pagedBatch))
					if from == to {
						continue
					}
					withRoom(r, func() error {
						return o.executor.Run(t.Context(), plugin.Step{Spans: []plugin.Span{textSpan(r.Sequence, r.text, from, to)}})
					})
					for i := range to - from {
						modeltest.RequireSameBits(t, want[r.text][(from+i)*width:][:width], o.executor.Logits(i), "round", round, "position", from+i)
					}
					r.position = to
				}
				assert.Positive(t, evictions)
				for _, r := range readers {
					require.NoError(t, r.Close())
				}
				assert.Zero(t, o.cacheBytes())
			})
		}
	})
}

func dense(m maker) []*graph.Value { return []*graph.Value{attending(m, 2, 2, 4, 0)} }

func TestForksShareTheirPrefixAndMemoryFollowsTheTokens(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		o := s.openPaged(t, dense, 0)
		first := o.sequence(t)
		assert.Zero(t, o.cacheBytes())
		o.read(t, first, 0, 0, 10)
		few := o.cacheBytes()
		o.read(t, first, 0, 10, 400)
		one := o.cacheBytes()
		assert.Less(t, few, one)

		second := fork(t, first)
		assert.Equal(t, one, o.cacheBytes())
		o.read(t, second, 1, 400, 410)
		assert.LessOrEqual(t, o.cacheBytes(), one+few)
		require.NoError(t, second.Close())
		first.Rewind(10)
		assert.Equal(t, few, o.cacheBytes())
	})
}

func TestASavedSequenceHoldsNothingOfThoseThatHadItsPages(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		after := func(text int) []byte {
			o := s.openPaged(t, stateful, 0)
			earlier := o.sequence(t)
			o.read(t, earlier, text, 0, 300)
			require.NoError(t, earlier.Close())
			later := o.sequence(t)
			o.read(t, later, 0, 0, 71)
			later.Rewind(71)
			return saved(t, later)
		}
		assert.True(t, bytes.Equal(after(1), after(2)))
	})
}

func TestASavedSequenceHoldsNothingOfWhatWasTakenBack(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		for _, results := range []func(m maker) []*graph.Value{windows, stateful} {
			o := s.openPaged(t, results, 0)
			for _, end := range []int{130, 300} { // the second takes the rings round
				after := func(text int) []byte {
					seq := o.sequence(t)
					o.read(t, seq, 0, 0, end-pagedBatch)
					o.read(t, seq, text, end-pagedBatch, end)
					require.Equal(t, end-pagedBatch, seq.Rewind(end-pagedBatch))
					return saved(t, seq)
				}
				assert.True(t, bytes.Equal(after(1), after(2)), end)
			}
		}
	})
}
