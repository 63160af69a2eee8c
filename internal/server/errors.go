package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/diag/printable"
)

// statusLeft is nginx's status for a client that did not stay for its answer.
const statusLeft = 499

// OpenAI's codes for a fault in a parameter.
const (
	codeMissing     = "missing_required_parameter"
	codeType        = "invalid_type"
	codeValue       = "invalid_value"
	codeUnknown     = "unknown_parameter"
	codeUnsupported = "unsupported_value"
)

var (
	errStopping = refuse(http.StatusServiceUnavailable, "shutting_down", "the server is shutting down; try another, or try again later")
	errLeft     = refuse(statusLeft, "client_left", "the client hung up, or stopped reading")
)

// apiError is a failure as a client is told of it.
type apiError struct {
	status int
	// param is the path of the field at fault, such as messages[2].role, if there is one.
	code, param, message string
}

func (e *apiError) Error() string { return e.message }

// body is the error in OpenAI's shape.
func (e *apiError) body() any {
	kind := "invalid_request_error"
	switch {
	case e.status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case e.status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return map[string]any{"error": map[string]any{"message": e.message, "type": kind, "param": lo.EmptyableToPtr(e.param), "code": e.code}}
}

func refuse(status int, code, format string, args ...any) error {
	return &apiError{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func badParam(code, param, message string) error {
	return &apiError{http.StatusBadRequest, code, param, message}
}

// quote keeps what a client wrote from making a message long.
func quote(text string) string { return strconv.Quote(printable.Clip(text, 80)) }

// explain gives any error its status. A request that was cancelled failed for that reason, whatever the model made of it.
func explain(ctx context.Context, err error) *apiError {
	failure, known := errors.AsType[*apiError](err)
	switch {
	case known:
		return failure
	case errors.Is(context.Cause(ctx), errStopping), errors.Is(err, jacquard.ErrClosed):
		return explain(ctx, errStopping)
	case ctx.Err() != nil:
		return explain(ctx, errLeft)
	case errors.Is(err, jacquard.ErrInvalid):
		return &apiError{http.StatusUnprocessableEntity, "invalid_reply", "response_format", err.Error()}
	case errors.Is(err, jacquard.ErrNoMemory):
		return &apiError{status: http.StatusServiceUnavailable, code: "out_of_memory", message: err.Error()}
	}
	return &apiError{status: http.StatusInternalServerError, code: "internal_error", message: err.Error()}
}

// blame names the parameter behind a fault that the library found. The prompt's own is input.
func blame(err error, input string) error {
	if _, tooLong := errors.AsType[*jacquard.ContextError](err); tooLong {
		return badParam("context_length_exceeded", input, err.Error())
	}
	switch bad, isBad := errors.AsType[*jacquard.RequestError](err); {
	case errors.Is(err, jacquard.ErrWrongPurpose):
		return badParam(codeUnsupported, "model", err.Error())
	case errors.Is(err, jacquard.ErrNoChatTemplate):
		return badParam(codeUnsupported, input, "the model has no chat template; send a raw prompt to /v1/completions")
	case isBad:
		return badParam(codeValue, map[string]string{
			"Prompt": input, "Messages": input, "MaxTokens": "max_tokens", "Dimensions": "dimensions", "Stop": "stop",
			"LogProbs": "logprobs", "TopLogProbs": "top_logprobs", "Schema": "response_format",
			"Tools": "tools", "RequireTool": "tool_choice", "NoReasoning": "reasoning_effort", "TemplateKwargs": "chat_template_kwargs",
			"Sampling": "logit_bias", // its tokens are the one thing there that only the model can check
		}[bad.Field], printable.Clip(err.Error(), 2000))
	}
	return err
}
