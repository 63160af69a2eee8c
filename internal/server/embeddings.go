package server

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/jacquard/jacquard"
)

// maxInputs is OpenAI's limit on the texts of a request.
const maxInputs = 2048

// encoderRequest is a request that gives each of some texts to the model once.
type encoderRequest interface {
	// run returns the fields of the answer that are its route's own, and how many tokens the model read.
	run(ctx context.Context, model Model) (answer map[string]any, tokens int, err error)
}

// encoder answers the requests that read understands. They share the replies' places and queue.
func (s *Server) encoder(read func(*object) encoderRequest) func(*response, *http.Request, Model) error {
	return func(w *response, r *http.Request, model Model) error {
		body := &upload{gate: s.gate}
		defer body.release()
		var q encoderRequest
		var name string
		err := body.decode(w, r, func(o *object) {
			q, name = read(o), o.text("model")
			o.ignore("user") // nothing is cached, so callers need no keeping apart
		})
		if err != nil {
			return err
		}
		if err := s.admit(name); err != nil {
			return err
		}
		defer s.gate.leave()
		answer, tokens, err := q.run(r.Context(), model)
		if err != nil {
			return err
		}
		s.metrics.prompt.Add(float64(tokens))
		answer["object"], answer["model"], answer["usage"] = "list", s.config.Name, map[string]int{"prompt_tokens": tokens, "total_tokens": tokens}
		return w.json(answer)
	}
}

// blameText names the one text of a list that is at fault.
func blameText(err error, list string) error {
	bad, ok := errors.AsType[*jacquard.TextError](err)
	if !ok {
		return blame(err, list)
	}
	param := fmt.Sprintf("%s[%d]", list, bad.Index)
	if _, long := errors.AsType[*jacquard.ContextError](err); long {
		return badParam("context_length_exceeded", param, err.Error()+` with "truncate": true`)
	}
	return badParam(codeValue, param, err.Error())
}

// embeddings is a request to /v1/embeddings. It has either texts or tokens.
type embeddings struct {
	texts  []string
	tokens [][]int32
	base64 bool
	how    jacquard.Embedding
}

func readEmbeddings(o *object) encoderRequest {
	q := &embeddings{how: jacquard.Embedding{
		Prompt: o.text("prompt_name"), Dimensions: o.integer("dimensions", 0, 1, math.MaxInt32), Truncate: o.flag("truncate", false),
	}}
	q.base64 = o.oneOf("encoding_format", "float", "base64") == "base64"
	o.require("input")
	checkList(o, "input")
	if o.err() != nil {
		return q
	}
	if q.tokens = readTokenLists(o.view("input")); q.tokens == nil {
		q.texts = o.texts("input", ", or a list of token ids or of such lists")
	}
	if len(q.texts)+len(q.tokens) == 0 {
		o.fail(codeValue, "input", "is empty; give at least one text")
	}
	return q
}

// checkList refuses too many texts, and a null among them, which would be read as an empty one. Numbers are the tokens of one text.
func checkList(o *object, name string) {
	if !o.startsWith(name, '[') {
		return
	}
	count := 0
	for item := range o.view(name).items() {
		if string(item) == "null" {
			o.fail(codeType, fmt.Sprintf("%s[%d]", name, count), "is null, but must be a text")
		}
		if item[0] < '0' || item[0] > '9' {
			count++
		}
	}
	if count > maxInputs {
		o.fail(codeValue, name, "has %d texts, but may have %d", count, maxInputs)
	}
}

// readTokenLists returns nil for anything but a list of ids, or a list of such lists.
func readTokenLists(input rawJSON) (lists [][]int32) {
	if input == nil || input[0] != '[' {
		return nil
	}
	if ids, ok := readTokens(input); ok && len(ids) > 0 {
		return [][]int32{ids}
	}
	for item := range input.items() {
		ids, ok := readTokens(item)
		if !ok {
			return nil
		}
		lists = append(lists, ids)
	}
	return lists
}

func readTokens(list rawJSON) (ids []int32, ok bool) {
	if list[0] != '[' {
		return nil, false
	}
	for item := range list.items() {
		if len(item) > maxScalar {
			return nil, false
		}
		id, err := strconv.ParseInt(string(item), 10, 32)
		if err != nil {
			return nil, false
		}
		ids = append(ids, int32(id))
	}
	return ids, true
}

func (q *embeddings) run(ctx context.Context, model Model) (_ map[string]any, tokens int, err error) {
	var vectors []jacquard.Vector
	if q.tokens != nil {
		vectors, err = model.EmbedTokens(ctx, q.tokens, q.how)
	} else {
		vectors, err = model.Embed(ctx, q.texts, q.how)
	}
	if bad, ok := errors.AsType[*jacquard.RequestError](err); ok && bad.Field == "Prompt" {
		return nil, 0, badParam(codeValue, "prompt_name", err.Error())
	} else if err != nil {
		return nil, 0, blameText(err, "input")
	}
	type item struct {
		Object    string `json:"object"`
		Index     int    `json:"index"`
		Embedding any    `json:"embedding"`
	}
	data := make([]item, len(vectors))
	for i, vector := range vectors {
		data[i], tokens = item{"embedding", i, vector.Values}, tokens+vector.Tokens
		if q.base64 { // which is how bytes are marshalled
			if data[i].Embedding, err = binary.Append(nil, binary.LittleEndian, vector.Values); err != nil {
				return nil, 0, err
			}
		}
	}
	return map[string]any{"data": data}, tokens, nil
}
