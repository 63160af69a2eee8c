package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jacquard/jacquard"
)

// chat answers one line at a time until the input ends.
func (r *runner) chat(ctx context.Context, model *jacquard.Model, session *jacquard.Session) error {
	interactive := isTerminal(r.In)
	if interactive {
		fmt.Fprintln(r.Err, `End a line with \ to go on with it. /clear starts again; /exit or Ctrl-D leaves.`)
	}
	input, messages := bufio.NewReader(r.In), r.opening()
	for {
		if interactive {
			fmt.Fprint(r.Err, "\n> ")
		}
		turn, err := awaitTurn(ctx, input)
		switch {
		case errors.Is(err, io.EOF) || turn == "/exit":
			return nil
		case err != nil:
			return err
		case turn == "":
			continue
		case turn == "/clear":
			messages = r.opening()
			continue
		}
		messages = append(messages, jacquard.Message{Role: "user", Content: turn})
		reply, err := r.print(model, session.Chat(ctx, messages, r.generation))
		_, tooLong := errors.AsType[*jacquard.ContextError](err)
		if interactive && (tooLong || errors.Is(err, jacquard.ErrIncomplete) || errors.Is(err, jacquard.ErrInvalid)) {
			fmt.Fprintf(r.Err, "error: %v; /clear forgets the turns so far\n", err)
			messages = messages[:len(messages)-1]
			continue
		}
		if err != nil {
			return err
		}
		messages = append(messages, reply)
		// The same draws in every turn would favour the same ranks in every reply.
		r.generation.Sampling.Seed++
	}
}

// awaitTurn is readTurn that an interrupt can leave, which ends the chat.
func awaitTurn(ctx context.Context, input *bufio.Reader) (string, error) {
	select {
	case got := <-background(func() (string, error) { return readTurn(input) }):
		return got.value, got.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// readTurn reads a line, and the next too while one ends in a backslash.
func readTurn(input *bufio.Reader) (string, error) {
	var turn strings.Builder
	for {
		line, err := input.ReadString('\n')
		if err != nil && (!errors.Is(err, io.EOF) || line == "" && turn.Len() == 0) {
			return "", err
		}
		line, goesOn := strings.CutSuffix(strings.TrimRight(line, "\r\n"), `\`)
		turn.WriteString(strings.TrimPrefix(line, "\uFEFF") + "\n")
		if !goesOn {
			return strings.TrimSpace(turn.String()), nil
		}
	}
}
