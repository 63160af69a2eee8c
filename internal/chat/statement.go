package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
	"github.com/samber/lo"
)

// rewriter turns a template into one that the library can run safely. Names that
// start with two underscores are the rewriter's, and a template may not use them.
type rewriter struct {
	out      []string
	literals []jinja.Value
	blocks   []block
	depths   bool // whether loops need to know their depth, which slows them

	// The tag in hand.
	tokens     []string
	depth      int
	operations int
}

// block is a statement that awaits its end tag.
type block struct {
	name, end string   // end is what the end tag becomes
	start     int      // the index in out of its first tag
	assigned  []string // the variables that its body sets
}

// macroPrefix starts the library's name for whatever takes its arguments as a list and a dict.
const macroPrefix = "__macro_"

func rewrite(source string) (program string, literals []jinja.Value, err error) {
	r, l := &rewriter{depths: strings.Contains(source, "depth")}, newLexer(source)
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("line %d: %v", 1+strings.Count(l.source[:l.tag], "\n"), p)
		}
	}()
	for {
		text, kind := l.text(r.inside("raw"))
		if text != "" {
			r.emit(output(r.literal(text)))
		}
		if kind == 0 {
			break
		}
		r.tokens, r.operations = l.tokens(kind), 0
		switch kind {
		case '{':
			r.emit(output(r.tuple()))
		case '%':
			r.statement()
		}
		r.require(len(r.tokens) == 0)
	}
	if n := len(r.blocks); n > 0 {
		return "", nil, fmt.Errorf("it lacks an end%s", r.blocks[n-1].name)
	}
	return strings.Join(r.out, ""), r.literals, nil
}

// tag ends a statement with a newline, which the library drops. With no text
// between tags, its search for white space to drop takes quadratic time.
func tag(format string, args ...any) string { return "{% " + fmt.Sprintf(format, args...) + " %}\n" }

func output(value string) string { return "{{ __print(" + value + ") }}" }

func (r *rewriter) emit(text string) { r.out = append(r.out, text) }

func (r *rewriter) inside(names ...string) bool {
	return len(r.blocks) > 0 && slices.Contains(names, r.blocks[len(r.blocks)-1].name)
}

func (r *rewriter) open(name, start, end string) {
	if len(r.blocks) == maxDepth {
		panic(errTooDeep)
	}
	r.blocks = append(r.blocks, block{name: name, end: end, start: len(r.out)})
	r.emit(start)
}

func (r *rewriter) statement() {
	switch name := r.name(); {
	case name == "if":
		r.open(name, tag("if %s", r.tuple()), tag("endif"))
	case name == "elif" && r.inside("if"):
		r.emit(tag("elif %s", r.tuple()))
	case name == "else" && r.inside("if", "for"), name == "break", name == "continue":
		r.emit(tag("%s", name))
	case name == "for":
		r.loop()
	case name == "set":
		r.set()
	case name == "macro":
		macro := r.name()
		head := tag("macro %s%s(__list, __named)", macroPrefix, macro)
		r.open(name, head+r.parameters("caller"), tag("endmacro")+tag("set %[2]s = %[1]s%[2]s", macroPrefix, macro))
	case name == "call":
		bind := r.parameters("__caller") // so that caller stays that of the macro around it
		r.open(name, tag("set __body")+tag("call(__list, __named) %s", r.expression())+bind, tag("endcall")+tag("endset")+output("__body"))
	case name == "filter":
		r.tokens = slices.Insert(r.tokens, 0, "|")
		r.open(name, tag("set __body"), tag("endset")+output(r.filters("__made(__body)")))
	case name == "raw", name == "generation":
		r.open(name, "", "")
	case strings.HasPrefix(name, "end") && r.inside(name[len("end"):]):
		r.close()
	default:
		abort("the tag %q is unknown or out of place", name)
	}
}

