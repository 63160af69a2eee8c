package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jacquard/jacquard/internal/qualify/roofline"
)

// measureAgainstLimits takes the machine's limits before and after the tests. The higher
// count, so that a machine which was busy for one of them does not flatter the results.
func (b *bench) measureAgainstLimits(ctx context.Context, rows []benchRow) error {
	if b.model.Profile() == nil {
		return usageError{errors.New("--roofline needs the whole model on the CPU; add --device cpu")}
	}
	tier, threads := roofline.Tier(b.model.Plan().Device.Arch), b.model.Settings().Threads
	before, err := roofline.Measure(ctx, tier, threads)
	if err != nil {
		return err
	}
	if err := b.measureAll(ctx, rows); err != nil {
		return err
	}
	after, err := roofline.Measure(ctx, tier, threads)
	if err != nil {
		return err
	}
	for i, row := range rows {
		rows[i].Roofline = before.Max(after).Report(row.work, row.elapsed)
	}
	return nil
}

// printRooflines writes cells that end in tabs.
func printRooflines(table io.Writer, rows []benchRow) {
	const giga, slightest = 1e9, 0.005
	limits := rows[0].Roofline.Limits
	fmt.Fprintf(table, "\nLimits: %.1f GB/s read; %.0f G multiply-adds/s in int8, and %.0f in float32.\n",
		limits.Bytes/giga, limits.Integers/giga, limits.Floats/giga)
	for _, row := range rows {
		whole := row.Roofline.Line
		fmt.Fprintf(table, "\n%s at depth %d\ttime\tGB/s\tG multiply-adds/s\tof limit\tbound by\t\n", row.name(), row.Depth)
		lines := []roofline.Line{whole}
		rest := roofline.Line{Name: "the rest"}
		rest.Time = whole.Time
		for _, line := range row.Roofline.Operations {
			if line.Time.Seconds() >= slightest*whole.Time.Seconds() {
				lines, rest.Time = append(lines, line), rest.Time-line.Time
			}
		}
		for _, line := range append(lines, rest) {
			seconds := line.Time.Seconds()
			fmt.Fprintf(table, "%s\t%.1f%%\t", line.Name, 100*seconds/whole.Time.Seconds())
			if line.Bound != "" {
				fmt.Fprintf(table, "%.1f\t%.1f\t%.0f%%\t%s\t", float64(line.Bytes)/seconds/giga,
					float64(line.Integers+line.Floats)/seconds/giga, 100*line.Share, line.Bound)
			} else {
				fmt.Fprint(table, "\t\t\t\t")
			}
			fmt.Fprintln(table)
		}
	}
}
