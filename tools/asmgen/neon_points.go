package main

import "github.com/jacquard/jacquard/internal/quant/panel"

// point decodes a group's levels from a grid. One look-up gives an octet, so the groups
// must be asked for in order: the second waits in d.second.
func (d *neonDecoder) point(run *panel.RunFormat, group int, dst vectors) vectors {
	defer d.scope()()
	octet, from := &run.Octets[group/2], d.second
	if group%2 == 0 {
		from = dst
		d.lookUpOctet(octet, dst)
	}
	if !hasSigns(d.format) { // the table has the levels moved up
		if b := octet.Down; group == 0 || b != run.Octets[(group-1)/2].Down {
			d.do(sshr(32, 31), d.signs, d.shifted(32, 31-b.Shift, d.signs, d.words(b.Field, 4, d.signs)))
			d.do(add(8), d.signs, d.signs, d.signs)
		}
		d.do(add(8), dst, from, d.signs)
		return dst
	}
	k, negative := uint32(group/2), d.take(len(dst))
	if group == 0 {
		d.spreadSigns(run, negative)
	}
	if run.Octets[0].Signs.Field != run.Octets[3].Signs.Field {
		k = k%2*2 + k/2
	}
	picks := d.take(1)
	d.load(picks, d.table(k*everyByte, (k+4)*everyByte, (k+8)*everyByte, (k+12)*everyByte))
	d.do(tbl, negative, d.signs, picks)
	d.do(cmtst(8), negative, negative, d.splat(signBits[group%2]))
	d.do(eor, dst, from, negative)
	d.do(sub(8), dst, dst, negative)
	return dst
}

// lookUpOctet puts what the table has for the first group in dst, and for the second in d.second.
func (d *neonDecoder) lookUpOctet(octet *panel.Octet, dst vectors) {
	defer d.scope()()
	t, index, load := d.take(4), d.general(), ldrIndexed
	if len(octet.Indices) == 2 {
		load = ldrIndexedWord
	}
	for i, parts := range octet.Indices {
		into, whole := []vectors{dst, d.second}[i], len(parts) == 1 && parts[0].Width == 8
		if !whole { // the indices wait where their points will go
			d.gather(32, parts, into, func(part int) vectors { return d.words(parts[part].Field, 4, t[:len(dst)]) })
		}
		for v := range into {
			for row, r := range t {
				if whole {
					d.line("MOVBU %s, %s", d.field(parts[0].Field, 4).plus(v*vectorBytes+4*row+parts[0].Shift/8), index)
				} else {
					d.encode(umovWord(row), int(index), into[v])
				}
				d.encode(load, r, int(d.grid), int(index))
			}
			d.do(zip1(32), vectors{t[0], t[2]}, vectors{t[0], t[2]}, vectors{t[1], t[3]})
			d.do(zip1(64), into.one(v), t.one(0), t.one(2))
			if len(octet.Indices) == 1 {
				d.do(zip2(64), d.second.one(v), t.one(0), t.one(2))
			}
		}
	}
}

// spreadSigns gives each octet of a run a byte with its eight signs. Those of two words take turns.
func (d *neonDecoder) spreadSigns(run *panel.RunFormat, t vectors) {
	first, last := run.Octets[0].Signs, run.Octets[3].Signs
	x := d.words(first.Field, 4, d.signs)
	switch {
	case first.Width == 8:
		return
	case first.Field != last.Field: // they are the top seven bits of each half
		d.do(ushr(16, 9), x, x)
		d.do(ushr(16, 9), t, d.words(last.Field, 4, t))
	default:
		d.do(ushr(32, 14), t, x)
		d.do(sli(32, 16), x, t)
		d.do(ushr(16, 7), t, x)
	}
	d.do(sli(16, 8), x, t)
	d.do(shl(8, 1), t, x)
	d.do(cnt, t, t)
	d.do(sli(8, 7), x, t)
}
