package jacquard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"

	"github.com/jacquard/jacquard"
)

// A reply with no error satisfies the schema, however small the model. One that runs out of tokens has [jacquard.ErrIncomplete].
func ExampleGeneration_schema() {
	ctx := context.Background()
	model, err := jacquard.Open(ctx, "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	reply, err := jacquard.Collect(model.Chat(ctx,
		[]jacquard.Message{{Role: "user", Content: "Ada is 36. Give her name and age in JSON."}},
		jacquard.Generation{MaxTokens: 50, Schema: json.RawMessage(`{
			"properties": {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 0}},
			"required": ["name", "age"]
		}`)}))
	var person struct {
		Name string
		Age  int
	}
	if err == nil {
		err = json.Unmarshal([]byte(reply.Text), &person)
	}
	fmt.Println(person, err)
}

// The program runs each call, and hands the results back until the model answers.
func ExampleGeneration_tools() {
	ctx := context.Background()
	model, err := jacquard.Open(ctx, "hf:Qwen/Qwen3-0.6B")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	g := jacquard.Generation{NoReasoning: true, Tools: []jacquard.Tool{{
		Name: "weather", Description: "Today's weather in a city",
		Parameters: json.RawMessage(`{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}`),
	}}}
	messages := []jacquard.Message{{Role: "user", Content: "Do I need an umbrella in Lyon?"}}
	for range 5 {
		reply, err := jacquard.Collect(model.Chat(ctx, messages, g))
		if err != nil || reply.Finish != jacquard.FinishToolCalls {
			fmt.Println(reply.Text, err)
			return
		}
		messages = append(messages, jacquard.Message{Role: "assistant", Content: reply.Text, Reasoning: reply.Reasoning, ToolCalls: reply.ToolCalls})
		for _, call := range reply.ToolCalls {
			fmt.Printf("%s(%s)\n", call.Name, call.Arguments)
			messages = append(messages, jacquard.Message{Role: "tool", ToolCallID: call.ID, Content: "Rain, 12 °C"})
		}
	}
}

// One token's alternatives show how sure the model is.
func ExampleGeneration_logProbs() {
	ctx := context.Background()
	model, err := jacquard.Open(ctx, "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	for chunk, err := range model.Complete(ctx, "The capital of France is", jacquard.Generation{MaxTokens: 1, LogProbs: true, TopLogProbs: 3}) {
		if err != nil {
			fmt.Println(err)
			return
		}
		for _, other := range chunk.LogProbs[0].Top {
			fmt.Printf("%q %.0f%%\n", other.Piece, 100*math.Exp(other.Value))
		}
	}
}
