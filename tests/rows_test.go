package tests

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// rowCase is a tiny model with rows in the place of some tokens, and a mask if all of its layers attend.
type rowCase struct {
	name, folder string
	engine       *engine.Engine
	in           engine.Input
}

func newRowCase(t *testing.T, name string, options ...jacquard.Option) rowCase {
	t.Helper()
	c := rowCase{name: name, folder: testmodel.Folder(t, name), in: engine.Input{Tokens: tinyTokens()}}
	inputs := graph.Rows
	if !strings.HasPrefix(name, "qwen35") && name != "qwen3next" && !strings.HasPrefix(name, "deepseek4") {
		// One starts the text, two touch, and one is longer than any window.
		inputs, c.in.Whole = graph.Rows|graph.Mask, []plugin.Range{{From: 0, To: 5}, {From: 9, To: 20}, {From: 20, To: 23}, {From: 40, To: 80}}
	}
	model := modeltest.Engine(t, c.folder, append(options, modeltest.Taking(inputs, graph.Hidden, graph.Pooled))...)
	for _, position := range []int{0, 7, 9, 10, 11, 30, 50, 51, 89} {
		c.in.Substitutes = append(c.in.Substitutes, plugin.Substitute{Position: position, Row: modeltest.Row(model.Facts.Width, uint64(position))})
	}
	c.engine = model.Engine
	return c
}

// rows gives the hidden rows of an input, and then the pooled one.
func (c rowCase) rows(t *testing.T, in engine.Input) []float32 {
	t.Helper()
	return slices.Concat(modeltest.Cold(t, c.engine, in, graph.Hidden), modeltest.Cold(t, c.engine, in, graph.Pooled))
}

func (c rowCase) recorded(t *testing.T) []float32 { return readFloats(t, recording(c.name+".rows")) }

func TestTinyModelsAgreeWithRecordedRows(t *testing.T) {
	for _, name := range testmodel.Names() {
		t.Run(name, func(t *testing.T) {
			for _, features := range []jacquard.Option{jacquard.WithEnable("all"), jacquard.WithDisable("all")} {
				c := newRowCase(t, name, features)
				assertClose(t, c.recorded(t), sample(c.rows(t, c.in)), tinyTolerance, name)
			}
		})
	}
}

// The tolerance is worth something only if the least change of an input exceeds it.
func TestToleranceCatchesAnInputThatIsPassedOver(t *testing.T) {
	for _, name := range []string{"llama", "gemma3", "gemma4"} {
		c := newRowCase(t, name)
		fewerRows, shorterRange := c.in, c.in
		fewerRows.Substitutes = c.in.Substitutes[1:]
		shorterRange.Whole = slices.Concat([]plugin.Range{{From: 0, To: 4}}, c.in.Whole[1:])
		for _, in := range []engine.Input{fewerRows, shorterRange} {
			assert.Greater(t, distance(t, c.recorded(t), sample(c.rows(t, in))), 3*tinyTolerance, name)
		}
	}
}

// With the oracle at hand, every element is compared, and so are the rows of plain tokens.
func TestRecordedRowsAreCurrent(t *testing.T) {
	if !*update {
		testenv.Slow(t)
	}
	var cases []rowCase
	var jobs []map[string]any
	for _, name := range testmodel.Names() {
		c, rows, whole := newRowCase(t, name), map[int][]float32{}, [][2]int{}
		for _, s := range c.in.Substitutes {
			rows[s.Position] = s.Row
		}
		for _, r := range c.in.Whole {
			whole = append(whole, [2]int{r.From, r.To})
		}
		cases = append(cases, c)
		jobs = append(jobs,
			map[string]any{"folder": c.folder, "tokens": c.in.Tokens, "hidden": true, "rows": rows, "whole": whole},
			map[string]any{"folder": c.folder, "tokens": c.in.Tokens, "hidden": true})
	}
	want := runOracle(t, jobs)
	for i, c := range cases {
		assertRecorded(t, c.name+".rows", want[2*i])
		want[2*i].check(t, c.rows(t, c.in), c.name)
		want[2*i+1].check(t, c.rows(t, engine.Input{Tokens: c.in.Tokens}), c.name+", plain tokens")
	}
}
