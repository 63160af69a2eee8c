// Package textfile reads text as editors save it, and writes it back the same way.
package textfile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// Read returns a file's first limit+1 bytes, so that the caller can refuse a
// larger file, or an endless one, without holding it.
func Read(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	return data, errors.Join(err, f.Close())
}

// Form is how a file's text is stored.
type Form struct {
	encoding encoding.Encoding
	newline  string
}

// Decode returns the text in UTF-8, with no byte order mark and with "\n" ending
// each line. What is neither UTF-8 nor UTF-16 is taken to be Windows-1252.
func Decode(data []byte) ([]byte, Form, error) {
	form := Form{detect(data), "\n"}
	text, err := form.encoding.NewDecoder().Bytes(data)
	if i := bytes.IndexAny(text, "\r\n"); i >= 0 && text[i] == '\r' {
		form.newline = "\r"
		if bytes.HasPrefix(text[i:], []byte("\r\n")) {
			form.newline = "\r\n"
		}
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), form, err
}

// Encode is the inverse of Decode.
func (f Form) Encode(text []byte) ([]byte, error) {
	return f.encoding.NewEncoder().Bytes(bytes.ReplaceAll(text, []byte("\n"), []byte(f.newline)))
}

func detect(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case len(data) > 1 && data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(data) > 1 && data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case utf8.Valid(data):
		return encoding.Nop
	}
	return charmap.Windows1252
}
