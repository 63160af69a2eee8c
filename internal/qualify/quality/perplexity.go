package quality

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/check/logit"
)

// Score says how well a model predicted a text.
type Score struct {
	Perplexity    float64 `json:"perplexity"`
	StandardError float64 `json:"stderr"`
	Tokens        int     `json:"tokens"`
	// LogitsSHA256 is the hash of the scored positions' logits, as they were written.
	LogitsSHA256 string `json:"logits_sha256"`
	Activity
}

// Perplexity scores the second half of each chunk in prefill, as llama-perplexity
// does, and writes those positions' logits as little-endian float32.
func Perplexity(ctx context.Context, model *jacquard.Model, chunks [][]int32, logitsOut io.Writer, progress Progress) (Score, error) {
	var score Score
	var surprises []float64
	hash := sha256.New()
	out := io.MultiWriter(hash, logitsOut)
	var row []byte
	scoreChunk := func(a *arm, chunk []int32) error {
		if err := a.restart(ctx, nil); err != nil {
			return err
		}
		var writeErr error
		err := a.Prefill(ctx, chunk[:len(chunk)-1], len(chunk)/2, func(position int, logits []float32) {
			surprises = append(surprises, logit.Predict(logits).Surprise(int(chunk[position+1])))
			row = row[:0]
			for _, x := range logits {
				row = binary.LittleEndian.AppendUint32(row, math.Float32bits(x))
			}
			if writeErr == nil {
				_, writeErr = out.Write(row)
			}
		})
		return cmp.Or(err, writeErr)
	}
	err := withArm(model, func(a *arm) error {
		for i, chunk := range chunks {
			progress.report(i, len(chunks))
			if err := a.record(func() error { return scoreChunk(a, chunk) }); err != nil {
				return err
			}
		}
		score.Activity = a.activity
		return nil
	})
	if err != nil {
		return Score{}, err
	}
	mean, standardError := meanAndError(surprises)
	score.Perplexity, score.StandardError = math.Exp(mean), math.Exp(mean)*standardError
	score.Tokens, score.LogitsSHA256 = len(surprises), hex.EncodeToString(hash.Sum(nil))
	if !finite(score.Perplexity, score.StandardError) {
		return Score{}, fmt.Errorf("the perplexity is %w; the model's weights may be damaged, so fetch or convert it again", ErrNotFinite)
	}
	return score, nil
}
