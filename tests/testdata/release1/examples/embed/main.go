// Command embed answers a question with a local model.
//
//	go run . hf:HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jacquard/jacquard"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: embed MODEL QUESTION")
	}
	if err := answer(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func answer(ctx context.Context, path, question string) error {
	model, err := jacquard.Open(ctx, path)
	if err != nil {
		return err
	}
	defer model.Close()
	messages := []jacquard.Message{{Role: "user", Content: question}}
	for chunk, err := range model.Chat(ctx, messages, jacquard.Generation{MaxTokens: 200}) {
		if err != nil {
			return err
		}
		fmt.Print(chunk.Text)
	}
	fmt.Println()
	return nil
}
