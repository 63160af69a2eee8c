package tokenizer

import (
	"errors"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/plugin"
)

// This file reads the parts of a tokenizer.json that only embedding models have.

func (f *tokenizerFile) describeWordPiece(md plugin.Metadata) error {
	steps := slices.Concat(f.Normalizer.flatten(), f.PreTokenizer.flatten())
	if len(steps) != 2 || steps[0].Type != "BertNormalizer" || !on(steps[0].CleanText) || steps[1].Type != "BertPreTokenizer" ||
		f.Model.WordPrefix == "" || f.Model.LongestWord != longestWord {
		return errors.New("WordPiece is supported only with BERT's own rules for cleaning a text and cutting it into words")
	}
	bert := steps[0]
	lowercase := on(bert.Lowercase)
	if lowercase && slices.ContainsFunc(f.AddedTokens, func(t addedToken) bool { return t.Normalized && !t.Special }) {
		return errors.New("added tokens that match in either case are not supported")
	}
	md[keyModel], md[keyPre] = modelWordPiece, "default"
	md[keyLowercase], md[keyStripAccents], md[keySplitHan] = lowercase, lowercase, on(bert.SplitHan)
	if bert.StripAccents != nil {
		md[keyStripAccents] = *bert.StripAccents
	}
	return nil
}

// markWordStarts respells a WordPiece vocabulary as a GGUF has it.
func (v *vocabulary) markWordStarts(inside string) {
	for id, text := range v.tokens {
		if v.types[id] != typeNormal {
			continue
		}
		if rest, ok := strings.CutPrefix(text, inside); ok {
			v.tokens[id] = rest
		} else {
			v.tokens[id] = metaSpace + text
		}
	}
}

func (f *tokenizerFile) describeUnigram(md plugin.Metadata) error {
	if f.Model.ByteFallback || f.Model.UnknownID == nil {
		return errors.New("a Unigram model is supported only with an unknown token, and no fallback on bytes")
	}
	var trimmed, collapsed, split, escaped bool
	for i, s := range slices.Concat(f.Normalizer.flatten(), f.PreTokenizer.flatten()) {
		switch {
		case escaped:
			return unsupportedStep(s)
		case s.Type == "Precompiled" && i == 0:
			if len(s.CharMap) > 0 {
				md[keyCharMap] = s.CharMap
			}
		case s.Type == "Strip" && s.StripRight && !s.StripLeft:
			trimmed = true
		case s.Type == "Replace" && s.Pattern.Regex == " {2,}" && (s.Content == " " || s.Content == metaSpace && trimmed):
			collapsed = true
		case s.Type == "WhitespaceSplit":
			split = true
		case s.Type == "Metaspace" && s.Replacement == metaSpace && on(s.AddPrefixSpace) && on(s.Split) &&
			(s.PrependScheme == "" || s.PrependScheme == "always"):
			escaped = true
		default:
			return unsupportedStep(s)
		}
	}
	switch {
	case !escaped || trimmed && !collapsed && !split:
		return errors.New("a Unigram model is supported only with SentencePiece's rules for spaces")
	case split:
		md[keySpaces] = spacesSplit
	case trimmed:
		md[keySpaces] = spacesTrimmed
	case collapsed:
		md[keySpaces] = spacesCollapsed
	default:
		md[keySpaces] = spacesKept
	}
	md[keyModel], md[keyPre], md[keySpacePrefix], md[keyRemoveSpaces] = modelUnigram, "default", true, split || collapsed
	return nil
}

// templateItem is a token or a text in a post-processor's template.
type templateItem struct {
	SpecialToken, Sequence struct {
		ID   string
		Type int `json:"type_id"`
	}
}

func tokenItem(text string, kind int) (item templateItem) {
	item.SpecialToken.ID, item.SpecialToken.Type = text, kind
	return item
}

func textItem(name string, kind int) (item templateItem) {
	item.Sequence.ID, item.Sequence.Type = name, kind
	return item
}

// templates returns a post-processor's for one text and for two. They are empty if it has none.
func (s step) templates() [2][]templateItem {
	for _, p := range s.flatten() {
		if len(p.Single) > 0 {
			return [2][]templateItem{p.Single, p.Pair}
		}
		class, _ := p.Class[0].(string)
		separator, _ := p.Separator[0].(string)
		single := []templateItem{tokenItem(class, 0), textItem("A", 0), tokenItem(separator, 0)}
		switch p.Type {
		case "BertProcessing":
			return [2][]templateItem{single, append(single[:3:3], textItem("B", 1), tokenItem(separator, 1))}
		case "RobertaProcessing":
			return [2][]templateItem{single, append(single[:3:3], single[2], textItem("B", 0), single[2])}
		}
	}
	return [2][]templateItem{}
}

// describeFrames keeps the templates under our own keys, and says what it can of them under GGUF's.
func (f *folder) describeFrames(md plugin.Metadata, v *vocabulary) {
	var frames [2][]int32
	for i, template := range f.tokenizer.PostProcessor.templates() {
		for _, item := range template {
			if item.SpecialToken.Type+item.Sequence.Type > 0 && !slices.Contains(frames[i], secondType) {
				frames[i] = append(frames[i], secondType)
			}
			id, known := v.ids[item.SpecialToken.ID]
			switch {
			case item.Sequence.ID == "A":
				id = firstText
			case item.Sequence.ID == "B":
				id = secondText
			case !known:
				return // as when a fine-tune has renamed its BOS; GGUF's own keys then make the frames
			}
			frames[i] = append(frames[i], id)
		}
		if holdsTexts(frames[i], i+1) {
			md[keyFrames[i]] = frames[i]
		}
	}
	single, pair := frames[0], frames[1]
	if len(single) > 0 && single[len(single)-1] >= 0 {
		end := single[len(single)-1]
		md[keyAddEOS], md[keySeparator] = true, uint32(end)
		md[keyAddSeparator] = len(pair) > len(single) && pair[len(single)] == end
	}
}
