package gguf

// GGUF's keys for how a model is meant to be sampled.
const (
	KeyTemperature   = "general.sampling.temp"
	KeyTopK          = "general.sampling.top_k"
	KeyTopP          = "general.sampling.top_p"
	KeyMinP          = "general.sampling.min_p"
	KeyRepeatPenalty = "general.sampling.penalty_repeat"
	KeyRepeatLastN   = "general.sampling.penalty_last_n"
	KeySuppressed    = "tokenizer.ggml.suppress_tokens"
	KeySequence      = "general.sampling.sequence"
)

// Our own keys, for what a generation_config.json says and GGUF has none for.
const (
	KeySuppressedFirst = "tokenizer.jacquard.begin_suppress_tokens"
	// KeyBadWords has each word's tokens, followed by [WordEnd].
	KeyBadWords = "tokenizer.jacquard.bad_words_ids"
	// KeyUnsupported has the names of the settings that would change a reply, but that no step here takes.
	KeyUnsupported = "jacquard.sampling.unsupported"
)

// WordEnd is no token's id.
const WordEnd = -1
