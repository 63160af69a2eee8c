package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"

	"github.com/jacquard/jacquard/core/plugin"
)

// tokenizerFile is tokenizer.json.
type tokenizerFile struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    step         `json:"normalizer"`
	PreTokenizer  step         `json:"pre_tokenizer"`
	PostProcessor step         `json:"post_processor"`
	Model         struct {
		Type         string    `json:"type"`
		Vocabulary   tokenList `json:"vocab"`
		Merges       mergeList `json:"merges"`
		Unknown      tokenText `json:"unk_token"`
		ByteFallback bool      `json:"byte_fallback"`
		IgnoreMerges bool      `json:"ignore_merges"`
		WordPrefix   string    `json:"continuing_subword_prefix"`
		WordSuffix   string    `json:"end_of_word_suffix"`
		LongestWord  int       `json:"max_input_chars_per_word"`
		UnknownID    *int32    `json:"unk_id"`
	} `json:"model"`
}

// step is a normalizer, pre-tokenizer or post-processor. Each type uses a few of the fields.
type step struct {
	Type          string `json:"type"`
	Normalizers   []step `json:"normalizers"`
	PreTokenizers []step `json:"pretokenizers"`
	Processors    []step `json:"processors"`

	Pattern          struct{ String, Regex string } `json:"pattern"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
	Content          string                         `json:"content"`
	Prepend          string                         `json:"prepend"`
	Replacement      string                         `json:"replacement"`
	PrependScheme    string                         `json:"prepend_scheme"`
	IndividualDigits bool                           `json:"individual_digits"`
	AddPrefixSpace   *bool                          `json:"add_prefix_space"`
	UseRegex         *bool                          `json:"use_regex"`
	Split            *bool                          `json:"split"`

	CleanText    *bool  `json:"clean_text"`
	SplitHan     *bool  `json:"handle_chinese_chars"`
	Lowercase    *bool  `json:"lowercase"`
	StripAccents *bool  `json:"strip_accents"`
	StripLeft    bool   `json:"strip_left"`
	StripRight   bool   `json:"strip_right"`
	CharMap      []byte `json:"precompiled_charsmap"`

	Single    []templateItem `json:"single"`
	Pair      []templateItem `json:"pair"`
	Class     [2]any         `json:"cls"`
	Separator [2]any         `json:"sep"`
}

// on reads an option that is true unless the file says otherwise.
func on(option *bool) bool { return option == nil || *option }

// flatten lists the steps of a sequence, or the step itself.
func (s step) flatten() []step {
	if s.Type != "" && s.Type != "Sequence" {
		return []step{s}
	}
	var steps []step
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors) {
		steps = append(steps, inner.flatten()...)
	}
	return steps
}

// ends returns the tokens that a post-processor puts before and after every text, if any.
func (s step) ends() (opener, closer tokenText) {
	if single := s.templates()[0]; len(single) > 0 {
		return tokenText(single[0].SpecialToken.ID), tokenText(single[len(single)-1].SpecialToken.ID)
	}
	return "", ""
}

// describeRules refuses whatever it cannot reproduce, since a wrong tokenizer
// shows only as a model that is worse than it should be.
func (f *tokenizerFile) describeRules(md plugin.Metadata) error {
	// Older files do not name their model.
	switch kind := f.Model.Type; {
	case kind == "Unigram" || f.Model.Vocabulary.scores != nil:
		return f.describeUnigram(md)
	case kind == "WordPiece" || kind == "" && f.Model.LongestWord > 0:
		return f.describeWordPiece(md)
	case kind != "BPE" && kind != "":
		return fmt.Errorf("its %s model is not supported; BPE, WordPiece and Unigram are", kind)
	}
	if f.Model.WordPrefix != "" || f.Model.WordSuffix != "" {
		return errors.New("BPE that marks the ends or the insides of words is not supported")
	}
	md[keyIgnoreMerges] = f.Model.IgnoreMerges
	normalizers := slices.DeleteFunc(f.Normalizer.flatten(), func(s step) bool {
		if s.Type == "NFC" {
			md[keyNFC] = true
		}
		return s.Type == "NFC"
	})
	steps := slices.Concat(normalizers, f.PreTokenizer.flatten())
	if slices.ContainsFunc(steps, func(s step) bool { return s.Type == "ByteLevel" }) {
		return describeByteLevel(md, steps, f.Model.IgnoreMerges)
	}
	return describeSentencePiece(md, steps)
}

func describeSentencePiece(md plugin.Metadata, steps []step) error {
	md[keyModel], md[keyPre], md[keySpacePrefix] = modelSentencePiece, "default", false
	escaped := false
	for _, s := range steps {
		switch {
		case s.Type == "Prepend" && s.Prepend == metaSpace:
			md[keySpacePrefix] = true
		case s.Type == "Replace" && s.Pattern.String == " " && s.Content == metaSpace:
			escaped = true
		case s.Type == "Split" && s.Pattern.String == " " && escaped:
			// Gemma's, which finds no space left to split at.
		case s.Type == "Metaspace" && s.Replacement == metaSpace:
			escaped, md[keySplitAtSpaces] = true, on(s.Split)
			if on(s.AddPrefixSpace) && s.PrependScheme != "never" && md[keySpacePrefix] == false {
				md[keySpacePrefix], md[keyPrependScheme] = true, cmp.Or(s.PrependScheme, "always")
			}
		default:
			return unsupportedStep(s)
		}
	}
	if !escaped {
		return errors.New("it is neither byte-level BPE nor SentencePiece, which are the kinds supported")
	}
	return nil
}

func describeByteLevel(md plugin.Metadata, steps []step, wholeWords bool) error {
	var patterns []string
	for _, s := range steps {
		switch {
		case s.Type == "ByteLevel" && !on(s.AddPrefixSpace):
			if on(s.UseRegex) {
				patterns = append(patterns, gpt2Words)
			}
		case s.Type == "Digits" && s.IndividualDigits:
			patterns = append(patterns, digit)
		case s.Type == "Digits":
			patterns = append(patterns, digit+"+")
		case s.Type == "Punctuation" && s.Behavior == "Contiguous":
			patterns = append(patterns, punctuation)
		case s.Type == "Split" && (s.Behavior == "Isolated" || s.Behavior == "Removed" && s.Invert):
			// The second form drops what does not match, but its users match everything.
			patterns = append(patterns, s.Pattern.Regex)
		default:
			return unsupportedStep(s)
		}
	}
	var name string
	var known []string
	for _, pre := range slices.Backward(preTokenizers) {
		if slices.EqualFunc(pre.patterns, patterns, samePattern) && (name == "" || pre.wholeWords == wholeWords) {
			name = pre.names[0]
		}
		known = append(known, pre.names[0])
	}
	if name == "" {
		slices.Sort(known)
		return fmt.Errorf("its pre-tokenizer, which splits at %.400q, is not supported; these are: %v", patterns, known)
	}
	md[keyModel], md[keyPre] = modelByteLevel, name
	return nil
}

// samePattern overlooks how characters are escaped and classes are ordered.
func samePattern(a, b string) bool {
	const longest = 4096 // far above any of ours, and short enough to parse quickly
	if len(a) > longest || len(b) > longest {
		return false
	}
	x, errA := syntax.Parse(goSyntax(a), syntax.Perl)
	y, errB := syntax.Parse(goSyntax(b), syntax.Perl)
	return errA == nil && errB == nil && x.Equal(y)
}

func unsupportedStep(s step) error {
	return fmt.Errorf("its %q step is not supported with these options; use a GGUF of the model", s.Type)
}
