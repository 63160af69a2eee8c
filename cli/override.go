package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

// overrideFlag holds the values of --override-kv.
type overrideFlag []string

func (f *overrideFlag) register(flags *pflag.FlagSet) {
	flags.StringArrayVar((*[]string)(f), "override-kv", nil,
		"override the model's metadata, as `KEY=TYPE:VALUE` with a TYPE of int, float, bool or str; may be repeated, or joined by commas")
}

// nextOverride is a comma that starts another override. Any other may be part of a chat template.
var nextOverride = regexp.MustCompile(`,[\w.-]+=\w+:`)

func (f *overrideFlag) options() (options []jacquard.Option, err error) {
	for _, list := range *f {
		start := 0
		for _, comma := range append(nextOverride.FindAllStringIndex(list, -1), []int{len(list)}) {
			item := list[start:comma[0]]
			key, value, err := parseOverride(item)
			if err != nil {
				return nil, usageError{fmt.Errorf("--override-kv is %q, but %w", item, err)}
			}
			options, start = append(options, jacquard.WithMetadata(key, value)), comma[0]+1
		}
	}
	return options, nil
}

func parseOverride(item string) (key string, value any, err error) {
	key, typed, _ := strings.Cut(item, "=")
	kind, text, whole := strings.Cut(typed, ":")
	if key == "" || !whole {
		return "", nil, errors.New("must have the form KEY=TYPE:VALUE, as in tokenizer.ggml.add_bos_token=bool:false")
	}
	valid := true
	switch kind {
	case "int":
		value, err = strconv.Atoi(text)
	case "float":
		value, err = strconv.ParseFloat(text, 64)
	case "bool":
		value, valid, err = environ.ParseBool(text)
	case "str":
		value = text
	default:
		return "", nil, errors.New("its type must be int, float, bool or str")
	}
	if err != nil || !valid {
		return "", nil, fmt.Errorf("%q is no %s", text, kind)
	}
	return key, value, nil
}
