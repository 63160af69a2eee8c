package server

import (
	"bytes"
	"fmt"
	"net/http"
	"unicode/utf8"
)

// The limits of a request.
const (
	maxBody    = 16 << 20
	maxNesting = 64
	// maxValues keeps a body of tiny values from taking a hundred times its size once decoded.
	maxValues = 1 << 18
)

// parseBody returns the fields of a request.
func parseBody(body []byte) (*object, error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if !utf8.Valid(body) {
		return nil, refuse(http.StatusBadRequest, "invalid_json", "the request is not valid UTF-8")
	}
	if err := checkShape(body); err != nil {
		return nil, refuse(http.StatusBadRequest, "invalid_json", "the request %v", err)
	}
	return newObject(body)
}

// checkShape holds JSON to the limits before anything decodes it. The text need not be valid.
func checkShape(text []byte) error {
	depth, values := 0, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i += stringLength(text[i:]) - 1
		case '{', '[':
			depth++
			values++
		case '}', ']':
			depth--
		case ',':
			values++
		}
		switch {
		case depth > maxNesting:
			return fmt.Errorf("nests deeper than the limit of %d", maxNesting)
		case values > maxValues:
			return fmt.Errorf("has more values than the limit of %d", maxValues)
		}
	}
	return nil
}
