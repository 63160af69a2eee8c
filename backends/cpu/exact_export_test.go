package cpu

import "slices"

// StateOf returns a function that copies the state of the pass's first sequence, as
// it then is: its short histories, the carries that its next step would read, and its rings and pages.
func StateOf(p *Pass) func() (histories, carries, caches []byte) {
	s := p.rows[0].sequence
	return func() (histories, carries, caches []byte) {
		l := &s.owner.caches.states
		if s.fixed != nil {
			histories, caches = slices.Clone(s.fixed.bytes[:l.historyBytes]), slices.Clone(s.fixed.bytes[l.bytes():])
		}
		for _, p := range s.pages {
			caches = append(caches, p.bytes...)
		}
		return histories, slices.Clone(s.carried(1 - s.books.Current)), caches
	}
}
