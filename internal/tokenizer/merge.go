package tokenizer

import (
	"slices"
	"unicode/utf8"
)

// symbol is a stretch of the word, kept at the index of its first byte. It ends
// where the next begins. One that was joined to the symbol before it has end 0.
type symbol struct{ previous, end int32 }

// word starts from single characters, and joins the best pair of neighbours until
// none can be joined. The queue keeps that to n log n for a word of any length.
// It returns false if the call was cancelled.
func (e *encoder) word(word string) bool {
	e.spelling = e.appendSpelling(e.spelling[:0], word)
	if e.wholeWords || e.wholeLines && word[0] == '\n' {
		if id, ok := e.find(e.spelling); ok {
			e.out = append(e.out, id)
			return e.proceed()
		}
	}
	n := int32(len(e.spelling))
	e.symbols = slices.Grow(e.symbols[:0], int(n))[:n]
	for start, previous := int32(0), int32(-1); start < n && e.proceed(); {
		_, size := utf8.DecodeRune(e.spelling[start:])
		end := start + int32(size)
		e.symbols[start] = symbol{previous: previous, end: end}
		e.consider(previous)
		previous, start = start, end
	}
	for len(e.queue) > 0 && e.proceed() {
		p := e.queue.pop()
		left := &e.symbols[p.start]
		if left.end == 0 || left.end == n || e.symbols[left.end].end != p.end {
			continue // one of the two has changed since
		}
		e.symbols[left.end].end = 0
		left.end = p.end
		if p.end < n {
			e.symbols[p.end].previous = p.start
			e.consider(p.start)
		}
		e.consider(left.previous)
	}
	for start := int32(0); start < n && e.proceed(); start = e.symbols[start].end {
		e.emit(e.spelling[start:e.symbols[start].end])
	}
	return e.err == nil
}

// consider queues the symbol at start with the next one, if they can be joined.
func (e *encoder) consider(start int32) {
	if start < 0 {
		return
	}
	middle := e.symbols[start].end
	end := e.symbols[middle].end
	if e.byScore {
		if id, ok := e.find(e.spelling[start:end]); ok {
			e.queue.push(pair{rank: -float64(e.scores[id]), start: start, end: end})
		}
		return
	}
	e.key = append(append(append(e.key[:0], e.spelling[start:middle]...), ' '), e.spelling[middle:end]...)
	if rank, ok := e.merges.find(e.key); ok {
		e.queue.push(pair{rank: float64(rank), start: start, end: end})
	}
}

// find looks a symbol up among the tokens that plain text may yield.
func (e *encoder) find(symbol []byte) (id int32, ok bool) {
	id, ok = e.ids.find(symbol)
	return id, ok && !e.reserved(id)
}

// emit outputs a finished symbol: byte by byte if it is not a token, and character by
// character if it is a reserved one. A byte that the vocabulary lacks is the unknown token
// in SentencePiece. In byte-level BPE it is left out, as it was when the model was trained.
func (e *encoder) emit(symbol []byte) {
	if id, ok := e.find(symbol); ok {
		e.out = append(e.out, id)
		return
	}
	if e.byteLevel {
		for _, r := range string(symbol) {
			e.emitFirst(string(r))
		}
		return
	}
	if _, reserved := e.ids.find(symbol); reserved && utf8.RuneCount(symbol) > 1 {
		for _, r := range string(symbol) {
			e.emit(utf8.AppendRune(nil, r))
		}
		return
	}
	for i, b := range symbol {
		if !e.emitFirst(byteToken(b), string(symbol[i:i+1])) && i == 0 && e.unknown != none {
			e.out = append(e.out, e.unknown)
		}
	}
}

// emitFirst outputs the first of texts that is a token, if any is.
func (e *encoder) emitFirst(texts ...string) bool {
	for _, text := range texts {
		if id, ok := e.ids.find([]byte(text)); ok {
			e.out = append(e.out, id)
			return true
		}
	}
	return false
}

// pair is two neighbouring symbols that can be joined.
type pair struct {
	rank       float64
	start, end int32
}

func (p pair) before(q pair) bool { return p.rank < q.rank || p.rank == q.rank && p.start < q.start }

// pairQueue is a binary heap. container/heap would allocate for every pair.
type pairQueue []pair

func (q *pairQueue) push(p pair) {
	heap := append(*q, p)
	for i := len(heap) - 1; i > 0 && p.before(heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], p
	}
	*q = heap
}

func (q *pairQueue) pop() pair {
	heap, last := *q, len(*q)-1
	best := heap[0]
	heap[0], *q = heap[last], heap[:last]
	for parent, child := 0, 1; child < last; parent, child = child, 2*child+1 {
		if child+1 < last && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(heap[parent]) {
			break
		}
		heap[parent], heap[child] = heap[child], heap[parent]
	}
	return best
}
