package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// The types here read values that transformers has written in more than one form.

// tokenText is a string, or an object with the string as its content.
type tokenText string

func (t *tokenText) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var token addedToken
	err := json.Unmarshal(data, &token)
	*t = tokenText(token.Content)
	return err
}

// idList is a number or a list of them.
type idList []int32

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && data[0] != 'n' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int32)(l))
}

// templateText is a string, or the one named "default" in a list of templates.
type templateText string

func (t *templateText) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	var list []struct{ Name, Template string }
	err := json.Unmarshal(data, &list)
	for _, entry := range list {
		if entry.Name == "default" {
			*t = templateText(entry.Template)
		}
	}
	return err
}

// mergeList holds merges as "LEFT RIGHT", whether written so or as pairs.
type mergeList []string

func (m *mergeList) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(bytes.TrimSpace(data[1:]), []byte("[")) {
		return json.Unmarshal(data, (*[]string)(m))
	}
	var pairs [][2]string
	err := json.Unmarshal(data, &pairs)
	*m = make(mergeList, len(pairs))
	for i, p := range pairs {
		(*m)[i] = p[0] + " " + p[1]
	}
	return err
}

// tokenList is a model's vocabulary: each token's id or, for Unigram, a list of tokens and their scores.
type tokenList struct {
	ids    map[string]int32
	scores []float32
}

func (t *tokenList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &t.ids)
	}
	var list [][2]any
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	t.ids, t.scores = make(map[string]int32, len(list)), make([]float32, len(list))
	for id, entry := range list {
		text, isText := entry[0].(string)
		score, isScore := entry[1].(float64)
		if !isText || !isScore {
			return fmt.Errorf("entry %d of its vocabulary is not a token and a score", id)
		}
		t.ids[text], t.scores[id] = int32(id), float32(score)
	}
	return nil
}
