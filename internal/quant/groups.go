package quant

import "github.com/jacquard/jacquard/internal/quant/lanes"

// lane is a number for each of eight groups.
type lane = [lanes.Count]float32

// The rows of a grid. A value's code is the whole part of value*inverse + bias, limited to
// the range from 0 to top. Its level, which a scale multiplies, is the code less zero.
const (
	gridInverse = iota
	gridBias
	gridTop
	gridZero
)

// The sums over a group, in each of which a term is multiplied by its value's weight.
const (
	sumLevels = iota
	sumSquaredLevels
	sumProducts // of level and value
)

// groups is eight groups of a K block, side by side, and what they make on a grid.
type groups struct {
	size    int
	inLanes bool

	x, weights [32]lane
	grid       [4]lane
	codes      [32][lanes.Count]int32
	sums       [3]lane
}

// take reads eight consecutive groups.
func (g *groups) take(src []float32) {
	switch {
	case !g.inLanes:
		for l := range lanes.Count {
			for j, v := range src[l*g.size:][:g.size] {
				g.x[j][l] = v
			}
		}
	case g.size == 16:
		lanes.Transpose16(&g.x, (*[128]float32)(src))
	default:
		lanes.Transpose32(&g.x, (*[256]float32)(src))
	}
}

// tally finds the codes and the sums.
func (g *groups) tally() {
	switch {
	case !g.inLanes:
		for l := range lanes.Count {
			g.tallyLane(l)
		}
	case g.size == 16:
		lanes.Tally16(&g.sums, &g.codes, &g.grid, &g.x, &g.weights)
	default:
		lanes.Tally32(&g.sums, &g.codes, &g.grid, &g.x, &g.weights)
	}
}

func (g *groups) tallyLane(l int) {
	inverse, bias, top, zero := g.grid[gridInverse][l], g.grid[gridBias][l], g.grid[gridTop][l], g.grid[gridZero][l]
	var levels, squares, products float32
	for j := range g.x[:g.size] {
		x, code := g.x[j][l], int32(0)
		if at := float32(x*inverse) + bias; at >= top {
			code = int32(top)
		} else if at > 0 {
			code = int32(at)
		}
		g.codes[j][l] = code
		level := float32(code) - zero
		weighed := float32(level * g.weights[j][l])
		levels += weighed
		squares += float32(weighed * level)
		products += float32(weighed * x)
	}
	g.sums[sumLevels][l], g.sums[sumSquaredLevels][l], g.sums[sumProducts][l] = levels, squares, products
}

func filled(v float32) (l lane) {
	for i := range l {
		l[i] = v
	}
	return l
}
