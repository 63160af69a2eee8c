package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
	"github.com/samber/lo"
)

// Each method here reads one form of Jinja's grammar and returns it rewritten,
// in a shape that can stand as an operand.

// operators holds how each binary operator is rewritten, the loosest first.
// "not", which is unary, has the empty level.
var operators = []map[string]string{
	{"or": "(%s or %s)"},
	{"and": "(%s and %s)"},
	nil,
	{
		"==": "__step(%s == %s)", "!=": "__step(%s != %s)", "in": "__step(%s in %s)", "not": "__step(%s not in %s)",
		"<": "(__compare(%s, %s) < 0)", "<=": "(__compare(%s, %s) <= 0)", ">": "(__compare(%s, %s) > 0)", ">=": "(__compare(%s, %s) >= 0)",
	},
	{"+": "__made(%s + %s)", "-": "__step(%s - %s)"},
	{"~": "__made(__text(%s) ~ __text(%s))"},
	{"*": "__times(%s, %s)", "/": "__step(%s / %s)", "//": "__quotient(%s, %s)", "%": "__remainder(%s, %s)"},
	{"**": "__power(%s, %s)"},
}

func (r *rewriter) peek() string { return lo.FirstOrEmpty(r.tokens) }

func (r *rewriter) take() string {
	token := r.peek()
	r.accept(token)
	return token
}

func (r *rewriter) accept(token string) bool {
	found := len(r.tokens) > 0 && r.tokens[0] == token
	if found {
		r.tokens = r.tokens[1:]
	}
	return found
}

func (r *rewriter) expect(token string) { r.require(r.accept(token)) }

func (r *rewriter) name() string {
	r.require(isName(r.peek()) && !strings.HasPrefix(r.peek(), "__"))
	return r.take()
}

// count limits a chain of operations, which the library evaluates by recursion.
func (r *rewriter) count() {
	r.operations++
	if r.operations > maxOperations {
		abort("the tag has more operations than the limit of %d", maxOperations)
	}
}

// literal keeps text out of the program, so that it needs no quoting.
func (r *rewriter) literal(text string) string {
	r.literals = append(r.literals, jinja.NewString(text))
	return fmt.Sprintf("__strings[%d]", len(r.literals)-1)
}

// list reads items between commas, through the closing bracket.
func (r *rewriter) list(closer string, item func() string) string {
	var items []string
	for !r.accept(closer) {
		items = append(items, item())
		r.require(r.peek() == closer || r.accept(","))
	}
	return strings.Join(items, ", ")
}

// bracketed reads parameters or arguments, if any are next.
func (r *rewriter) bracketed(item func()) {
	for more := r.accept("("); more && !r.accept(")"); r.count() {
		item()
		r.require(r.peek() == ")" || r.accept(","))
	}
}

func (r *rewriter) tuple() string {
	items := []string{r.expression()}
	if r.peek() != "," {
		return items[0]
	}
	for r.accept(",") && r.peek() != ")" && r.peek() != "" {
		items = append(items, r.expression())
	}
	return "__tuple(" + strings.Join(items, ", ") + ")"
}

func (r *rewriter) expression() string {
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > maxDepth {
		panic(errTooDeep)
	}
	value := r.binary(0)
	for r.accept("if") {
		r.count()
		value += " if " + r.binary(0)
		if r.accept("else") {
			value += " else " + r.expression()
		}
		value = "(" + value + ")"
	}
	return value
}

func (r *rewriter) binary(level int) string {
	if level == len(operators) {
		return r.filters(r.signed())
	}
	if operators[level] == nil && r.accept("not") {
		r.count()
		return "(not " + r.binary(level) + ")"
	}
	value := r.binary(level + 1)
	for left, chained := value, false; operators[level][r.peek()] != ""; {
		operator := r.take()
		r.require(operator != "not" || r.accept("in"))
		r.count()
		right := r.binary(level + 1)
		switch {
		case chained && len(left) > maxOperations:
			abort("a comparison of three values has too much in the middle; write two, with and")
		case chained: // a < b < c
			value = "(" + value + " and " + fmt.Sprintf(operators[level][operator], left, right) + ")"
		case operator == "+" && (isSafe(value) || isSafe(right)):
			value = "__safe(__made(" + escaped(value) + " + " + escaped(right) + "))"
		default:
			value = fmt.Sprintf(operators[level][operator], value, right)
		}
		left, chained = right, operators[level]["=="] != ""
	}
	return value
}

// isSafe reports whether a value has just passed the filter safe. Jinja escapes the HTML in whatever is added to it.
func isSafe(value string) bool { return strings.HasPrefix(value, "__safe(") }

