package textfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachFormDecodesAndIsWrittenBack(t *testing.T) {
	for _, stored := range []string{
		"aé\n", "aé\r\n", "aé\r", "\xef\xbb\xbfaé\n", "a\xe9\r\n",
		"\xff\xfea\x00\xe9\x00\r\x00\n\x00", "\xfe\xff\x00a\x00\xe9\x00\n", "a\x00\xe9\x00\n\x00", "\x00a\x00\xe9\x00\n",
	} {
		text, form, err := Decode([]byte(stored))
		require.NoError(t, err)
		assert.Equal(t, "aé\n", string(text), "%q", stored)
		again, err := form.Encode(text)
		require.NoError(t, err)
		assert.Equal(t, stored, string(again))
	}
}

func TestReadStopsPastTheLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "long")
	require.NoError(t, os.WriteFile(path, []byte("0123456789"), 0o600))
	data, err := Read(path, 4)
	require.NoError(t, err)
	assert.Equal(t, "01234", string(data))
}
