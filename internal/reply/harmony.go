package reply

import (
	"bytes"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/internal/reply/grammar"
)

// In gpt-oss's harmony format a reply is a row of messages. The header of each says whether
// it is reasoning, text or a call. The prompt ends where the first header starts.
const (
	harmonyStart, harmonyEnd       = "<|start|>", "<|end|>"
	harmonyChannel, harmonyMessage = "<|channel|>", "<|message|>"
	harmonyType                    = "<|constrain|>"
	harmonyAuthor                  = harmonyStart + "assistant"
	harmonyRecipient               = " to=functions."
)

var harmonyMarkers = []string{harmonyStart, harmonyEnd, harmonyChannel, harmonyMessage, harmonyType}

// harmonyRule is [Form.Rule]: any reasoning and remarks, and then one call or the answer.
func (f Form) harmonyRule() grammar.Rule {
	next := new(grammar.Ref)
	aside := &grammar.Prose{Exits: []grammar.Word{f.exit(harmonyEnd, seq{f.marker(harmonyAuthor), next})}, MayEnd: f.free()}
	var answer grammar.Rule = &grammar.Prose{Exits: []grammar.Word{f.exit(harmonyEnd, literal(""))}, MayEnd: true}
	if f.Answer != nil {
		answer = seq{grammar.Blank(), f.Answer}
	}
	if f.MayThink || f.Thinking {
		next.Either = append(next.Either, seq{f.marker(f.Thought.Open), aside})
	}
	if f.free() {
		next.Either = append(next.Either, seq{f.marker(harmonyChannel + "commentary" + harmonyMessage), aside})
	}
	if f.Tools != nil {
		next.Either = append(next.Either, f.harmonyCall())
	}
	if !f.MustCall {
		next.Either = append(next.Either, seq{f.marker(harmonyChannel + "final"), f.headerEnd(), answer})
	}
	next.Refresh()
	switch {
	case f.Thinking:
		return aside
	case !f.Continued:
		return next
	case f.MustCall:
		return seq{f.marker(harmonyEnd + harmonyAuthor), next}
	case f.Answer != nil:
		return f.Answer
	}
	return answer
}

// headerEnd may name the type of the message's content.
func (f Form) headerEnd() grammar.Rule {
	lead := grammar.Either{literal(" "), f.marker(harmonyType), f.marker(" " + harmonyType)}
	return seq{grammar.Optional(seq{lead, literal("json")}), f.marker(harmonyMessage)}
}

// harmonyCall has the recipient before the channel, as the template writes it, or after it, as the models do.
func (f Form) harmonyCall() grammar.Rule {
	channel := seq{f.marker(harmonyChannel), grammar.Either{literal("commentary"), literal("analysis")}}
	to := func(between grammar.Rule) grammar.Rule {
		return seq{literal(harmonyRecipient), f.Tools.named(followedBy(""), func(arguments grammar.Rule) grammar.Rule {
			return seq{between, f.headerEnd(), gap, arguments}
		})}
	}
	return grammar.Either{to(channel), seq{channel, to(literal(""))}}
}

// readHarmony is [Parser.read] for one byte.
func (p *Parser) readHarmony(b byte) {
	p.held = append(p.held, b)
	switch {
	case len(p.call) > 0:
		p.readHarmonyCall(b)
	case p.stage == opening:
		p.readHeader()
	default:
		p.readBody()
	}
}

func (p *Parser) readHeader() {
	spell := p.form.Markers.Spell
	header := strings.TrimPrefix(string(p.held), spell(harmonyAuthor))
	begins := func(text string) bool { return strings.HasPrefix(header, text) || strings.HasPrefix(text, header) }
	const longest = 1024 // with room for any tool's name
	if len(header) > longest || !slices.ContainsFunc([]string{spell(harmonyAuthor), spell(harmonyChannel), " to="}, begins) {
		p.reread(answering, 0)
		return
	}
	if !strings.HasSuffix(header, spell(harmonyMessage)) {
		return
	}
	if p.anyCall != nil {
		p.call = p.form.Markers.Read(grammar.Start(p.anyCall), []byte(header)...)
	}
	switch {
	case len(p.call) > 0:
	case strings.Contains(header, spell(harmonyChannel+"analysis")):
		p.parts.Thought = true
		p.pass(thinking)
	default:
		p.pass(answering)
	}
}

func (p *Parser) readHarmonyCall(b byte) {
	p.call = p.form.Markers.Read(p.call, b)
	if len(p.call) == 0 {
		p.reread(answering, 0)
		return
	}
	if p.call.MayEnd() {
		_, text, _ := strings.Cut(string(p.form.Markers.AppendText(nil, p.held...)), harmonyRecipient)
		calls, _ := decodeNamed(p.form.Tools, text) // the rule has held them to JSON
		p.addCalls(calls)
		p.reread(opening, len(p.held))
	}
}

// readBody passes on what cannot be the start of the message's end. A value for a schema has no end but the reply's.
func (p *Parser) readBody() {
	out, end := &p.forText, []byte(p.close)
	if p.stage == thinking {
		out = &p.forReasoning
	} else if p.form.Answer != nil && !p.form.MustCall {
		end = nil
	}
	for len(p.held) > 0 && !bytes.HasPrefix(end, p.held) {
		*out, p.held = p.form.Markers.AppendText(*out, p.held[0]), p.held[1:]
	}
	if end != nil && len(p.held) == len(end) {
		p.reread(opening, len(p.held))
	}
}
