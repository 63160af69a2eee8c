package server

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/reply/sample"
)

// The limits of a request's parameters.
const (
	maxChoices     = 32
	maxTopLogProbs = 20
	maxStops       = 64
	maxStopLength  = 1024
	maxBias        = 100
)

// settings are what a chat and a completion have in common.
type settings struct {
	model             string
	stream, withUsage bool
	// n is how many choices each prompt gets.
	n int
	// seed is that of each prompt's first choice, or -1 for fresh draws.
	seed       int64
	generation jacquard.Generation
}

// readSettings follows OpenAI's ranges.
func readSettings(o *object, defaultTokens int) settings {
	s := settings{model: o.text("model"), stream: o.flag("stream", false), n: o.integer("n", 1, 1, maxChoices)}
	s.seed = get[int64](o, "seed", "an integer of 64 bits", -1)
	s.withUsage = o.child("stream_options").flag("include_usage", false)
	s.generation = jacquard.Generation{
		Sampling: readSampling(o), MaxTokens: readMaxTokens(o, defaultTokens), Stop: readStop(o), Schema: readFormat(o),
	}
	o.ignore("metadata", "store", "service_tier", "prediction",
		"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "id_slot")
	o.refuseUnless("n_probs", "0", "ask for logprobs")
	o.refuseUnless("grammar", `""`, "give a JSON Schema in response_format")
	return s
}

// choice is the generation for one of a prompt's choices, which must not all draw alike.
func (s *settings) choice(model Model, index int) jacquard.Generation {
	// What neither the request nor the model sets is as in OpenAI's API, or llama.cpp's.
	defaults := sample.Settings(model.Sampling()).Or(sample.Settings{Temperature: 1, RepeatLastN: sample.UsualLastN})
	g := s.generation
	g.KeepPrompt = index%s.n < s.n-1
	g.Sampling = jacquard.Sampling(sample.Settings(g.Sampling).Or(defaults))
	if s.seed != -1 {
		g.Sampling.Seed = sample.GivenSeed(s.seed + int64(index%s.n))
	}
	return g
}

func readMaxTokens(o *object, most int) int {
	for _, name := range []string{"n_predict", "max_tokens", "max_completion_tokens"} {
		most = get(o, name, "an integer", most)
		if most == 0 || most < -1 {
			o.fail(codeValue, name, "is %d, but must be 1 or more, or -1 for no limit", most)
		}
	}
	return max(most, 0)
}

// readSampling leaves at 0 what the request does not set.
func readSampling(o *object) jacquard.Sampling {
	number := func(name string, most float64) float64 {
		if !o.has(name) {
			return 0
		}
		return sample.Given(o.number(name, 0, 0, most))
	}
	count := func(name string) int {
		if !o.has(name) {
			return 0
		}
		return sample.Given(max(o.integer(name, 0, -1, math.MaxInt32), 0))
	}
	s := jacquard.Sampling{
		Temperature:      number("temperature", 2),
		TopK:             count("top_k"),
		TopP:             number("top_p", 1),
		MinP:             number("min_p", 1),
		RepeatPenalty:    number("repeat_penalty", 100),
		RepeatLastN:      count("repeat_last_n"),
		PresencePenalty:  o.number("presence_penalty", 0, -2, 2),
		FrequencyPenalty: o.number("frequency_penalty", 0, -2, 2),
		LogitBias:        readBias(o),
		IgnoreEOS:        o.flag("ignore_eos", false),
		DRYBreakers:      get[[]string](o, "dry_sequence_breakers", "a list of strings", nil),
	}
	if err := (sample.Settings{DRYBreakers: s.DRYBreakers}).Check(); err != nil {
		o.fail(codeValue, "dry_sequence_breakers", "is refused: %v", err)
	}
	for _, k := range sample.Knobs() {
		if !o.has(k.Name) {
			continue
		}
		if err := k.Give((*sample.Settings)(&s), get(o, k.Name, "a number", k.Usual)); err != nil {
			o.fail(codeValue, k.Name, "%v", err)
		}
	}
	// To the library these are no bound, where to a client a 0 is the tightest.
	if s.TopP == jacquard.Off {
		s.TopK = 1
	}
	if get(o, "repeat_last_n", "an integer", -1) == 0 {
		s.RepeatPenalty = jacquard.Off
	}
	return s
}

func readBias(o *object) map[int32]float32 {
	const kind = "an object from token ids to numbers"
	if !o.opens("logit_bias", kind, '{') {
		return nil
	}
	given := o.view("logit_bias").fields()
	if len(given) == 0 {
		return nil
	}
	bias := make(map[int32]float32, len(given))
	for _, key := range slices.Sorted(maps.Keys(given)) {
		// A key that is clipped is no number, and the error would hold a copy of it all.
		token, err := strconv.ParseInt(printable.Clip(key, 80), 10, 32)
		var value float64
		switch {
		case !given[key].decode(&value):
			o.fail(codeType, "logit_bias", "must be %s", kind)
		case err != nil || token < 0:
			o.fail(codeValue, "logit_bias", "has the key %s, which is not a token id", quote(key))
		case math.Abs(value) > maxBias:
			o.fail(codeValue, "logit_bias", "has %v for token %d, but must be from %d to %d", value, token, -maxBias, maxBias)
		}
		bias[int32(token)] = float32(value)
	}
	return bias
}

func readStop(o *object) []string {
	stop := slices.DeleteFunc(o.texts("stop", ""), func(s string) bool { return s == "" })
	if len(stop) > maxStops || slices.ContainsFunc(stop, func(s string) bool { return len(s) > maxStopLength }) {
		o.fail(codeValue, "stop", "may have at most %d strings of %d bytes", maxStops, maxStopLength)
	}
	return stop
}

// readFormat returns the schema of the reply, if it has one.
func readFormat(o *object) json.RawMessage {
	if !o.has("response_format") {
		return nil
	}
	format := o.child("response_format")
	defer format.refuseRest()
	format.require("type")
	switch format.oneOf("type", "text", "json_object", "json_schema") {
	case "json_object":
		if format.has("schema") { // llama.cpp's way
			return readSchema(format, "schema")
		}
		return json.RawMessage(`{"type":"object"}`)
	case "json_schema":
		format.require("json_schema")
		named := format.child("json_schema")
		named.require("schema")
		return readSchema(named, "schema")
	}
	return nil
}

// readSchema keeps the text as it is, since the order of properties is the order in which they are written.
func readSchema(o *object, name string) json.RawMessage {
	o.opens(name, "an object that holds a JSON Schema", '{')
	return o.raw(name)
}
