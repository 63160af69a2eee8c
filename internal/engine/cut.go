package engine

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// cut is how prompts are cut into steps.
type cut struct {
	plugin.Cut
	// by names the features that decided it.
	by []string
}

// newCut asks the features that have a say, given a plain graph of the prefill phase.
func newCut(g *graph.Graph, features []*wiring, config Config) (cut, error) {
	c := cut{Cut: plugin.Cut{Width: math.MaxInt}}
	for _, f := range features {
		cutter, cuts := f.feature.(plugin.Cutter)
		if !cuts || !f.actsIn(g.Phase) {
			continue
		}
		backend, err := config.Registry.Backend(config.Device.API)
		if err != nil {
			return c, err
		}
		wanted := cutter.Cut(g, backend, config.Device, f.params)
		c.narrow(wanted.Width, wanted.Narrowed)
		c.Blocks, c.by = lo.Union(c.Blocks, wanted.Blocks), append(c.by, f.spec.Name)
	}
	slices.Sort(c.Blocks)
	if len(c.Blocks) > 0 {
		if c.Blocks[0] < 1 {
			return c, fmt.Errorf("%s cut prompts into blocks of %d tokens; disable it", strings.Join(c.by, " or "), c.Blocks[0])
		}
		c.narrow(c.Blocks[0], "the shortest block is no larger")
	}
	c.narrow(config.Run.Batch, "the batch is no larger")
	if g.Phase == graph.ExactPrefill && len(c.by) == 0 {
		c.Width = 1
	}
	return c, nil
}

func (c *cut) narrow(width int, why string) {
	if width < c.Width {
		c.Width, c.Narrowed = max(1, width), why
	}
}

// join adds another's limits.
func (c *cut) join(other *cut, why string) {
	c.narrow(other.Width, why)
	c.Blocks, c.by = lo.Union(c.Blocks, other.Blocks), lo.Union(c.by, other.by)
	slices.Sort(c.Blocks)
}

// tokens is the most that a step from a position takes.
func (c *cut) tokens(position int) int {
	n := c.Width
	for _, block := range c.Blocks {
		n = min(n, block-position%block)
	}
	return n
}

func (c *cut) String() string {
	text := fmt.Sprintf("steps take up to %d tokens", c.Width)
	if c.Width == 1 {
		text = "steps take one token"
	}
	if c.Narrowed != "" {
		text += " (narrowed, since " + c.Narrowed + ")"
	}
	if len(c.Blocks) > 0 && c.Width > 1 {
		text += ", and never cross a multiple of " + strings.Join(lo.Map(c.Blocks, func(n, _ int) string { return strconv.Itoa(n) }), " or ")
	}
	return text
}
