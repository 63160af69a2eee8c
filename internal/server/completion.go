package server

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"unicode/utf8"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
)

// completionTokens is OpenAI's max_tokens for a completion that names none.
const completionTokens = 16

// completion is a request to /v1/completions. Each prompt has n choices in a row.
type completion struct {
	settings
	prompts []string
	// echo puts the prompt before the text.
	echo bool
}

type completionChoice struct {
	Index    int                 `json:"index"`
	Text     string              `json:"text"`
	LogProbs *completionLogProbs `json:"logprobs"`
	Finish   *jacquard.Finish    `json:"finish_reason"`
}

func readCompletion(o *object) textRequest {
	c := &completion{settings: readSettings(o, completionTokens), echo: o.flag("echo", false)}
	o.require("prompt")
	c.prompts = o.texts("prompt", "; token ids are not supported")
	if choices := len(c.prompts) * c.n; choices < 1 || choices > maxChoices {
		o.fail(codeValue, "prompt", "and n make %d choices, but must make from 1 to %d", choices, maxChoices)
	}
	g := &c.generation
	g.LogProbs, g.TopLogProbs = o.has("logprobs"), o.integer("logprobs", 0, 0, maxTopLogProbs)
	if c.echo && g.LogProbs {
		o.fail(codeUnsupported, "echo", "cannot go with logprobs, since the prompt's tokens are not scored")
	}
	o.refuseUnless("suffix", `""`, "write the model's own tokens for filling in the middle into the prompt")
	o.refuseUnless("best_of", strconv.Itoa(c.n), "ask for n choices with logprobs, and pick one")
	return c
}

func (c *completion) outline() outline {
	return outline{&c.settings, len(c.prompts) * c.n, "prompt", "cmpl-", "text_completion"}
}

// check finds what the model would find in the later prompts only when the status has been sent.
func (c *completion) check(ctx context.Context, model Model) error {
	for i := 1; i < len(c.prompts); i++ {
		param := fmt.Sprintf("prompt[%d]", i)
		tokens, err := model.Tokenizer().EncodePrompt(ctx, c.prompts[i], model.Settings().Context)
		if err != nil {
			return blame(err, param)
		}
		if len(tokens) == 0 {
			return badParam(codeValue, param, param+" is empty; give the model some text to go on from")
		}
	}
	return nil
}

func (c *completion) ask(ctx context.Context, model Model, index int) iter.Seq2[jacquard.Chunk, error] {
	return model.Complete(ctx, c.prompts[index/c.n], c.choice(model, index))
}

// whole is a stream of one piece.
func (c *completion) whole(index int, reply jacquard.Chunk) any { return c.pieces(index)(reply)[0] }

func (c *completion) pieces(index int) func(jacquard.Chunk) []any {
	prompt := c.prompts[index/c.n]
	lead, offset := lo.Ternary(c.echo, prompt, ""), utf8.RuneCountInString(prompt)
	return func(chunk jacquard.Chunk) []any {
		piece := completionChoice{Index: index, Text: lead + chunk.Text, Finish: lo.EmptyableToPtr(chunk.Finish)}
		lead = ""
		if c.generation.LogProbs {
			piece.LogProbs, offset = newCompletionLogProbs(chunk.LogProbs, offset)
		}
		return []any{piece}
	}
}
