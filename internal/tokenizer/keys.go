package tokenizer

// GGUF's keys.
const (
	keyModel        = "tokenizer.ggml.model"
	keyPre          = "tokenizer.ggml.pre"
	keyTokens       = "tokenizer.ggml.tokens"
	keyTypes        = "tokenizer.ggml.token_type"
	keyScores       = "tokenizer.ggml.scores"
	keyMerges       = "tokenizer.ggml.merges"
	keyBOS          = "tokenizer.ggml.bos_token_id"
	keyEOS          = "tokenizer.ggml.eos_token_id"
	keyEOT          = "tokenizer.ggml.eot_token_id"
	keyEOM          = "tokenizer.ggml.eom_token_id"
	keyUnknown      = "tokenizer.ggml.unknown_token_id"
	keyPadding      = "tokenizer.ggml.padding_token_id"
	keyAddBOS       = "tokenizer.ggml.add_bos_token"
	keyAddEOS       = "tokenizer.ggml.add_eos_token"
	keyClass        = "tokenizer.ggml.cls_token_id"
	keySeparator    = "tokenizer.ggml.seperator_token_id" // GGUF's spelling
	keyAddSeparator = "tokenizer.ggml.add_sep_token"
	keyLowercase    = "tokenizer.ggml.normalizer.lowercase"
	keyStripAccents = "tokenizer.ggml.normalizer.strip_accents"
	keyCharMap      = "tokenizer.ggml.precompiled_charsmap"
	keyRemoveSpaces = "tokenizer.ggml.remove_extra_whitespaces"
	keySpacePrefix  = "tokenizer.ggml.add_space_prefix"
	keyChatTemplate = "tokenizer.chat_template"
)

// What a tokenizer.json says and GGUF has no key for. Import writes these, and
// other programs ignore them.
const (
	// keyImported selects the published rules where llama.cpp's only come close.
	keyImported      = "tokenizer.jacquard.imported"
	keyNFC           = "tokenizer.jacquard.nfc"
	keyIgnoreMerges  = "tokenizer.jacquard.ignore_merges"
	keyPrependScheme = "tokenizer.jacquard.prepend_scheme"
	keySplitAtSpaces = "tokenizer.jacquard.split_at_spaces"
	keyEndIDs        = "tokenizer.jacquard.end_token_ids"
	keyStripLeftIDs  = "tokenizer.jacquard.lstrip_token_ids"
	keyStripRightIDs = "tokenizer.jacquard.rstrip_token_ids"
	keySplitHan      = "tokenizer.jacquard.split_han"
	keySpaces        = "tokenizer.jacquard.spaces"
)

// keyFrames has the frames of an input, for one text and for two.
var keyFrames = [2]string{"tokenizer.jacquard.single_frame", "tokenizer.jacquard.pair_frame"}

// The values of keyModel.
const (
	modelByteLevel     = "gpt2"
	modelSentencePiece = "llama"
	modelGemma4        = "gemma4"
	modelWordPiece     = "bert"
	modelUnigram       = "t5"
)

// The values of keyTypes.
const (
	typeNormal int32 = 1 + iota
	typeUnknown
	typeControl     // matched in text only on request, and never shown
	typeUserDefined // always matched in text, and shown
	typeUnused
	typeByte
)

// none stands for a token that the vocabulary does not have.
const none int32 = -1
