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

// The schema comes from the struct, and so does the value.
func ExampleAsk() {
	ctx := context.Background()
	model, err := jacquard.Open(ctx, "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	type ticket struct {
		Summary string `json:"summary"`
		Urgency string `json:"urgency" jsonschema:"enum=low,enum=high"`
	}
	messages := []jacquard.Message{{Role: "user", Content: "File a ticket: the server room is on fire."}}
	fmt.Println(jacquard.Ask[ticket](ctx, model, messages, jacquard.Generation{MaxTokens: 100}))
}

// Each call is run, and its result handed back, until the model answers.
func ExampleRunTools() {
	ctx := context.Background()
	model, err := jacquard.Open(ctx, "hf:Qwen/Qwen3-0.6B")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	type place struct {
		City string `json:"city"`
	}
	weather := jacquard.Func("weather", "Today's weather in a city", func(_ context.Context, p place) (string, error) {
		return "Rain and 12 °C in " + p.City, nil
	})
	messages := []jacquard.Message{{Role: "user", Content: "Do I need an umbrella in Lyon?"}}
	reply, _, err := jacquard.RunTools(ctx, model, messages, jacquard.Generation{Tools: []jacquard.Tool{weather}})
	fmt.Println(reply.Text, err)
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
