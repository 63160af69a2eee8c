package testmodel

// Chat templates in the formats that models call tools in, for the metadata key
// tokenizer.chat_template. All use ChatML's turns, which the tiny models and SmolLM2 know.
const (
	// QwenTemplate has calls as JSON within <tool_call>. The model may open its reasoning itself.
	QwenTemplate = listTools + eachTurn + `
	{%- for call in message.tool_calls %}
		{{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' + call.function.arguments | tojson + '}\n</tool_call>' }}
	{%- endfor %}` + endTurns + `
{%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}`

	// TaggedTemplate has a tag for each argument, and opens the reasoning, as Qwen3.5's does.
	TaggedTemplate = listTools + eachTurn + `
	{%- for call in message.tool_calls %}
		{{- '<tool_call>\n<function=' + call.function.name + '>\n' }}
		{%- for name, value in call.function.arguments | items %}
			{{- '<parameter=' + name + '>\n' + (value if value is string else value | tojson) + '\n</parameter>\n' }}
		{%- endfor %}
		{{- '</function>\n</tool_call>' }}
	{%- endfor %}` + endTurns + `
{{- '<think>\n\n</think>\n\n' if enable_thinking is false else '<think>\n' }}`

	// LlamaTemplate has a call as a turn's whole text, and no reasoning.
	LlamaTemplate = listTools + `
{%- for message in messages %}
	{{- '<|im_start|>' + message.role + '\n' + message.content }}
	{%- for call in message.tool_calls %}
		{{- {'name': call.function.name, 'parameters': call.function.arguments} | tojson }}
	{%- endfor %}` + endTurns
)

const (
	listTools = `
{%- if tools %}
	{{- '<|im_start|>system\nTools:' }}
	{%- for tool in tools %}{{ '\n' + tool.function | tojson }}{% endfor %}
	{{- '<|im_end|>\n' }}
{%- endif %}`

	eachTurn = `
{%- for message in messages %}
	{{- '<|im_start|>' + message.role + '\n' }}
	{%- if message.reasoning_content %}{{ '<think>\n' + message.reasoning_content + '\n</think>\n\n' }}{% endif %}
	{{- message.content }}`

	endTurns = `
	{{- '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' }}`
)
