package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/jacquard/jacquard"
)

// These bound what is in memory: lines that wait, the bytes of one call, and one line.
const linesAhead, batchBytes, longestLine = 256, 1 << 20, 16 << 20

// embedder is the embed subcommand.
type embedder struct {
	*app
	how  jacquard.Embedding
	file string
	// done counts lines, and size and read the bytes of a file.
	done int
	size int64
	read atomic.Int64
}

func (a *app) embedCommand() *cobra.Command {
	e := &embedder{app: a}
	cmd := a.withModel(&cobra.Command{
		Use:   "embed -m MODEL [-f FILE | TEXT...]",
		Short: "Print a vector for each line of text, as JSON lines",
		Long: `Print a vector for each line of a file or of standard input, or for each argument.
Each is a line of JSON with its "index" from 0, its "tokens" and its "embedding".`,
		Example: `  jacquard embed -m hf:sentence-transformers/all-MiniLM-L6-v2 "Why is the sky blue?"
  jacquard embed -m model.gguf -f passages.txt --prompt-name document --truncate > vectors.jsonl`,
		RunE: func(cmd *cobra.Command, args []string) error { return e.run(cmd.Context(), args) },
	})
	flags := cmd.Flags()
	flags.StringVarP(&e.file, "file", "f", "", "read the lines from a file, and not from standard input")
	flags.StringVar(&e.how.Prompt, "prompt-name", "", "put the model's prompt of this `NAME` before each text, such as query or document")
	flags.IntVar(&e.how.Dimensions, "dimensions", 0, "keep the first `N` values, for a model that was trained for that")
	flags.BoolVar(&e.how.Truncate, "truncate", false, "cut a text that is too long for the model, which is otherwise an error")
	return cmd
}

func (e *embedder) run(ctx context.Context, texts []string) error {
	input := e.In
	switch {
	case e.file != "" && len(texts) > 0:
		return usageError{errors.New("give either -f FILE or texts")}
	case e.file != "" && e.file != "-":
		file, err := os.Open(e.file)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // it was only read
		input = file
	}
	if file, ok := input.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			e.size = info.Size()
		}
	}
	return e.open(ctx, e.plan, func(model *jacquard.Model) error {
		defer e.bar.end()
		// With no texts, this finds the wrong model or flag before anything is waited for.
		if err := e.write(ctx, model, texts, "argument"); err != nil || len(texts) > 0 {
			return err
		}
		return e.stream(ctx, model, input)
	})
}

// stream embeds whatever lines have arrived, so a file goes in batches, and a program that waits for each answer gets it.
func (e *embedder) stream(ctx context.Context, model *jacquard.Model, input io.Reader) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	lines := make(chan string, linesAhead)
	var scanner *bufio.Scanner
	go func() {
		defer close(lines)
		scanner = bufio.NewScanner(decoded(counted{input, &e.read}))
		scanner.Buffer(nil, longestLine)
		for scanner.Scan() {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		var batch []string
		select {
		case <-ctx.Done():
			return ctx.Err()
		case line, more := <-lines:
			if !more {
				return e.readError(scanner.Err())
			}
			batch = append(batch, line)
		}
		for size := len(batch[0]); len(lines) > 0 && len(batch) < linesAhead && size < batchBytes; size += len(batch[len(batch)-1]) {
			batch = append(batch, <-lines)
		}
		if err := e.write(ctx, model, batch, "line"); err != nil {
			return err
		}
		e.showProgress()
	}
}

// decoded follows a byte order mark. That takes three bytes to rule out, which a short first line must not wait for.
func decoded(input io.Reader) io.Reader {
	buffered := bufio.NewReader(input)
	if first, err := buffered.Peek(1); err == nil && first[0] < utf8.RuneSelf {
		return buffered
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
}

func (e *embedder) readError(err error) error {
	if errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d MiB; split it", e.done+1, longestLine>>20)
	}
	return err
}

// write prints some texts' vectors. If one is at fault, it prints those before it.
func (e *embedder) write(ctx context.Context, model *jacquard.Model, texts []string, unit string) error {
	vectors, err := model.Embed(ctx, texts, e.how)
	if bad, ok := errors.AsType[*jacquard.TextError](err); ok {
		if err := e.write(ctx, model, texts[:bad.Index], unit); err != nil {
			return err
		}
		if long, ok := errors.AsType[*jacquard.ContextError](err); ok {
			return fmt.Errorf("%s %d is longer than the %d tokens that the model takes; split it, or add --truncate", unit, e.done+1, long.Context)
		}
		return fmt.Errorf("%s %d: %w", unit, e.done+1, bad.Err)
	} else if err != nil {
		return err
	}
	out := bufio.NewWriter(e.Out)
	encoder := json.NewEncoder(out)
	for _, vector := range vectors {
		err := encoder.Encode(struct {
			Index     int       `json:"index"`
			Tokens    int       `json:"tokens"`
			Truncated bool      `json:"truncated,omitempty"`
			Embedding []float32 `json:"embedding"`
		}{e.done, vector.Tokens, vector.Truncated, vector.Values})
		if err != nil {
			return err
		}
		e.done++
	}
	return out.Flush()
}

func (e *embedder) showProgress() {
	const task = "Embedding"
	switch {
	case isTerminal(e.Out): // the vectors show it
	case e.size > 0:
		e.bar.update(jacquard.Progress{Task: task, Done: min(e.read.Load(), e.size-1), Total: e.size})
	default:
		e.bar.count(task, e.done, unknownTotal)
	}
}

// counted adds up the bytes that are read.
type counted struct {
	io.Reader
	total *atomic.Int64
}

func (c counted) Read(into []byte) (int, error) {
	n, err := c.Reader.Read(into)
	c.total.Add(int64(n))
	return n, err
}
