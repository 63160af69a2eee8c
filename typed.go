package jacquard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/reply/schema"
)

// Chatter is a [Model] or a [Session].
type Chatter interface {
	Chat(ctx context.Context, messages []Message, g Generation) iter.Seq2[Chunk, error]
}

// Ask returns the assistant's next turn as a value of T. The reply is held to T's JSON Schema, which the model is also
// shown after the user's last message. Tags such as `jsonschema:"enum=low,enum=high,description=How urgent"` add
// to it: see github.com/invopop/jsonschema. Bounds in a tag miss a field of a named slice or map type. A pointer may be null, or with
// omitempty left out. Any tools are run on the way, as by [RunTools].
func Ask[T any](ctx context.Context, chatter Chatter, messages []Message, g Generation) (T, error) {
	var value, none T
	if len(g.Schema) > 0 {
		return none, &RequestError{"Schema", errors.New("the schema is derived from the type that is asked for, so leave Schema empty")}
	}
	var err error
	if g.Schema, err = schema.For(reflect.TypeFor[T]()); err != nil {
		return none, &RequestError{"Schema", err}
	}
	messages = slices.Clone(messages)
	_, user, found := lo.FindLastIndexOf(messages, func(m Message) bool { return m.Role == "user" })
	if !found {
		return none, &RequestError{"Messages", errors.New("there is no question; add a message of the user's")}
	}
	messages[user].Content += "\n\nAnswer in JSON, with this schema: " + string(g.Schema)
	_, history, err := RunTools(ctx, chatter, messages, g)
	if err != nil {
		return none, err
	}
	if err := json.Unmarshal([]byte(history[len(history)-1].Content), &value); err != nil {
		return none, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return value, nil
}

// Func makes a tool of a function, for [RunTools] and [Ask]. In is a struct, whose schema is derived as for Ask.
// The model is given a result that is a string as it is, and any other as JSON.
func Func[In, Out any](name, description string, function func(context.Context, In) (Out, error)) Tool {
	tool := Tool{Name: name, Description: description}
	tool.Parameters, tool.fault = schema.For(reflect.TypeFor[In]())
	var root struct{ Type string }
	if tool.fault == nil && (json.Unmarshal(tool.Parameters, &root) != nil || root.Type != "object") {
		tool.fault = fmt.Errorf("its input is %v, but must be a struct, since a call's arguments have names", reflect.TypeFor[In]())
	}
	tool.Run = func(ctx context.Context, arguments json.RawMessage) (string, error) {
		var in In
		if err := json.Unmarshal(arguments, &in); err != nil {
			return wrongArguments(err), nil
		}
		out, err := function(ctx, in)
		if text, isText := any(out).(string); isText || err != nil {
			return text, err
		}
		return plainJSON(out)
	}
	return tool
}

func wrongArguments(err error) string {
	return "The tool was not run, since its arguments are wrong: " + err.Error()
}

const usualRounds = 8

// RunTools chats until the model answers without a call. It runs each call in turn, and hands the model the result. Arguments
// that break a tool's schema never reach it: the model is told. RequireTool holds for the first reply alone.
//
// It returns the last reply, and the messages with every new turn after them, also with an error.
// A tool's error ends it, and so does [ErrTooManyRounds], after which the history can be given to it again.
func RunTools(ctx context.Context, chatter Chatter, messages []Message, g Generation) (reply Chunk, history []Message, err error) {
	history = slices.Clone(messages)
	runners, err := runnersOf(g.Tools)
	if err != nil {
		return reply, history, &RequestError{"Tools", err}
	}
	for range max(cmp.Or(g.MaxRounds, usualRounds), 1) { // the first refuses a bound that is negative
		if reply, err = Collect(chatter.Chat(ctx, history, g)); err != nil {
			return reply, history, err
		}
		history = withReply(history, reply)
		for _, call := range reply.ToolCalls {
			run, offered := runners[call.Name]
			if !offered {
				return reply, history, fmt.Errorf("the reply calls %q, which is none of the tools", call.Name)
			}
			result, err := run(ctx, call.Arguments)
			if err != nil {
				return reply, history, fmt.Errorf("the tool %q failed: %w", call.Name, err)
			}
			history = append(history, Message{Role: "tool", Name: call.Name, ToolCallID: call.ID, Content: result})
		}
		if len(reply.ToolCalls) == 0 {
			return reply, history, nil
		}
		g.RequireTool = false
	}
	return reply, history, ErrTooManyRounds
}

type runner = func(context.Context, json.RawMessage) (string, error)

// runnersOf has each tool's function, behind a check of its arguments.
func runnersOf(tools []Tool) (map[string]runner, error) {
	runners := map[string]runner{}
	for _, tool := range tools {
		if err := tool.check(); err != nil {
			return nil, err
		}
		if tool.Run == nil {
			return nil, fmt.Errorf("the tool %q has no function to run; make it with Func, or set its Run", tool.Name)
		}
		check, err := schema.Validator(tool.Parameters)
		if err != nil {
			return nil, fmt.Errorf("the arguments of the tool %q cannot be checked: %w", tool.Name, err)
		}
		runners[tool.Name] = func(ctx context.Context, arguments json.RawMessage) (string, error) {
			if err := check(arguments); err != nil {
				return wrongArguments(err), nil
			}
			return tool.Run(ctx, arguments)
		}
	}
	return runners, nil
}

// withReply joins a reply to the message that it continues, if there is one.
func withReply(history []Message, reply Chunk) []Message {
	last := len(history) - 1
	if last < 0 || history[last].Role != "assistant" || len(history[last].ToolCalls) > 0 {
		return append(history, reply.Message())
	}
	turn := &history[last]
	turn.Content, turn.Reasoning, turn.ToolCalls = turn.Content+reply.Text, turn.Reasoning+reply.Reasoning, reply.ToolCalls
	return history
}
