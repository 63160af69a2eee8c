package deepseek4

import _ "embed"

// chatTemplate is DeepSeek-V4's form of a conversation. All system messages come first, and user messages and results that
// follow each other are one turn. The section on tools is what the models were trained on, in the words of DeepSeek's encoder.
//
//go:embed chat.jinja
var chatTemplate string

// ChatTemplate implements plugin.Chatter. The published folders have no template, and ds4 reads none.
func (*network) ChatTemplate() string { return chatTemplate }
