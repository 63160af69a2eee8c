package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/schema"
)

// ownVariables are those that [Template.render] sets from the conversation and the vocabulary.
var ownVariables = []string{"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"}

const enableThinking = "enable_thinking"

// SetKwargs reads a JSON object of further variables for the template. Its
// enable_thinking sets Reasoning or NoReasoning, unless one of them is set.
func (c *Conversation) SetKwargs(text []byte) error {
	kwargs, err := readObject(text, `{}`, schema.Parse)
	if err != nil {
		return fmt.Errorf("the template's variables are faulty: %w", err)
	}
	if len(kwargs.Keys) == 0 {
		return nil
	}
	functions := new(sandbox).globals()
	for _, name := range kwargs.Keys {
		if slices.Contains(ownVariables, name) || strings.HasPrefix(name, "__") || lo.HasKey(functions, name) {
			return fmt.Errorf("the template's variable %.80q is reserved; leave it out", name)
		}
	}
	asked := kwargs.Values[enableThinking]
	think, said := asked.(bool)
	if !said && asked != nil {
		return errors.New("the template's variable enable_thinking must be true or false")
	}
	if said && !c.Reasoning && !c.NoReasoning {
		c.Reasoning, c.NoReasoning = think, !think
	}
	kwargs.Keys = lo.Without(kwargs.Keys, enableThinking)
	delete(kwargs.Values, enableThinking)
	c.Kwargs = kwargs
	return nil
}
