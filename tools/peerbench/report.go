package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
)

const mebibyte = 1 << 20

// memoryBound tells the most memory that a run on a model should take: 1.2 times
// the file, the f16 KV cache for the positions used, and 150 MiB.
func memoryBound(path string) (func(positions int) int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	file, err := gguf.OpenHeader(path)
	if err != nil {
		return nil, err
	}
	// The weights of a split model come to more than the part that was named.
	size := max(info.Size(), int64(lo.SumBy(file.Weights, (*graph.Weight).Bytes)))
	cached := lo.SumBy(file.Weights, func(w *graph.Weight) int {
		if strings.HasSuffix(w.Name, ".attn_k.weight") || strings.HasSuffix(w.Name, ".attn_v.weight") {
			return w.Rows()
		}
		return 0
	})
	return func(positions int) int64 { return size*6/5 + 2*int64(cached)*int64(positions) + 150*mebibyte }, file.Close()
}

func printTable(out io.Writer, results []result) error {
	first := results[0]
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "model\ttest\t%s\tpeer\t\tratio\tpeak MiB\tbound\tpeer's peak\n", first.Ours.Name)
	for _, r := range results {
		bound := mebibytes(r.BoundBytes)
		if r.Ours.PeakBytes > r.BoundBytes {
			bound += " EXCEEDED"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%.2f (%.2f-%.2f)\t%s\t%s\t%s\n", r.Model, r.test, r.Ours, r.Peer.Name, r.Peer,
			r.Ratio.Median, r.Ratio.Min, r.Ratio.Max, mebibytes(r.Ours.PeakBytes), bound, mebibytes(r.Peer.PeakBytes))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "\nTokens a second on %d threads: median (least-most) of %d interleaved runs.\n", first.Threads, len(first.Ours.Samples))
	return err
}

func (s side) String() string {
	return strings.TrimSpace(fmt.Sprintf("%.1f (%.1f-%.1f) %s", s.Rate.Median, s.Rate.Min, s.Rate.Max, s.Flags))
}

func mebibytes(n int64) string {
	if n == 0 {
		return "unknown"
	}
	return fmt.Sprint((n + mebibyte/2) / mebibyte)
}
