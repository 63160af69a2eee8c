package pattern

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func compile(source string) (*Language, error) {
	budget := Budget(1 << 20)
	return Compile(source, &budget)
}

var patterns = []string{
	``, `^$`, `a`, `^a|b$`, `^(ab)*$`, `a{2,3}b`, `^[^a]\d?$`, `^.é$`, `(?i)^aÉ`, `$a`, `(^a|b)1`, `^(a*)*$`, `[Aa]$`, `^\pL+$`, `a\z|\A1`,
}

func TestEveryShortStringAgainstRegexp(t *testing.T) {
	texts := []string{""}
	for i := 0; len([]rune(texts[i])) < 4; i++ {
		for _, r := range "abA1é\n\x00" {
			texts = append(texts, texts[i]+string(r))
		}
	}
	for _, source := range patterns {
		language, err := compile(source)
		require.NoError(t, err, source)
		oracle := regexp.MustCompile(source)
		for _, text := range texts {
			require.Equal(t, oracle.MatchString(text), language.Has(text), "%s on %q", source, text)
		}
	}
}

func TestWhatGoLacks(t *testing.T) {
	for source, texts := range map[string]map[string]bool{
		`^(?!\.)(?!.*\.\.)[a.]+@$`:   {"a.a@": true, ".a@": false, "a..a@": false},
		`^(?=.*\d)(?=.*[)a]).{3}$`:   {"a1x": true, "1x)": true, "abc": false, "a1": false},
		`^(?!^[-+.]*$)[+-]?\d*\.?$`:  {"-1.": true, "-.": false, "": false},
		`^\u00e9\u{1F600}\\u0041\/$`: {`é😀\u0041/`: true},
		`^\S.$`:                      {"ab": true, "\u00a0b": false, "a\r": false, "a\u2028": false},
	} {
		language, err := compile(source)
		require.NoError(t, err, source)
		for text, want := range texts {
			assert.Equal(t, want, language.Has(text), "%s on %q", source, text)
		}
	}
	for _, source := range []string{`^(?=a`, `^(?!a)*b`, `(a)\1`, `(?<=a)b`, `(?m)^a`, `(a{1000}){1000}`, strings.Repeat("a", maxSource+1)} {
		_, err := compile(source)
		assert.Error(t, err, source)
	}
}

func FuzzPattern(f *testing.F) {
	for _, source := range patterns {
		f.Add(source, "ab1")
	}
	f.Fuzz(func(t *testing.T, source, text string) {
		language, err := compile(source)
		oracle, oracleErr := regexp.Compile(source)
		if err == nil && oracleErr == nil && !strings.Contains(source, `\u`) && language.Has(text) {
			require.True(t, oracle.MatchString(text))
		}
	})
}
