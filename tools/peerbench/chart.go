package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"os"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
)

func chartCommand() *cobra.Command {
	var table bool
	var only string
	cmd := &cobra.Command{
		Use:     "chart RESULTS",
		Short:   "Draw the ratios of --json results as SVG, or list them in Markdown",
		Example: "  peerbench chart docs/speed.jsonl --only qwen3 > docs/speed.svg",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := os.ReadFile(args[0])
			if err != nil {
				return failed(err)
			}
			results, err := parseResults(text)
			if err != nil {
				return failed(fmt.Errorf("%s is not the output of peerbench --json: %w", args[0], err))
			}
			results = lo.Filter(results, func(r result, _ int) bool { return strings.HasPrefix(r.Model, only) })
			if len(results) == 0 {
				return fmt.Errorf("no model's name starts with %q; leave out --only", only)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), lo.Ternary(table, markdown, chart)(results))
			return failed(err)
		},
	}
	cmd.Flags().BoolVar(&table, "markdown", false, "print a table")
	cmd.Flags().StringVar(&only, "only", "", "keep the models whose names start with this")
	return cmd
}

// highestRatio is far above any that is measured, and bounds the chart's grid.
const highestRatio = 1000

func parseResults(text []byte) (results []result, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff")))); ; {
		var r result
		switch err := decoder.Decode(&r); {
		case errors.Is(err, io.EOF) && len(results) > 0:
			return results, nil
		case err != nil:
			return nil, fmt.Errorf("result %d: %w", len(results)+1, err)
		case r.Ratio.Min <= 0 || r.Ratio.Median < r.Ratio.Min || r.Ratio.Max < r.Ratio.Median || r.Ratio.Max > highestRatio:
			return nil, fmt.Errorf("result %d has no sound ratio", len(results)+1)
		}
		results = append(results, r)
	}
}

// subject names the model, and what differs in the peer's, if it had another.
func (r result) subject() string {
	name := strings.TrimSuffix(r.Model, ".gguf")
	if r.Peer.Model != "" {
		stem := name[:strings.LastIndexByte(name, '-')+1]
		name += " against " + strings.TrimPrefix(strings.TrimSuffix(r.Peer.Model, ".gguf"), stem)
	}
	return name
}

// rowsOf gathers the results of each test on each model, and lists the peers.
func rowsOf(results []result) (rows [][]result, peers []string) {
	rows = lo.PartitionBy(results, func(r result) string { return r.subject() + r.String() })
	return rows, lo.Uniq(lo.Map(results, func(r result, _ int) string { return r.Peer.Name }))
}

func markdown(results []result) string {
	var b strings.Builder
	rows, peers := rowsOf(results)
	b.WriteString("| Model | Test | Jacquard |")
	for _, peer := range peers {
		fmt.Fprintf(&b, " To %s |", peer)
	}
	fmt.Fprintf(&b, " Peak/bound, MiB |\n|%s\n", strings.Repeat("---|", 4+len(peers)))
	for _, row := range rows {
		first := row[0]
		fmt.Fprintf(&b, "| %s | %s | %s |", first.subject(), first.test, first.figure(first.Ours))
		for _, peer := range peers {
			if r, ok := lo.Find(row, func(r result) bool { return r.Peer.Name == peer }); ok {
				fmt.Fprintf(&b, " %.2f (%.2f–%.2f) |", r.Ratio.Median, r.Ratio.Min, r.Ratio.Max)
			} else {
				b.WriteString(" |")
			}
		}
		fmt.Fprintf(&b, " %s/%s |\n", mebibytes(first.Ours.PeakBytes), mebibytes(first.BoundBytes))
	}
	return b.String()
}

func (r result) figure(s side) string {
	if r.Start {
		return fmt.Sprintf("%.0f ms", 1000/s.Rate.Median)
	}
	return fmt.Sprintf("%.1f", s.Rate.Median)
}

// The chart's measures, in pixels.
const (
	chartWidth, labelWidth, valueWidth = 760, 300, 50
	topHeight, barHeight, rowGap       = 64, 14, 10
)

// chart has a bar for each result, from 0 to its median ratio, and a line from the least to the most.
func chart(results []result) string {
	var b strings.Builder
	text := func(x, y float64, anchor, words string) {
		fmt.Fprintf(&b, `<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(words))
	}
	bar := func(x, y, width float64, peer int) {
		colours := []string{"#0072b2", "#e69f00", "#009e73"}
		fmt.Fprintf(&b, `<rect x="%.1f" y="%.1f" width="%.1f" height="%d" fill="%s"/>`+"\n", x, y, width, barHeight-2, colours[peer%len(colours)])
	}
	line := func(x1, y1, x2, y2 float64, colour string) {
		fmt.Fprintf(&b, `<path d="M%.1f %.1fL%.1f %.1f" stroke="%s"/>`+"\n", x1, y1, x2, y2, colour)
	}
	rows, peers := rowsOf(results)
	rowHeight := float64(max(2, len(peers))*barHeight + rowGap)
	bottom := topHeight + float64(len(rows))*rowHeight
	most := math.Ceil(lo.Max(lo.Map(results, func(r result, _ int) float64 { return r.Ratio.Max })))
	at := func(ratio float64) float64 { return labelWidth + ratio/most*(chartWidth-labelWidth-valueWidth) }

	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%.0f" font-family="sans-serif" font-size="12">`+"\n", chartWidth, bottom+24)
	b.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	text(12, 22, "start", fmt.Sprintf("Jacquard's speed as a multiple of each peer's: %d threads of %s", results[0].Threads, cmp.Or(results[0].Processor, "a CPU")))
	for i, peer := range peers {
		x := float64(labelWidth + 130*i)
		bar(x, 36, barHeight-2, i)
		text(x+barHeight+4, 46, "start", peer)
	}
	for ratio := 0.0; ratio <= most; ratio++ {
		line(at(ratio), topHeight-6, at(ratio), bottom, lo.Ternary(ratio == 1, "black", "#ddd"))
		text(at(ratio), bottom+16, "middle", fmt.Sprintf("%.0f×", ratio))
	}
	for i, row := range rows {
		top := topHeight + float64(i)*rowHeight
		text(labelWidth-8, top+10, "end", row[0].String())
		text(labelWidth-8, top+10+barHeight, "end", row[0].subject())
		for _, r := range row {
			peer := lo.IndexOf(peers, r.Peer.Name)
			y := top + float64(peer*barHeight)
			bar(at(0), y, at(r.Ratio.Median)-at(0), peer)
			line(at(r.Ratio.Min), y+barHeight/2-1, at(r.Ratio.Max), y+barHeight/2-1, "black")
			text(at(r.Ratio.Max)+4, y+10, "start", fmt.Sprintf("%.2f", r.Ratio.Median))
		}
	}
	return b.String() + "</svg>\n"
}
