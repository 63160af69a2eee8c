package textstream

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// stream writes input in pieces, cutting after byte i where bit i of cuts is set.
func stream(t *testing.T, input string, cuts uint64, stops []string) (text string, stopped bool) {
	t.Helper()
	s, start := New(stops), 0
	for i := range len(input) {
		if cuts>>(i%64)&1 == 1 || i == len(input)-1 {
			var chunk string
			chunk, stopped = s.Write([]byte(input[start : i+1]))
			require.True(t, utf8.ValidString(chunk), "chunk %q", chunk)
			text, start = text+chunk, i+1
		}
	}
	return text + s.Flush(), stopped
}

func TestEverySplit(t *testing.T) {
	for name, c := range map[string]struct {
		input, want string
		stops       []string
		stopped     bool
	}{
		"characters of every width": {input: "aé€😀z", want: "aé€😀z"},
		"stop across tokens":        {input: "hi</s>more", stops: []string{"</s>"}, want: "hi", stopped: true},
		"stop at the start":         {input: "ENDx", stops: []string{"END"}, stopped: true},
		"stop of wide characters":   {input: "日本語。", stops: []string{"本語"}, want: "日", stopped: true},
		"same lead byte as a stop":  {input: "aèb", stops: []string{"aé"}, want: "aèb"},
		"false start":               {input: "aaabaabac", stops: []string{"aabac"}, want: "aaab", stopped: true},
		"unfinished stop":           {input: "one EN", stops: []string{"END"}, want: "one EN"},
		"first to be completed":     {input: "xabcd", stops: []string{"abcd", "bc"}, want: "xa", stopped: true},
		"longest of a tie":          {input: "xabc", stops: []string{"bc", "abc"}, want: "x", stopped: true},
		"stops that cannot match":   {input: "é", stops: []string{"", "\xa9"}, want: "é"},
		"stray bytes":               {input: "a\xff\xe2\x82b", want: "a\ufffd\ufffd\ufffdb"},
		"last character cut short":  {input: "a\xf0\x9f", want: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			for cuts := range uint64(1) << (len(c.input) - 1) {
				text, stopped := stream(t, c.input, cuts, c.stops)
				require.Equal(t, c.want, text, "cuts %b", cuts)
				require.Equal(t, c.stopped, stopped, "cuts %b", cuts)
			}
		})
	}
}

func TestHoldsBackOnlyWhatMayStop(t *testing.T) {
	s := New([]string{"<end>"})
	for _, step := range [][2]string{{"a <e", "a "}, {"n", ""}, {"x<", "<enx"}, {"\xc3", ""}, {"\xa9", "<é"}} {
		text, stopped := s.Write([]byte(step[0]))
		require.Equal(t, step[1], text)
		require.False(t, stopped)
	}
}

func FuzzStream(f *testing.F) {
	f.Add("naïve \xff text. STOP here", "STOP", uint64(0x5555))
	f.Fuzz(func(t *testing.T, input, stop string, cuts uint64) {
		input += "." // so that no character is left unfinished
		want, found := string([]rune(input)), false
		if stop != "" && utf8.ValidString(stop) {
			want, _, found = strings.Cut(want, stop)
		}
		text, stopped := stream(t, input, cuts, []string{stop})
		require.Equal(t, want, text)
		require.Equal(t, found, stopped)
	})
}
