package tokenizer

import "fmt"

// Shares returns why another model could not read this one's ids as the same text, or nil. Either may have more ids than the
// other. They may differ in control tokens and spare ids too, which a model that is tuned from another often renames.
func (t *Tokenizer) Shares(other *Tokenizer) error {
	both := min(t.Len(), other.Len())
	for id := range both {
		if t.tokens[id] != other.tokens[id] && t.types[id] == typeNormal && other.types[id] == typeNormal {
			return fmt.Errorf("its vocabulary is another: token %d is %.40q there, and %.40q here", id, other.tokens[id], t.tokens[id])
		}
	}
	if 2*both < t.Len() {
		return fmt.Errorf("it has only %d of the model's %d tokens", both, t.Len())
	}
	return nil
}
