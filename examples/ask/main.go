// Command ask answers a question from a folder of Markdown, and names its sources.
//
//	go run github.com/jacquard/jacquard/examples/ask@latest docs "How do I set an API key?"
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/jacquard/jacquard"
)

var (
	embedder = flag.String("embedder", "hf:sentence-transformers/all-MiniLM-L6-v2", "the model that finds passages")
	reranker = flag.String("reranker", "hf:cross-encoder/ms-marco-MiniLM-L6-v2", "the model that orders them")
	writer   = flag.String("m", "hf:HuggingFaceTB/SmolLM2-360M-Instruct", "the model that answers")
)

// passage is a paragraph, and the file and heading that it stands under.
type passage struct {
	source, text string
	nearness     float32
}

func main() {
	if flag.Parse(); flag.NArg() != 2 {
		log.Fatal("usage: ask [-m MODEL] FOLDER QUESTION")
	}
	ctx, question := context.Background(), flag.Arg(1)
	passages := split(os.DirFS(flag.Arg(0)))
	if len(passages) == 0 {
		log.Fatalf("%s has no Markdown in it", flag.Arg(0))
	}
	answer(ctx, question, rerank(ctx, question, retrieve(ctx, question, passages, 30), 3))
}

func split(folder fs.FS) (passages []passage) {
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.EqualFold(path.Ext(name), ".md") {
			return err
		}
		source, text := name, strings.TrimPrefix(string(must(fs.ReadFile(folder, name))), "\ufeff")
		for paragraph := range strings.SplitSeq(strings.ReplaceAll(text, "\r\n", "\n"), "\n\n") {
			if paragraph = strings.TrimSpace(paragraph); strings.HasPrefix(paragraph, "#") {
				heading, rest, _ := strings.Cut(paragraph, "\n")
				source, paragraph = name+": "+strings.TrimLeft(heading, "# "), rest
			}
			// Words, so that a long table or list stays within what the models read.
			for words := range slices.Chunk(strings.Fields(paragraph), 100) {
				passages = append(passages, passage{source: source, text: strings.Join(words, " ")})
			}
		}
		return nil
	})
	return must(passages, err)
}

// retrieve keeps the passages whose vectors lie nearest to the question's.
func retrieve(ctx context.Context, question string, passages []passage, keep int) []passage {
	model := must(jacquard.Open(ctx, *embedder))
	defer model.Close()
	query := must(model.Embed(ctx, []string{question}, jacquard.Embedding{Prompt: "query"}))[0]
	for i, vector := range must(model.Embed(ctx, texts(passages), jacquard.Embedding{Prompt: "document", Truncate: true})) {
		for j, x := range vector.Values {
			passages[i].nearness += x * query.Values[j]
		}
	}
	slices.SortFunc(passages, func(a, b passage) int { return cmp.Compare(b.nearness, a.nearness) })
	return passages[:min(keep, len(passages))]
}

// rerank reads each passage together with the question, which is slower and judges better.
func rerank(ctx context.Context, question string, passages []passage, keep int) (best []passage) {
	model := must(jacquard.Open(ctx, *reranker))
	defer model.Close()
	for _, rank := range must(model.Rerank(ctx, question, texts(passages), jacquard.Reranking{Truncate: true}))[:min(keep, len(passages))] {
		best = append(best, passages[rank.Index])
	}
	return best
}

func answer(ctx context.Context, question string, passages []passage) {
	model := must(jacquard.Open(ctx, *writer))
	defer model.Close()
	prompt := "Notes:\n\n" + strings.Join(texts(passages), "\n\n") + "\n\nAnswer briefly, from the notes alone: " + question
	for chunk, err := range model.Chat(ctx, []jacquard.Message{{Role: "user", Content: prompt}}, jacquard.Generation{MaxTokens: 200, NoReasoning: true}) {
		fmt.Print(must(chunk, err).Text)
	}
	fmt.Println("\n\nSources:")
	for _, p := range passages {
		fmt.Printf("- %s (%.60q)\n", p.source, p.text)
	}
}

func texts(passages []passage) (all []string) {
	for _, p := range passages {
		all = append(all, p.source+"\n"+p.text)
	}
	return all
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
