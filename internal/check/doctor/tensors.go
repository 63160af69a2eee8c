package doctor

import (
	"context"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/modelfile/zeros"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// maxDamaged is how many tensors a report names.
const maxDamaged = 10

// Damage is what is wrong with one tensor.
type Damage struct {
	Tensor string `json:"tensor"`
	Detail string `json:"detail"`
}

// checkTensors reads every stored tensor. No run does: a text meets few of the embeddings, and may not meet every expert.
func (e *examination) checkTensors(ctx context.Context) error {
	const name = "every tensor in the file"
	damage, threads := make([]Damage, len(e.Stored)), max(1, e.Plan.Run.Threads)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(threads)
	for i, w := range e.Stored {
		group.Go(func() (err error) {
			damage[i].Tensor = w.Name
			damage[i].Detail, err = inspect(ctx, w)
			return err
		})
		if e.Progress != nil {
			e.Progress(name, i+1, len(e.Stored))
		}
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	damage = slices.DeleteFunc(damage, func(d Damage) bool { return d.Detail == "" })
	if len(damage) == 0 {
		e.report.check(name, Passed, fmt.Sprintf("%d read", len(e.Stored)))
		return nil
	}
	e.report.check(name, Failed, fmt.Sprintf("%d of %d damaged", len(damage), len(e.Stored)))
	e.report.Findings = append(e.report.Findings, Finding{Kind: DamagedFile, On: onModel, Tensors: damage[:min(len(damage), maxDamaged)]})
	return nil
}

// inspect says what is wrong with a tensor, or "".
func inspect(ctx context.Context, w *graph.Weight) (detail string, err error) {
	if w.Type.Integer() || ctx.Err() != nil {
		return "", ctx.Err()
	}
	defer w.Source.Release(0, w.Rows())
	switch gap, err := zeros.FindGap(w); {
	case err != nil:
		return "", err
	case gap != nil && gap.End-gap.Start == w.Bytes():
		return "it is all zeros", nil
	case gap != nil:
		return fmt.Sprintf("bytes %d to %d of its %d are zeros", gap.Start, gap.End, w.Bytes()), nil
	}
	err = mmap.Guard(func() error {
		values := make([]float32, w.Cols())
		for row := 0; row < w.Rows() && ctx.Err() == nil; row++ {
			stored, err := w.Source.Rows(row, row+1, nil)
			if err != nil {
				return err
			}
			quant.Decode(w.Type, values, stored)
			if !(quant.LargestMagnitude(values) <= math.MaxFloat32) {
				detail = fmt.Sprintf("row %d holds a NaN or an infinity", row)
				break
			}
		}
		return ctx.Err()
	})
	return detail, err
}