func escaped(value string) string { return lo.Ternary(isSafe(value), value, "__escape("+value+")") }

func (r *rewriter) signed() string {
	if r.peek() == "-" || r.peek() == "+" {
		r.count()
		sign := r.take()
		return "(" + sign + r.signed() + ")"
	}
	return r.postfix(r.primary())
}

func (r *rewriter) primary() string {
	switch {
	case isString(r.peek()):
		var text strings.Builder
		for isString(r.peek()) {
			text.WriteString(unquote(r.take()))
		}
		return r.literal(text.String())
	case isNumber(r.peek()):
		return r.take()
	case r.accept("["):
		return "__made([" + r.list("]", r.expression) + "])"
	case r.accept("{"):
		return "__made({" + r.list("}", func() string {
			key := r.expression()
			r.expect(":")
			return key + ": " + r.expression()
		}) + "})"
	case r.accept("("):
		if r.accept(")") {
			return "__tuple()"
		}
		value := r.tuple()
		r.expect(")")
		return value
	}
	r.require(!isKeyword(r.peek()))
	return r.name()
}

func isKeyword(token string) bool {
	return slices.Contains([]string{"and", "or", "not", "if", "else", "in", "is"}, token)
}

func (r *rewriter) postfix(value string) string {
	for ; ; r.count() {
		switch {
		case r.peek() == "(":
			value = "__call(" + value + r.arguments() + ")"
		case r.accept("["):
			value = r.subscript(value)
		case !r.accept("."):
			return value
		case isNumber(r.peek()):
			value = "__step(" + value + "[" + r.take() + "])"
		default:
			if name := r.name(); r.peek() == "(" {
				value = "__method(" + r.literal(name) + ", " + value + r.arguments() + ")"
			} else {
				value += "." + name
			}
		}
	}
}

func (r *rewriter) subscript(value string) string {
	bounds := []string{"none", "none", "none"}
	colons := 0
	for ; ; colons++ {
		if r.peek() != ":" && (colons == 0 || r.peek() != "]") {
			bounds[colons] = r.expression()
		}
		if colons == 2 || !r.accept(":") {
			break
		}
	}
	r.expect("]")
	if colons == 0 {
		return "__step(" + value + "[" + bounds[0] + "])"
	}
	return "__slice(" + value + ", " + strings.Join(bounds, ", ") + ")"
}

// arguments reads those in brackets, if any are next, as a list and a dict. Each follows a comma.
func (r *rewriter) arguments() string {
	var list, named []string
	var star, stars string
	r.bracketed(func() {
		switch {
		case star == "" && r.accept("*"):
			star = r.expression()
		case stars == "" && r.accept("**"):
			stars = r.expression()
		case len(r.tokens) > 1 && r.tokens[1] == "=":
			name := r.literal(r.name())
			r.take()
			named = append(named, name+": "+r.expression())
		default:
			list = append(list, r.expression())
		}
	})
	dict := "{" + strings.Join(named, ", ") + "}"
	if stars != "" {
		dict = "__dict([" + dict + "], __dict([" + stars + "], {}))"
	}
	positional := "[" + strings.Join(list, ", ") + "]"
	if star != "" {
		positional = "__made(" + positional + " + __items(" + star + "))"
	}
	return ", " + positional + ", " + dict
}

// filters reads the filters and tests that follow a value.
func (r *rewriter) filters(value string) string {
	for ; ; r.count() {
		switch {
		case r.accept("|"):
			if name := r.name(); name == "safe" && r.peek() != "(" {
				value = "__safe(" + value + ")"
			} else {
				value = "__filter(" + r.literal(name) + ", " + value + r.arguments() + ")"
			}
		case !r.accept("is"):
			return value
		case r.accept("not"):
			value = "(not " + r.test(value) + ")"
		default:
			value = r.test(value)
		}
	}
}

func (r *rewriter) test(value string) string {
	name := r.name()
	var arguments string
	if next := r.peek(); r.accept("(") {
		arguments = r.list(")", r.expression)
	} else if isString(next) || isNumber(next) || next == "[" || isName(next) && !isKeyword(next) {
		arguments = r.postfix(r.primary())
	}
	switch name {
	case "divisibleby":
		return "(__remainder(" + value + ", " + arguments + ") == 0)"
	case "iterable", "sequence":
		// In Jinja both hold for strings, mappings and what is undefined.
		return "(" + value + "|default([]) is iterable)"
	}
	return "__step(" + value + " is " + name + "(" + arguments + "))"
}
