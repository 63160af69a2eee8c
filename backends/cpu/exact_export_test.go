package cpu

import "slices"

// StateOf returns a function that copies the state of the pass's first sequence, as
// it then is: its short histories, the carries that its next step would read, and its rings and pages.
func StateOf(p *Pass) func() (histories, carries, caches []byte) {
	s := p.rows[0].sequence
	return func() (histories, carries, caches []byte) {
		l := &s.owner.caches.states
		for i, table := range s.tables {
			for _, p := range table.pages {
				if i == fixedTable {
					histories = slices.Clone(s.fixed()[:l.historyBytes])
					continue
				}
				for _, piece := range p.pieces() {
					caches = append(caches, piece...)
				}
			}
		}
		return histories, slices.Clone(s.carried(1 - s.books.Current)), caches
	}
}
