package cli_test

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

type vector struct {
	Index, Tokens int
	Truncated     bool
	Embedding     []float32
}

func TestEmbedGivesAVectorForEachLineHoweverTheyWereSaved(t *testing.T) {
	embed := []string{"embed", "-m", testmodel.Encoder(t, "bert")}
	want := linesOf[vector](t, "", append(embed, "a b", "", "c")...)
	require.Len(t, want, 3)
	assert.Equal(t, want, linesOf[vector](t, "a b\n\nc", embed...))
	file := filepath.Join(t.TempDir(), "lines.txt")
	require.NoError(t, os.WriteFile(file, lo.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte("a b\r\n\r\nc\r\n"))), 0o600))
	assert.Equal(t, want, linesOf[vector](t, "", append(embed, "-f", file)...))

	many := linesOf[vector](t, strings.Repeat("a b\nc\n", 300), embed...)
	require.Len(t, many, 600)
	assert.Equal(t, vector{599, want[2].Tokens, false, want[2].Embedding}, many[599])
}

func TestEmbedNamesTheLineThatIsTooLongAndKeepsThoseBefore(t *testing.T) {
	embed, input := []string{"embed", "--no-overlay", "-m", testmodel.Encoder(t, "bert")}, "a\nb\n"+strings.Repeat("c ", 5000)+"\nd\n"
	o := jacquardWith(t, input, embed...)
	assert.Equal(t, []int{1, 2}, []int{o.status, strings.Count(o.out, "\n")})
	assert.Regexp(t, `line 3 is longer than the \d+ tokens .* --truncate`, o.err)
	assert.Equal(t, []bool{false, false, true, false}, lo.Map(linesOf[vector](t, input, append(embed, "--truncate")...), func(v vector, _ int) bool { return v.Truncated }))
	assert.Contains(t, jacquardWith(t, "", "embed", "--no-overlay", "-m", testmodel.GGUF(t, "llama", dtype.F16)).err, "it generates text")
}

func TestEmbedAnswersEachLineBeforeTheNextComes(t *testing.T) {
	in, write := io.Pipe()
	read, out := io.Pipe()
	args, status := []string{"embed", "--no-overlay", "-m", testmodel.Encoder(t, "bert")}, make(chan int)
	go func() { status <- cli.Jacquard(t.Context(), args, cli.IO{In: in, Out: out, Err: t.Output()}) }()
	answers := bufio.NewReader(read)
	for _, start := range []string{`{"index":0,`, `{"index":1,`} {
		lo.Must(io.WriteString(write, "a\n"))
		assert.Contains(t, lo.Must(answers.ReadString('\n')), start)
	}
	require.NoError(t, write.Close())
	assert.Zero(t, <-status)
}