func (r *rewriter) close() {
	b := r.blocks[len(r.blocks)-1]
	r.blocks = r.blocks[:len(r.blocks)-1]
	r.emit(b.end)
	if b.name == "for" { // In Jinja, each round starts from the variables outside. The library would carry them over.
		forEach := func(format string) string {
			return strings.Join(lo.Map(lo.Uniq(b.assigned), func(name string, _ int) string { return tag(format, name, b.start) }), "")
		}
		r.out[b.start] = forEach("set __%[2]d_%[1]s = %[1]s") + r.out[b.start] + forEach("set %[1]s = __%[2]d_%[1]s")
	}
}

func (r *rewriter) loop() {
	parenthesised := r.accept("(")
	targets := r.names()
	r.require(!parenthesised || r.accept(")"))
	r.expect("in")
	items, bind := r.binary(0), unpack(targets, "__item")
	before, after, condition, depth := "", "", "", "0"
	if r.accept("if") {
		before = tag("macro __keep(__item)") + bind + tag("if %s", r.expression()) + "y" + tag("endif") + tag("endmacro")
		condition = " if __step(__keep(__item))"
	}
	if r.accept("recursive") {
		macro := fmt.Sprint(macroPrefix, len(r.out))
		before = tag("macro %s(__list, __named, __depth)", macro) + before
		after = tag("endmacro") + output(fmt.Sprintf("%s([%s], none, 0)", macro, items))
		items, depth, bind = "__list[0]", "__depth", bind+tag("set loop.__again = %s", macro)
	}
	if r.depths {
		bind += tag("set loop.depth0 = %s", depth) + tag("set loop.depth = %s + 1", depth)
	}
	r.open("for", before+tag("for __item in __items(%s)%s", items, condition), tag("endfor")+after)
	r.emit(tag("set __item = __step(__item)") + bind)
}

func (r *rewriter) set() {
	targets, field := r.names(), ""
	if len(targets) == 1 && r.accept(".") {
		field = r.literal(r.name())
	}
	assign := func(value string) string {
		if field != "" {
			return tag("set __value = __assign(%s, %s, %s)", targets[0], field, value)
		}
		return unpack(targets, value)
	}
	_, i, inScope := lo.FindLastIndexOf(r.blocks, func(b block) bool { return b.name != "if" && b.name != "generation" })
	if inScope && field == "" {
		r.blocks[i].assigned = append(r.blocks[i].assigned, targets...)
	}
	if r.accept("=") {
		r.emit(assign(r.tuple()))
		return
	}
	r.open("set", tag("set __body"), tag("endset")+assign(r.filters("__made(__body)")))
}

// unpack assigns a value to one name, or its items to several.
func unpack(names []string, value string) string {
	if len(names) == 1 {
		return tag("set %s = %s", names[0], value)
	}
	tags := lo.Map(names, func(name string, i int) string { return tag("set %s = __value[%d]", name, i) })
	return tag("set __value = __items(%s)", value) + strings.Join(tags, "")
}

func (r *rewriter) names() []string {
	names := []string{r.name()}
	for r.accept(",") {
		r.count()
		names = append(names, r.name())
	}
	return names
}

// parameters reads those of a macro, if any are next, and returns the statements that set them.
func (r *rewriter) parameters(caller string) string {
	var names []string
	var defaults string
	r.bracketed(func() {
		name := r.name()
		names = append(names, name)
		if r.accept("=") {
			defaults += tag("if %s is undefined", name) + tag("set %s = %s", name, r.expression()) + tag("endif")
		}
	})
	values := "__bind(__list, __named, " + r.literal(strings.Join(names, " ")) + ")"
	return unpack(append(names, caller, "varargs", "kwargs"), values) + defaults
}

// require refuses the next token, unless all is well.
func (r *rewriter) require(ok bool) {
	switch {
	case ok:
	case len(r.tokens) == 0:
		abort("the tag ends too soon")
	default:
		abort("unexpected %.40q", r.tokens[0])
	}
}
