package grammar

import (
	"errors"
	"math"
	"slices"

	"github.com/jacquard/jacquard/internal/tokenizer"
)

// A mask always follows fewStacks readings of the text, and others too for maxMaskWork steps.
const fewStacks, maxMaskWork = 8, 1 << 18

var errStuck = errors.New("the reply cannot keep to its schema: it needs a character that the model has no token for, " +
	"or one that it suppresses, or it nests too deeply; loosen the schema")

// Guide holds a reply's tokens to a rule.
type Guide struct {
	words   *tokenizer.Lexicon
	markers Markers
	state   State
	stuck   bool    // the last mask left nothing
	path    []State // a mask's state after each byte of a piece
	allowed []bool
	read    []byte
	// foreseen is the state after the guessed tokens.
	guessed  []int32
	foreseen State
}

// NewGuide starts a reply.
func NewGuide(rule Rule, words *tokenizer.Lexicon, markers Markers) *Guide {
	return &Guide{words: words, markers: markers, state: Start(rule), path: make([]State, words.Longest+1)}
}

func (g *Guide) after(token int32) State { return g.from(g.state, token) }

func (g *Guide) from(state State, token int32) State {
	g.read = g.markers.AppendToken(g.read[:0], token, g.words.Piece(token))
	if len(g.read) == 0 {
		return nil
	}
	return g.markers.Read(state, g.read...)
}

// Allows reports whether a token keeps to the rule.
func (g *Guide) Allows(token int32) bool {
	if slices.Contains(g.words.Ends, token) {
		return g.state.MayEnd()
	}
	return len(g.after(token)) > 0
}

// Mask sets the logit of each token that breaks the rule to minus infinity.
func (g *Guide) Mask(logits []float32) {
	g.allowed = append(g.allowed[:0], make([]bool, len(logits))...)
	allow := func(token int32) {
		if int(token) < len(logits) {
			g.allowed[token] = true
		}
	}
	g.walk(allow)
	for _, token := range g.words.Ends {
		if g.Allows(token) {
			allow(token)
		}
	}
	for _, m := range g.markers {
		if int(m.ID) < len(logits) {
			g.allowed[m.ID] = g.Allows(m.ID) // whatever the walk made of its piece
		}
	}
	never := float32(math.Inf(-1))
	g.stuck = true
	for token, ok := range g.allowed {
		if !ok {
			logits[token] = never
		} else if logits[token] != never {
			g.stuck = false
		}
	}
}

// walk goes through the lexicon as through a trie: a prefix is read once, and if it fails, all that share it are passed over.
func (g *Guide) walk(allow func(token int32)) {
	g.path[0] = append(g.path[0][:0], g.state...)
	room, work := g.state.room(), 0
	known := 0 // the bytes of the last piece whose states are in the path
	for _, entry := range g.words.Entries {
		known = min(known, int(entry.Shared))
		if len(g.path[known]) == 0 {
			continue
		}
		if entry.Plain > 0 && int(entry.Plain) <= room {
			allow(entry.ID)
			continue
		}
		for piece := g.words.Piece(entry.ID); known < len(piece) && len(g.path[known]) > 0; known++ {
			work += max(len(g.path[known])-fewStacks, 0)
			if work > maxMaskWork {
				g.path[known] = g.path[known][:min(fewStacks, len(g.path[known]))]
			}
			g.path[known].step(ordinary(piece[known]), &g.path[known+1])
		}
		if len(g.path[known]) > 0 {
			allow(entry.ID)
		}
	}
}

// Err says why the last mask left no token, if it left none.
func (g *Guide) Err() error {
	if g.stuck {
		return errStuck
	}
	return nil
}

// Take moves on by a token that is allowed, and does not end the reply.
func (g *Guide) Take(token int32) { g.state, g.guessed = g.after(token), g.guessed[:0] }

// MayEnd reports whether the text so far is one of the rule's.
func (g *Guide) MayEnd() bool { return g.state.MayEnd() }

// Done reports whether nothing more can be written.
func (g *Guide) Done() bool { return g.state.mustEnd() }
