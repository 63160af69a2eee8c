package grammar

import (
	"math"
	"math/big"
)

// Range is a set of numbers. Its fields may be nil.
type Range struct {
	Min, Max                   *big.Rat
	ExclusiveMin, ExclusiveMax bool
	MultipleOf                 *big.Rat
	Integer                    bool
}

// Has reports whether a number is in the set.
func (r Range) Has(x *big.Rat) bool {
	beyond := func(bound *big.Rat, side int, exclusive bool) bool {
		return bound != nil && (x.Cmp(bound) == side || exclusive && x.Cmp(bound) == 0)
	}
	return !beyond(r.Min, -1, r.ExclusiveMin) && !beyond(r.Max, 1, r.ExclusiveMax) && (!r.Integer || x.IsInt()) &&
		(r.MultipleOf == nil || new(big.Rat).Quo(x, r.MultipleOf).IsInt())
}

const (
	// Numbers are reckoned in units of their last possible decimal place.
	places = 20
	// wholeDigits is as many as an int64 has, within which every number stays but for its exponent.
	wholeDigits = 19
	// exactDigits is as many as float64 tells apart, so that a reader's rounding crosses no bound.
	exactDigits = 15
)

// numberForm is a [Range] in whole units.
type numberForm struct {
	// bounds has the least and the greatest magnitude, for positive numbers and then negative ones.
	bounds [2][2]*big.Int
	// precision is the most digits in a number that has a fraction.
	precision int
	exponent  bool
	// steps[n] is the distance between the numbers that have n decimals.
	steps  [places + 1]*big.Int
	powers [places + wholeDigits + 1]*big.Int
}

// Number is a JSON number in a range. It can have an exponent only if that cannot take it out of the range.
func Number(r Range) Rule {
	f := &numberForm{precision: exactDigits}
	for i := range f.powers {
		f.powers[i] = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(i)), nil)
	}
	switch {
	case r.Integer:
		f.precision = 0
	case r.MultipleOf == nil && (r.Min == nil || r.Min.Sign() == 0) && (r.Max == nil || r.Max.Sign() == 0):
		f.precision, f.exponent = places, true
	}
	one, unit := big.NewInt(1), new(big.Rat).SetInt(f.powers[places])
	// below is the greatest number of units that a bound, times a sign, lets through.
	below := func(bound *big.Rat, sign int64, exclusive bool) *big.Int {
		limit := new(big.Int).Mul(big.NewInt(math.MaxInt64), f.powers[places])
		if bound == nil {
			return limit
		}
		scaled := new(big.Rat).Mul(bound, unit)
		scaled.Mul(scaled, big.NewRat(sign, 1))
		floor := new(big.Int).Div(scaled.Num(), scaled.Denom())
		if exclusive && scaled.IsInt() {
			floor.Sub(floor, one)
		}
		return lesser(floor, limit)
	}
	up, down := below(r.Max, 1, r.ExclusiveMax), below(r.Min, -1, r.ExclusiveMin)
	f.bounds = [2][2]*big.Int{{new(big.Int).Neg(down), up}, {greater(new(big.Int).Neg(up), one), down}}
	for n := range f.steps {
		f.steps[n] = f.powers[places-n]
		if r.MultipleOf != nil {
			multiple := new(big.Rat).Mul(r.MultipleOf, unit).Num()
			f.steps[n] = new(big.Int).Mul(f.steps[n], new(big.Int).Div(multiple, new(big.Int).GCD(nil, nil, multiple, f.steps[n])))
		}
	}
	start := &digits{numberForm: f, value: new(big.Int)}
	minus := *start
	minus.sign = 1
	return Either{start.judged(), Sequence{Literal("-"), minus.judged()}}
}

func lesser(a, b *big.Int) *big.Int {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

func greater(a, b *big.Int) *big.Int {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}

// digits is the rest of a number.
type digits struct {
	*numberForm
	sign            int      // 1 for minus
	value           *big.Int // of the digits read, with no regard to the point
	whole, decimals int
	point           bool
	progressSoFar   progress
}

// reaches reports whether the range has a number with so many decimals, from low up to but not including high.
func (d *digits) reaches(low, high *big.Int, decimals int) bool {
	low, step := greater(low, d.bounds[d.sign][0]), d.steps[decimals]
	if low.Cmp(high) >= 0 || low.Cmp(d.bounds[d.sign][1]) > 0 {
		return false
	}
	first := new(big.Int).Neg(low)
	first.Add(low, first.Mod(first, step))
	return first.Cmp(high) < 0 && first.Cmp(d.bounds[d.sign][1]) <= 0
}

// judged is a copy with its progress, found by trying each length that the part before the point can still take.
func (d digits) judged() *digits {
	d.progressSoFar = impossible
	last := wholeDigits
	if d.point || d.whole > 0 && d.value.Sign() == 0 {
		last = d.whole
	}
	for length := max(d.whole, 1); length <= last && d.progressSoFar == impossible; length++ {
		span := d.powers[places+length-d.whole-d.decimals]
		low := new(big.Int).Mul(d.value, span)
		high := new(big.Int).Add(low, span)
		if d.whole == 0 && length > 1 {
			low = d.powers[places+length-1] // no leading zero
		}
		fewest, most := d.decimals, max(d.precision-length, 0)
		if d.point {
			fewest = max(fewest, 1)
		}
		switch {
		case fewest > most || !d.reaches(low, high, most):
		case length == d.whole && fewest == d.decimals && d.reaches(low, high, fewest):
			d.progressSoFar = whole
		default:
			d.progressSoFar = unfinished
		}
	}
	return &d
}

func (d *digits) progress() progress { return d.progressSoFar }

func (d *digits) step(b byte, rest *stack, out *State) {
	const decimal = "0123456789"
	next := *d
	switch {
	case b == '.' && d.whole > 0 && !d.point:
		next.point = true
	case b|' ' == 'e' && d.exponent && d.progressSoFar == whole:
		// With two digits at most, it stays within float64.
		out.add(push(run{"+-", 1}, push(oneDigit{}, push(run{decimal, 1}, rest))))
		return
	case b < '0' || b > '9':
		return
	case d.point && d.decimals < places:
		next.decimals++
	case !d.point && d.whole < wholeDigits && (d.whole == 0 || d.value.Sign() > 0):
		next.whole++
	default:
		return
	}
	if b != '.' {
		next.value = new(big.Int).Mul(d.value, d.powers[1])
		next.value.Add(next.value, big.NewInt(int64(b-'0')))
	}
	out.add(push(next.judged(), rest))
}

type oneDigit struct{}

func (oneDigit) progress() progress { return unfinished }

func (oneDigit) step(b byte, rest *stack, out *State) {
	if b >= '0' && b <= '9' {
		out.add(rest)
	}
}
