package server

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
)

// chat is a request to /v1/chat/completions.
type chat struct {
	settings
	messages []jacquard.Message
}

func readChat(o *object) textRequest {
	c := &chat{settings: readSettings(o, -1)}
	o.require("messages")
	o.each("messages", func(m *object) { c.messages = append(c.messages, readMessage(m)) })
	if len(c.messages) == 0 {
		o.fail(codeValue, "messages", "must have at least one message")
	}
	g := &c.generation
	g.LogProbs, g.TopLogProbs = o.flag("logprobs", false), o.integer("top_logprobs", 0, 0, maxTopLogProbs)
	if g.TopLogProbs > 0 && !g.LogProbs {
		o.fail(codeValue, "top_logprobs", "needs logprobs to be true")
	}
	g.Tools, g.RequireTool = readTools(o)
	g.SingleTool = !o.flag("parallel_tool_calls", true)

	// A model either thinks or does not, and medium is what OpenAI takes when nothing is said.
	effort, template := o.oneOf("reasoning_effort", "none", "medium"), o.child("chat_template_kwargs")
	g.NoReasoning = !template.flag("enable_thinking", true) || effort == "none"
	g.Reasoning = !g.NoReasoning && (template.has("enable_thinking") || effort != "")
	if len(lo.Without(lo.Keys(template.fields), "enable_thinking")) > 0 {
		g.TemplateKwargs = o.raw("chat_template_kwargs")
	}

	o.refuseUnless("functions", "[]", "use tools")
	o.refuseUnless("function_call", `"none"`, "use tool_choice")
	o.refuseUnless("modalities", `["text"]`, "this server writes only text")
	o.refuseUnless("audio", "null", "this server writes only text")
	o.refuseUnless("verbosity", `"medium"`, "say how much to write in a system message")
	o.refuseUnless("web_search_options", "null", "give the model a tool that searches")
	return c
}

// readMessage passes over the fields that it does not know, since clients send replies back with notes of their own in them.
func readMessage(o *object) jacquard.Message {
	o.require("role")
	m := jacquard.Message{Role: o.oneOf("role", "system", "developer", "user", "assistant", "tool"), Content: readContent(o)}
	m.Name = o.text("name")
	switch m.Role {
	case "assistant":
		m.Content = cmp.Or(m.Content, o.text("refusal"))
		m.Reasoning = cmp.Or(o.text("reasoning_content"), o.text("reasoning"))
		o.each("tool_calls", func(call *object) { m.ToolCalls = append(m.ToolCalls, readCall(call)) })
		o.refuseUnless("function_call", "null", "use tool_calls")
		o.refuseUnless("audio", "null", "this server reads only text")
		return m
	case "tool":
		o.require("tool_call_id")
		m.ToolCallID = o.text("tool_call_id")
	case "developer":
		m.Role = "system"
	}
	o.require("content")
	o.refuseUnless("images", "[]", "this server reads only text")
	return m
}

// readContent puts each part of a list on a line of its own.
func readContent(o *object) string {
	if !o.startsWith("content", '[') {
		return get(o, "content", "a string or a list of text parts", "")
	}
	var parts []string
	o.each("content", func(part *object) {
		part.require("type")
		kind := part.oneOf("type", "text", "refusal")
		part.require(kind)
		parts = append(parts, part.text(kind))
	})
	return strings.Join(parts, "\n")
}

// readFunction opens the wrapper that a tool, a call and a choice of tool all have.
func readFunction(o *object) (name string, function *object) {
	o.oneOf("type", "function")
	o.require("function")
	function = o.child("function")
	function.require("name")
	return function.text("name"), function
}

func readCall(o *object) jacquard.ToolCall {
	name, function := readFunction(o)
	arguments := function.raw("arguments")
	if !function.startsWith("arguments", '{') {
		arguments = json.RawMessage(cmp.Or(strings.TrimSpace(function.text("arguments")), "{}"))
	}
	// Inside a string, they were hidden from the check of the whole body.
	if err := checkShape(arguments); err != nil {
		function.fail(codeValue, "arguments", "%v", err)
	} else if arguments[0] != '{' || !valid(arguments) {
		function.fail(codeValue, "arguments", "must hold a JSON object")
	}
	return jacquard.ToolCall{ID: o.text("id"), Name: name, Arguments: arguments}
}

// readTools returns the tools that tool_choice leaves, and whether one must be called.
func readTools(o *object) (tools []jacquard.Tool, required bool) {
	o.each("tools", func(tool *object) {
		name, function := readFunction(tool)
		tools = append(tools, jacquard.Tool{
			Name: name, Description: function.text("description"),
			Parameters: readSchema(function, "parameters"), Strict: function.flag("strict", false),
		})
	})
	if o.startsWith("tool_choice", '{') {
		name, function := readFunction(o.child("tool_choice"))
		tools = slices.DeleteFunc(tools, func(t jacquard.Tool) bool { return t.Name != name })
		if len(tools) == 0 {
			function.fail(codeValue, "name", "is %s, which is not among the tools", quote(name))
		}
		return tools, true
	}
	switch o.oneOf("tool_choice", "none", "auto", "required") {
	case "none":
		return nil, false
	case "required":
		if len(tools) == 0 {
			o.fail(codeValue, "tool_choice", "requires a call, but there are no tools")
		}
		return tools, true
	}
	return tools, false
}
