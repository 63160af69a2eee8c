package matrix

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// HCL's parser recurses on brackets and operators, and a stack overflow cannot be
// recovered, so each statement is measured from its tokens before it is parsed.
const (
	maxNesting = 64
	// maxOperators bounds one expression, and the pieces of one string.
	maxOperators = 1024
	maxTokens    = 1 << 14
	// Numbers have arbitrary precision, and comparing an extreme one takes minutes.
	maxNumberBytes, maxMagnitude = 40, 1e30
)

func endsLine(t hclsyntax.Token) bool {
	return t.Type == hclsyntax.TokenNewline || t.Type == hclsyntax.TokenEOF ||
		t.Type == hclsyntax.TokenComment && bytes.HasSuffix(t.Bytes, []byte("\n"))
}

// limitChecker measures a statement against the limits, token by token.
type limitChecker struct {
	// depth counts the blocks around the statement.
	depth int
	open  []hclsyntax.Token
	// last is the latest token that is neither a comment nor a newline.
	last hclsyntax.Token
	// words counts such tokens, and tokens all.
	words, tokens     int
	operators, pieces int
	assigns           bool
}

// opensBlock reports whether the statement so far is the first line of a block.
func (g *limitChecker) opensBlock() bool {
	return len(g.open) == 1 && g.last.Type == hclsyntax.TokenOBrace && !g.assigns
}

// closesBlock reports whether the statement is a closing brace alone.
func (g *limitChecker) closesBlock() bool {
	return g.depth > 0 && g.last.Type == hclsyntax.TokenCBrace && g.words == 1
}

// take returns a summary if the statement must not be parsed.
func (g *limitChecker) take(t hclsyntax.Token) (at hcl.Range, summary, detail string) {
	g.tokens++
	if !endsLine(t) && t.Type != hclsyntax.TokenComment {
		g.last, g.words = t, g.words+1
	}
	switch t.Type {
	case hclsyntax.TokenEqual:
		g.assigns = true
	case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen:
		g.operators++
		g.open = append(g.open, t)
	case hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc:
		g.pieces = 0
		g.open = append(g.open, t)
	case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenCQuote,
		hclsyntax.TokenCHeredoc, hclsyntax.TokenQuotedNewline, hclsyntax.TokenEOF:
		if len(g.open) > 0 {
			top := g.open[len(g.open)-1]
			if t.Type != closers[top.Type] {
				return top.Range, "Unclosed " + string(bytes.TrimSpace(top.Bytes)),
					fmt.Sprintf("It is still open on line %d.", t.Range.Start.Line)
			}
			g.open = g.open[:len(g.open)-1]
		}
	case hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
		return t.Range, "Templates are not allowed", `Strings are plain text. Write "$${" for "${", and "%%{" for "%{".`
	case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
		g.pieces++
	case hclsyntax.TokenNumberLit:
		if !numberInLimits(string(t.Bytes)) {
			return t.Range, "Invalid number", fmt.Sprintf("A number is 0, or lies between %g and %g.", 1/maxMagnitude, maxMagnitude)
		}
	case hclsyntax.TokenIdent, hclsyntax.TokenComma, hclsyntax.TokenNewline, hclsyntax.TokenComment:
	default:
		g.operators++
	}
	switch {
	case g.depth+len(g.open) > maxNesting:
		return t.Range, "Nested too deeply", fmt.Sprintf("The limit on nesting is %d.", maxNesting)
	case max(g.operators, g.pieces) > maxOperators:
		return t.Range, "Expression too long", fmt.Sprintf("The limit is %d operators, or lines of a string.", maxOperators)
	case g.tokens > maxTokens:
		return t.Range, "Expression too long", fmt.Sprintf("The limit is %d tokens.", maxTokens)
	}
	return hcl.Range{}, "", ""
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace: hclsyntax.TokenCBrace, hclsyntax.TokenOBrack: hclsyntax.TokenCBrack, hclsyntax.TokenOParen: hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote: hclsyntax.TokenCQuote, hclsyntax.TokenOHeredoc: hclsyntax.TokenCHeredoc,
}

func numberInLimits(number string) bool {
	x, err := strconv.ParseFloat(number, 64)
	if err != nil || len(number) > maxNumberBytes {
		return false
	}
	return strings.Trim(number, "0.") == "" || math.Max(x, 1/x) <= maxMagnitude
}
