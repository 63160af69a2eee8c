package server

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
)

// impossible is OpenAI's stand-in for minus infinity, which JSON cannot write.
const impossible = -9999

type chatLogProbs struct {
	Content []chatLogProb `json:"content"`
	Refusal []chatLogProb `json:"refusal"`
}

type chatLogProb struct {
	Token   string        `json:"token"`
	LogProb float64       `json:"logprob"`
	Bytes   []int         `json:"bytes"`
	Top     []chatLogProb `json:"top_logprobs,omitzero"`
}

func newChatLogProbs(entries []jacquard.LogProb) *chatLogProbs {
	one := func(p jacquard.LogProb, _ int) chatLogProb {
		bytes := lo.Map([]byte(p.Piece), func(b byte, _ int) int { return int(b) })
		return chatLogProb{Token: spell(p.Piece), LogProb: max(p.Value, impossible), Bytes: bytes}
	}
	return &chatLogProbs{Content: lo.Map(written(entries), func(p jacquard.LogProb, i int) chatLogProb {
		chosen := one(p, i)
		chosen.Top = lo.Map(p.Top, one)
		return chosen
	})}
}

type completionLogProbs struct {
	Tokens []string             `json:"tokens"`
	Values []float64            `json:"token_logprobs"`
	Top    []map[string]float64 `json:"top_logprobs"`
	// Offsets count characters from the start of the prompt.
	Offsets []int `json:"text_offset"`
}

// newCompletionLogProbs takes the offset of the first token, and returns that of the next after the last.
func newCompletionLogProbs(entries []jacquard.LogProb, offset int) (_ *completionLogProbs, next int) {
	l := &completionLogProbs{[]string{}, []float64{}, []map[string]float64{}, []int{}}
	for _, p := range written(entries) {
		token, value := spell(p.Piece), max(p.Value, impossible)
		// Of tokens that are spelt alike, the likeliest stands. The chosen one is always there.
		top := map[string]float64{}
		for _, alternative := range slices.Backward(p.Top) {
			top[spell(alternative.Piece)] = max(alternative.Value, impossible)
		}
		top[token] = value
		l.Tokens, l.Values, l.Top, l.Offsets = append(l.Tokens, token), append(l.Values, value), append(l.Top, top), append(l.Offsets, offset)
		offset += lo.CountBy([]byte(p.Piece), utf8.RuneStart)
	}
	return l, offset
}

// written leaves out control tokens, such as the one that ends a turn, as the text does.
func written(entries []jacquard.LogProb) []jacquard.LogProb {
	return lo.Filter(entries, func(p jacquard.LogProb, _ int) bool { return p.Piece != "" })
}

// spell writes a token that holds part of a character in OpenAI's way, since JSON would make all those alike.
func spell(piece string) string {
	if utf8.ValidString(piece) {
		return piece
	}
	var b strings.Builder
	b.WriteString("bytes:")
	for _, c := range []byte(piece) {
		fmt.Fprintf(&b, `\x%02x`, c)
	}
	return b.String()
}
