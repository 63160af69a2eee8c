package cpu

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// Pass is the step that is running. Its rows are the tokens of all its spans, in order.
type Pass struct {
	spans []plugin.Span
	rows  []row
	// outputs lists the rows whose logits were asked for.
	outputs []int
}

// row is one token of a pass.
type row struct {
	token    int32
	position int
	// seesTo is the position after the last that it attends to.
	seesTo   int
	sequence *sequence
}

// spanOf returns the span of a token's row, and the row of that span's first token.
func (p *Pass) spanOf(row int) (span *plugin.Span, first int) {
	for i := range p.spans {
		span = &p.spans[i]
		if row < first+len(span.Tokens) {
			break
		}
		first += len(span.Tokens)
	}
	return span, first
}

// Rows is the number of rows that a domain has in this step.
func (p *Pass) Rows(domain graph.Domain) (rows int) {
	switch domain {
	case graph.PerToken:
		return len(p.rows)
	case graph.PerOutput:
		return len(p.outputs)
	}
	for _, span := range p.spans {
		rows += blocksEnded(span, domain.Block())
	}
	return rows
}

func blocksEnded(span plugin.Span, block int) int {
	return (span.Position+len(span.Tokens))/block - span.Position/block
}

// Position is that of a row in its sequence.
func (p *Pass) Position(domain graph.Domain, row int) int {
	_, position := p.locate(domain, row)
	return position
}

// token is that of a row which stands for one.
func (p *Pass) token(domain graph.Domain, row int) int {
	if domain == graph.PerOutput {
		row = p.outputs[row]
	}
	return int(p.rows[row].token)
}

func (p *Pass) locate(domain graph.Domain, row int) (s *sequence, position int) {
	switch domain {
	case graph.PerToken:
	case graph.PerOutput:
		row = p.outputs[row]
	default:
		block, spans := domain.Block(), p.spans
		for ; row >= blocksEnded(spans[0], block); spans = spans[1:] {
			row -= blocksEnded(spans[0], block)
		}
		return spans[0].Sequence.(*sequence), (spans[0].Position/block + row) * block
	}
	return p.rows[row].sequence, p.rows[row].position
}

// spanCount is the number of sequences in this step.
func (p *Pass) spanCount() int { return len(p.spans) }

// spanRows gives the rows of one sequence's tokens, from first to end-1.
func (p *Pass) spanRows(index int) (first, end int) {
	for _, span := range p.spans[:index] {
		first += len(span.Tokens)
	}
	return first, first + len(p.spans[index].Tokens)
}

// mostRows bounds the rows of a domain in a step of that many tokens.
func mostRows(config plugin.Config, domain graph.Domain, tokens int) int {
	switch domain {
	case graph.PerToken:
		return tokens
	case graph.PerOutput:
		return min(tokens, config.Outputs)
	}
	// Each sequence's first token may end a block.
	return min(tokens, tokens/domain.Block()+config.Sequences)
}
