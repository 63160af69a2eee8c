package doctor

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/check/logit"
)

const (
	// senselessPerplexity is several times what the smallest models score on plain English.
	senselessPerplexity = 1000
	// harmfulKL is a mean divergence that even two-bit weights seldom reach.
	harmfulKL = 0.5
	// keptRows of logits are kept as they come, and about as many again spread over the rest of the depth.
	keptRows = 128
)

// predictions has the logits of some positions.
type predictions struct {
	positions []int
	logits    [][]float32
	// broken is the first row with a NaN or +Inf in it. A mask or a filler may rightly hold -Inf.
	broken *crosscheck.Difference
}

func (e *examination) predict(ctx context.Context, task string, features []string) (*predictions, error) {
	p, finite, next := new(predictions), true, 0
	err := e.lab(task).Observe(ctx, e.whole, features, func(phase graph.Phase, row plugin.Row, logits bool) {
		if logits {
			finite = finite && !slices.ContainsFunc(row.Elements, isBroken)
		}
		if logits && (len(p.logits) < keptRows || row.Position >= next) {
			p.positions, p.logits = append(p.positions, row.Position), append(p.logits, slices.Clone(row.Elements))
			next = row.Position + e.Depth/keptRows
		}
		if i := slices.IndexFunc(row.Elements, isBroken); i >= 0 && p.broken == nil {
			p.broken = &crosscheck.Difference{
				Node: row.Node.String(), Phase: phase.String(), Position: row.Position,
				Detail: fmt.Sprintf("element %d is %v", i, row.Elements[i]),
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("running %s: %w", task, err)
	}
	if finite {
		p.broken = nil
	}
	return p, nil
}

// summarises reports whether the model's results are vectors or scores, which predict no token.
func (e *examination) summarises() bool {
	_, is := e.Network.(plugin.Encoder)
	return is
}

func isBroken(x float32) bool { return !(x <= math.MaxFloat32) }

// checkPlain looks at what the plain graph predicts. Two runs agree just as well on a damaged file.
func (e *examination) checkPlain(ctx context.Context) (*predictions, error) {
	const name = "the plain graph's logits"
	p, err := e.predict(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	if p.broken != nil {
		e.report.Findings = append(e.report.Findings, Finding{Kind: NotFinite, On: onModel, Difference: p.broken})
		e.report.check(name, Failed, "")
		return p, nil
	}
	if e.summarises() {
		e.report.check(name, Passed, "all finite")
		return p, nil
	}
	var loss float64
	for i, row := range p.logits {
		loss += logit.Predict(row).Surprise(int(e.tokens[(p.positions[i]+1)%len(e.tokens)]))
	}
	perplexity := math.Exp(loss / float64(len(p.logits)))
	e.report.check(name, Passed, fmt.Sprintf("all finite, with a perplexity of %.3g", perplexity))
	if perplexity > senselessPerplexity {
		e.report.note("Even the plain graph makes no sense of plain English. Download or convert the model again, " +
			"or try finer weights, and leave out any --override-kv.")
	}
	if run := e.Plan.Run; run.CacheTypeK != "f16" || run.CacheTypeV != "f16" {
		e.report.note("Every run had the cache types %s and %s, so what they cost does not show here. "+
			"jacquard kl --base-cache-type-k f16 --base-cache-type-v f16 measures that.", run.CacheTypeK, run.CacheTypeV)
	}
	return p, nil
}

// measureApproximations says how far each approximate feature moves the output. Its
// nodes are within their tolerance by now, but a rash parameter can do harm all the same.
func (e *examination) measureApproximations(ctx context.Context, plain *predictions, features []string) error {
	l := e.lab("")
	for _, name := range features {
		if l.Spec(name).Exact || plain.broken != nil {
			continue
		}
		got, err := e.predict(ctx, "the logits with "+name, l.WithNeeds(name))
		if err != nil {
			return err
		}
		if got.broken != nil {
			e.report.Findings = append(e.report.Findings, Finding{Kind: NotFinite, Feature: name, On: onModel, Difference: got.broken, Switch: e.rollback(name)})
			continue
		}
		if e.summarises() {
			continue
		}
		a := Approximation{Feature: name, Positions: len(got.logits), Switch: e.rollback(name)}
		agreed := 0
		for i, want := range plain.logits {
			kl := logit.Predict(want).Divergence(logit.Predict(got.logits[i]))
			a.KL += min(kl, math.MaxFloat32) / float64(a.Positions) // JSON has no infinity
			if logit.Likeliest(want) == logit.Likeliest(got.logits[i]) {
				agreed++
			}
		}
		a.TopAgreement = float64(agreed) / float64(a.Positions)
		e.report.Approximations = append(e.report.Approximations, a)
		if a.KL > harmfulKL {
			e.report.Findings = append(e.report.Findings, Finding{Kind: Harmful, Feature: name, On: onModel, Switch: a.Switch})
		}
	}
	return nil
}
