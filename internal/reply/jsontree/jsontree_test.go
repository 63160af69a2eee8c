package jsontree

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOrderAndSpellingAreKept(t *testing.T) {
	value, err := Parse([]byte("\ufeff" + `{"z": 0, "a": [1.50, 1e3, null, true, {}], "z": "<\u00e9\u0001\n>"}` + "\r\n"))
	require.NoError(t, err)
	require.Equal(t, `{"z":"<é\u0001\n>","a":[1.50,1e3,null,true,{}]}`, Spell(value)) //nolint:testifylint // the spelling is the point
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"a": [1, "\ud800"], "a": {}}`, `[1] 2`, `{"a"}`, strings.Repeat("[", 65) + strings.Repeat("]", 65)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want, got any
		if json.Unmarshal(text, &want) != nil {
			return
		}
		value, err := Parse(text)
		if err != nil {
			require.ErrorContains(t, err, "limit of 64")
			return
		}
		require.NoError(t, json.Unmarshal([]byte(Spell(value)), &got))
		require.Equal(t, want, got)
	})
}
