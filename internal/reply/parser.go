package reply

import (
	"strings"

	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/textstream"
)

// Parts is what has become certain of a reply.
type Parts struct {
	Reasoning, Text string
	Calls           []Call
	// Thought is whether any of the bytes were reasoning or its markers.
	Thought bool
	// Stopped is whether a stop string has ended the reply.
	Stopped bool
}

type stage int

const (
	opening stage = iota // reasoning may yet start, or in harmony any message
	thinking
	answering
)

// Parser takes one reply apart as it is written. Beyond the tokens of its [Form.Markers],
// the result depends on the bytes alone, never on how they were cut.
//
// White space around the reasoning, around calls and before a chat's value is dropped.
// Whatever starts as a call and turns out to be none is text, or reasoning.
type Parser struct {
	form            Form
	stage           stage
	text, reasoning *textstream.Stream
	// open and close are the markers of reasoning, as rules read them.
	open, close string
	// anyCall is the rule for a call in the answer, and markedCall for one in the reasoning.
	anyCall, markedCall grammar.Rule
	// held is what may be part of a marker or a call, after spaces bytes of white space. It is as rules read it.
	held   []byte
	spaces int
	// trim drops the white space that comes next.
	trim bool
	// call is how far what is held has come as a call.
	call grammar.State
	// Whether there has been text, and a call.
	spoken, called bool
	parts          Parts
	// The bytes that one Write has settled.
	forText, forReasoning []byte
	token                 []byte
}

// NewParser starts a reply. Stop strings end only an answer that is free text.
func NewParser(form Form, stops []string) *Parser {
	if form.Answer != nil {
		stops = nil
	}
	p := &Parser{form: form, text: textstream.New(stops), reasoning: textstream.New(nil)}
	p.open, p.close = form.Markers.Spell(form.Thought.Open), form.Markers.Spell(form.Thought.Close)
	if form.Tools != nil {
		p.anyCall = form.call()
	}
	if form.Tools != nil && !form.harmony() {
		p.markedCall = form.markedCall()
	}
	switch {
	case form.Thinking:
		p.stage, p.trim = thinking, !form.Continued
	case form.Continued:
		p.stage, p.spoken = answering, form.Answer != nil && !form.MustCall
	case form.Thought.Open == "":
		p.stage = answering
	case !form.harmony():
		p.trim = form.Answer != nil
	}
	return p
}

// Write takes one token and its piece.
func (p *Parser) Write(token int32, piece []byte) Parts {
	p.parts.Thought = p.stage == thinking
	p.token = p.form.Markers.AppendToken(p.token[:0], token, piece)
	p.read(p.token)
	// The tokens of a call are not reasoning, even where that was never closed.
	p.parts.Thought = p.parts.Thought && !p.called && len(p.call) == 0 || len(p.forReasoning) > 0
	return p.takeParts()
}

// Flush ends a reply that the model has ended, and returns what was held back.
func (p *Parser) Flush() Parts {
	switch {
	case p.stage == opening:
		p.reread(answering, 0)
		return p.Flush()
	case p.stage == answering:
		p.forText = p.form.Markers.AppendText(p.forText, p.held...)
	case len(p.held) > p.spaces:
		p.forReasoning = p.form.Markers.AppendText(p.forReasoning, p.held...)
	}
	return p.Cut()
}

// Cut ends a reply that has run out of tokens. What might have become a marker or a call is
// neither text nor reasoning, so each part is the start of what more tokens would have made it.
func (p *Parser) Cut() Parts {
	p.held, p.spaces = nil, 0
	parts := p.takeParts()
	parts.Text += p.text.Flush()
	return parts
}

func (p *Parser) takeParts() Parts {
	p.passText()
	parts := p.parts
	if len(p.forReasoning) > 0 {
		parts.Reasoning, _ = p.reasoning.Write(p.forReasoning)
	}
	p.parts, p.forReasoning = Parts{Stopped: parts.Stopped}, p.forReasoning[:0]
	return parts
}

func (p *Parser) passText() {
	text, stopped := p.text.Write(p.forText)
	p.parts.Text, p.parts.Stopped, p.forText = p.parts.Text+text, stopped, p.forText[:0]
}

func (p *Parser) read(piece []byte) {
	for _, b := range piece {
		space := b == ' ' || b == '\n' || b == '\t' || b == '\r'
		p.trim = p.trim && space
		if p.trim {
			continue
		}
		if p.form.harmony() {
			p.readHarmony(b)
			continue
		}
		if p.stage == answering && !p.mayCall() {
			p.forText = p.form.Markers.AppendText(p.forText, b)
			continue
		}
		p.held = append(p.held, b)
		if space && len(p.held) == p.spaces+1 {
			p.spaces++
			continue
		}
		switch p.stage {
		case opening:
			p.readOpening()
		case thinking:
			p.readThought(b)
		case answering:
			p.readAnswer(b)
		}
	}
}

// reread goes through what is held again, from some byte on and in another stage.
func (p *Parser) reread(next stage, from int) {
	held := p.held[from:]
	p.stage, p.held, p.spaces, p.call = next, nil, 0, nil
	p.read(held)
}

// pass moves on to the stage after a marker or a call.
func (p *Parser) pass(next stage) {
	p.reread(next, len(p.held))
	p.trim = true
}

func (p *Parser) readOpening() {
	switch seen := string(p.held[p.spaces:]); {
	case seen == p.open:
		p.parts.Thought = true
		p.pass(thinking)
	case !strings.HasPrefix(p.open, seen):
		p.reread(answering, 0)
	}
}

func (p *Parser) readThought(b byte) {
	if p.markedCall != nil && p.readCall(p.markedCall, b) {
		return
	}
	switch seen := string(p.held[p.spaces:]); {
	case seen == p.close:
		p.pass(answering)
	case !strings.HasPrefix(p.close, seen):
		p.forReasoning = p.form.Markers.AppendText(p.forReasoning, p.held[:p.spaces+1]...)
		p.reread(thinking, p.spaces+1)
	}
}

func (p *Parser) readAnswer(b byte) {
	if !p.readCall(p.anyCall, b) {
		p.forText, p.spoken = p.form.Markers.AppendText(p.forText, p.held[:p.spaces+1]...), true
		p.reread(answering, p.spaces+1)
	}
}

// mayCall reports whether a call can start here. One with no marker, or beside an answer in JSON, can only come first.
func (p *Parser) mayCall() bool {
	return p.form.Tools != nil && (!p.spoken || p.form.Answer == nil && p.form.Tools.head == nil)
}

// readCall takes the byte last held, and reports whether what is held is a call or may become one.
func (p *Parser) readCall(rule grammar.Rule, b byte) bool {
	if len(p.held) == p.spaces+1 {
		p.call = grammar.Start(rule)
	}
	p.call = p.form.Markers.Read(p.call, b)
	if !p.call.MayEnd() {
		return len(p.call) > 0
	}
	calls, ok := p.form.Tools.calls(p.form.Markers.Resolve(p.held[p.spaces:]))
	if !ok {
		return false
	}
	p.addCalls(calls)
	p.pass(p.stage)
	return true
}

func (p *Parser) addCalls(calls []Call) {
	p.passText()
	if !p.parts.Stopped {
		p.parts.Calls = append(p.parts.Calls, calls...)
	}
	p.called = true
}
