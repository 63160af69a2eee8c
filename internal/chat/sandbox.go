package chat

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
	"github.com/samber/lo"
)

// valueSize is about what the library spends on one value, apart from its text.
const valueSize = 48

var errTooDeep = fmt.Errorf("it nests deeper than the limit of %d", maxDepth)

// refusal is the message of a template's own raise_exception.
type refusal string

// abort ends a rewriting or a rendering. It panics, as the library does on some operands, and both recover.
func abort(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

// sandbox holds one rendering to its limits. Every value is checked when it is
// made, so whatever takes time and memory in step with its operands is bounded.
// Whatever can take more is paid for beforehand.
//
// The fields that change, in a namespace, a cycler or a loop, are in a dict's Data but not its Keys. Nothing that
// prints, compares or measures goes into them, so no value contains itself, or grows after it was checked.
type sandbox struct {
	ctx                context.Context
	now                time.Time
	maxValue, maxTotal int
	spent, calls       int
	tuples             map[*jinja.List]bool // the library has only lists
}

// newSandbox has limits that grow with the input.
func newSandbox(ctx context.Context, now time.Time, input ...jinja.Value) *sandbox {
	s := &sandbox{ctx: ctx, now: now, maxValue: math.MaxInt, tuples: map[*jinja.List]bool{}}
	size := s.size(jinja.NewList(input), -1)
	s.maxValue, s.maxTotal = baseValue+4*size, baseTotal+128*size
	return s
}

// arguments are those of a call. They travel as a list and a dict, since the library's own lose the order of the names.
type arguments struct {
	list  []jinja.Value
	named *jinja.Dict
}

func unpacked(pair []jinja.Value) arguments {
	return arguments{pair[0].AsList().Items, pair[1].AsDict()}
}

// at returns an argument by its name or position. One not given is undefined.
func (a arguments) at(i int, name string) jinja.Value {
	if i < len(a.list) {
		return a.list[i]
	}
	return a.named.Data[name]
}

func (a arguments) from(i int) arguments { return arguments{a.list[min(i, len(a.list)):], a.named} }

// globals returns the functions that the rewriter calls, and those that a template may call.
func (s *sandbox) globals() map[string]jinja.Value {
	type value = jinja.Value
	globals := map[string]value{}
	for name, f := range map[string]func(v []value) value{
		"__step":      func(v []value) value { return v[0] }, // for work that needs only the clock checked
		"__made":      func(v []value) value { return s.made(v[0]) },
		"__tuple":     func(v []value) value { return s.made(s.tuple(v...)) },
		"__text":      func(v []value) value { return jinja.NewString(s.text(v[0])) },
		"__escape":    func(v []value) value { return s.made(s.filter("escape", v[0], arguments{})) },
		"__safe":      func(v []value) value { return jinja.NewString(s.text(v[0])) },
		"__print":     func(v []value) value { return s.print(s.text(v[0])) },
		"__items":     func(v []value) value { return jinja.NewList(s.items(v[0])) },
		"__compare":   func(v []value) value { return jinja.NewInt(int64(compare(v[0], v[1]))) },
		"__times":     func(v []value) value { return s.made(s.times(v[0], v[1])) },
		"__power":     func(v []value) value { return numberLike(v[0], v[1], math.Pow(number(v[0]), number(v[1]))) },
		"__quotient":  func(v []value) value { return divide(v[0], v[1])[0] },
		"__remainder": func(v []value) value { return s.made(s.remainder(v[0], v[1])) },
		"__slice":     func(v []value) value { return s.made(slice(v[0], v[1:])) },
		"__assign":    func(v []value) value { return s.assign(v[0], v[1].AsString(), v[2]) },
		"__bind":      func(v []value) value { return s.bind(unpacked(v), strings.Fields(v[2].AsString())) },
		"__filter":    func(v []value) value { return s.made(s.filter(v[0].AsString(), v[1], unpacked(v[2:]))) },
		"__method":    func(v []value) value { return s.made(s.method(v[0].AsString(), v[1], v[2:])) },
		"__call":      func(v []value) value { return s.made(s.call(v[0], v[1:])) },
		"__dict":      func(v []value) value { return s.made(s.dict(unpacked(v))) },

		"dict":      func(v []value) value { return s.dict(unpacked(v)) },
		"namespace": func(v []value) value { return s.namespace(unpacked(v)) },
		"range":     func(v []value) value { return numbers(unpacked(v)) },
		"cycler":    func(v []value) value { return s.cycler(unpacked(v)) },
		"joiner": func(v []value) value {
			return builtin("joiner", builtin("default", unpacked(v).at(0, "sep"), jinja.NewString(", ")))
		},
		"strftime_now":    func(v []value) value { return s.strftime(s.text(unpacked(v).at(0, "format"))) },
		"raise_exception": func(v []value) value { panic(refusal(s.text(unpacked(v).at(0, "message")))) },
	} {
		globals[name] = jinja.NewCallable(macroPrefix, func(v []value, block map[string]value) (value, error) {
			s.tick()
			if caller, ok := block["caller"]; ok && (name == "__call" || name == "__method") {
				v[len(v)-1].AsDict().Set("caller", caller)
			}
			return f(v), nil
		})
	}
	return globals
}

// tick checks the clock.
func (s *sandbox) tick() {
	if s.ctx.Err() != nil {
		panic(context.Cause(s.ctx))
	}
}

// spend counts n things of a size against the total, without overflowing.
func (s *sandbox) spend(n, size int) {
	if size > 0 && n > (s.maxTotal-s.spent)/size {
		abort("it needs more memory than the limit of %d MiB", s.maxTotal>>20)
	}
	s.spent += n * size
}

func (s *sandbox) fits(size int) {
	if size > s.maxValue {
		abort("it makes a value larger than the limit of %d MiB", s.maxValue>>20)
	}
}

// made checks and pays for the result of an operation.
func (s *sandbox) made(v jinja.Value) jinja.Value {
	s.size(v, 0)
	s.spend(length(v), lo.Ternary(v.IsString(), 1, valueSize))
	return v
}

// size is what a value would take if written out, shared parts and all.
func (s *sandbox) size(v jinja.Value, depth int) int {
	total := valueSize
	switch {
	case depth > maxDepth:
		panic(errTooDeep)
	case v.IsString():
		total += length(v)
	case v.IsList():
		for _, item := range v.AsList().Items {
			total += s.size(item, depth+1)
			s.fits(total)
		}
	case v.IsDict():
		for _, key := range v.AsDict().Keys {
			total += len(key) + s.size(v.AsDict().Data[key], depth+1)
			s.fits(total)
		}
	}
	s.fits(total)
	return total
}

// print pays several times over, for the buffers that grow to hold the output.
func (s *sandbox) print(text string) jinja.Value {
	s.spend(len(text), 4)
	return jinja.NewString(text)
}

// call runs a macro, a global function or a recursive loop. A method that was
// taken from its value is refused, since its cost can no longer be told.
func (s *sandbox) call(f jinja.Value, pair []jinja.Value) jinja.Value {
	if f.IsDict() {
		f, pair = f.AsDict().Data["__again"], append(slices.Clip(pair), f.AsDict().Data["depth"])
	}
	var name string
	if f.IsCallable() {
		name = f.AsCallable().Name
	}
	switch {
	case name == "loop.cycle", name == "joiner", strings.HasPrefix(name, "cycler."):
		pair = unpacked(pair).list
	case name != "caller" && !strings.HasPrefix(name, macroPrefix):
		abort("it calls something that is not a macro or a known function")
	}
	s.calls++
	if s.calls > maxDepth {
		panic(errTooDeep)
	}
	defer func() { s.calls-- }()
	return lo.Must(f.AsCallable().Fn(pair, nil))
}

// bind returns the values of a macro's parameters, and then its caller, varargs and kwargs.
func (s *sandbox) bind(a arguments, names []string) jinja.Value {
	values := lo.Map(names, func(name string, i int) jinja.Value { return a.at(i, name) })
	others := &jinja.Dict{Keys: lo.Without(a.named.Keys, append(names, "caller")...), Data: a.named.Data}
	varargs, kwargs := s.tuple(a.from(len(names)).list...), s.dict(arguments{named: others})
	return jinja.NewList(append(values, a.named.Data["caller"], s.made(varargs), s.made(kwargs)))
}
