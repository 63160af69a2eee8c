package testmodel

import "slices"

// tokenizer is an encoder's JSON files. Each kind frames a text with a token before it and one after.
func (e encoder) tokenizer() map[string]config {
	var file config
	var marks []string // the padding, the first, the last, and any unknown
	ids := map[string]int{}
	switch e.modelType {
	case "bert":
		marks = []string{"[PAD]", "[CLS]", "[SEP]", "[UNK]"}
		for id, token := range pieces(marks, "", "##", e.vocabulary) {
			ids[token] = id
		}
		file = config{
			"normalizer":    config{"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": nil, "lowercase": true},
			"pre_tokenizer": config{"type": "BertPreTokenizer"},
			"model":         config{"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": ids},
		}
	case "xlm-roberta":
		marks = []string{"<pad>", "<s>", "</s>", "<unk>"}
		var scored [][]any
		for id, token := range pieces([]string{"<s>", "<pad>", "</s>", "<unk>", "▁"}, "▁", "", e.vocabulary) {
			ids[token], scored = id, append(scored, []any{token, -3 - float64(id*id%257)/256})
		}
		file = config{
			"pre_tokenizer": config{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true},
			"model":         config{"type": "Unigram", "unk_id": ids["<unk>"], "vocab": scored},
		}
	default:
		marks = []string{turnToken, beginToken, endToken}
		v := newVocabulary(e.vocabulary)
		for id, token := range v.tokens {
			ids[token] = id
		}
		file = v.files()["tokenizer.json"]
	}
	settings := config{"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": []string{"input_ids", "attention_mask"}}
	added, special := []config{}, config{}
	for i, mark := range marks {
		settings[[]string{"pad_token", "bos_token", "eos_token", "unk_token"}[i]] = mark
		added = append(added, config{"id": ids[mark], "content": mark, "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
		special[mark] = config{"id": mark, "ids": []int{ids[mark]}, "tokens": []string{mark}}
	}
	item := func(kind, id string, segment int) config { return config{kind: config{"id": id, "type_id": segment}} }
	single := []config{item("SpecialToken", marks[1], 0), item("Sequence", "A", 0), item("SpecialToken", marks[2], 0)}
	second := []config{single[2], item("Sequence", "B", 0), single[2]}
	if e.modelType == "bert" {
		second = []config{item("Sequence", "B", 1), item("SpecialToken", marks[2], 1)}
		settings["model_input_names"] = []string{"input_ids", "token_type_ids", "attention_mask"}
	}
	if file["added_tokens"] == nil {
		file["version"], file["added_tokens"] = "1.0", added
	}
	file["post_processor"] = config{"type": "TemplateProcessing", "single": single, "pair": slices.Concat(single, second), "special_tokens": special}
	return map[string]config{"tokenizer.json": file, "tokenizer_config.json": settings}
}

// pieces fills a vocabulary with characters and then pairs of letters, each as a word's start and as a later part.
func pieces(first []string, start, inside string, size int) []string {
	const letters = "etaoinshrdlucmfwypvbgkqjxz"
	tokens := slices.Clone(first)
	for _, c := range letters + "0123456789.,:?" {
		tokens = append(tokens, start+string(c), inside+string(c))
	}
	for i := 0; len(tokens) < size; i++ {
		pair := string(letters[i/12]) + string(letters[i%12])
		tokens = append(tokens, start+pair, inside+pair)
	}
	return tokens[:size]
}
