package ledger

// These tell what a sequence that was rewound to end still needs. All else is of steps that failed or were taken back.

// HoldsRow reports whether a row of a ring, or of a cache that has room for all, was last written for a position before end.
func (l *Ledger) HoldsRow(row, rows, end int) bool {
	return row < l.reached && row+(l.reached-1-row)/rows*rows < end
}

// FirstKept is the first position whose row a history's ring may yet be asked for.
func (l *Ledger) FirstKept(keep int) int { return max(0, l.floor+1-keep) }

// HoldsCarries reports whether a copy of the carries leads up to a position that the sequence can go on from.
func (l *Ledger) HoldsCarries(copyIndex, end int) bool {
	return 0 < l.carriedAt[copyIndex] && l.carriedAt[copyIndex] <= end
}

// HoldsCheckpoint is the same for a checkpoint.
func (l *Ledger) HoldsCheckpoint(checkpoint, end int) bool {
	return 0 < l.SavedAt[checkpoint] && l.SavedAt[checkpoint] <= end
}
