package doctor

import (
	"cmp"
	"context"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/jacquard/jacquard/internal/diag/printable"
)

// pathLike is a word with a slash or a backslash in it. No name of a node or a feature has one.
var pathLike = regexp.MustCompile(`[^\s"'()=]*[^\s"'()=][/\\][^\s"'()]*|[/\\][^\s"'()]+`)

// redact takes paths out of all that a plugin, the system or the user has worded, and makes it safe to print.
func (r *Report) redact(private []string) {
	// The known ones may have blanks in them, and one may begin with another.
	private = slices.SortedFunc(slices.Values(private), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	clean := func(text *string) {
		for _, path := range private {
			if strings.ContainsAny(path, `/\.`) && strings.Trim(path, `/\.`) != "" {
				*text = strings.ReplaceAll(*text, path, "<path>")
			}
		}
		*text = printable.Line(pathLike.ReplaceAllString(*text, "<path>"))
	}
	for _, f := range r.Findings {
		for i := range f.Tensors {
			clean(&f.Tensors[i].Tensor)
		}
		if d := f.Difference; d != nil {
			clean(&d.Failure)
			clean(&d.Node)
			clean(&d.PlainNode)
		}
	}
	for i := range r.Notes {
		clean(&r.Notes[i])
	}
	for _, f := range r.Features {
		for name, value := range f.Params {
			if text, ok := value.(string); ok {
				clean(&text)
				f.Params[name] = text
			}
		}
	}
}

// collector keeps one of each warning, though the model is loaded many times.
type collector struct {
	mutex sync.Mutex
	lines []string
}

func (*collector) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (c *collector) WithAttrs([]slog.Attr) slog.Handler             { return c }
func (c *collector) WithGroup(string) slog.Handler                  { return c }

func (c *collector) Handle(_ context.Context, record slog.Record) error {
	line := record.Message
	record.Attrs(func(a slog.Attr) bool {
		line += "; " + a.String()
		return true
	})
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !slices.Contains(c.lines, line) {
		c.lines = append(c.lines, line)
	}
	return nil
}
