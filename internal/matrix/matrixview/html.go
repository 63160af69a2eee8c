package matrixview

import (
	_ "embed" // for the page's template
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/jacquard/jacquard/internal/diag/printable"
)

//go:embed grid.html.tmpl
var pageTemplate string

// HTML writes the grid as one page that needs no other file and runs no script.
// A cell opens its rules and their evidence.
func (g *Grid) HTML(w io.Writer) error {
	page, err := template.New("grid").Funcs(template.FuncMap{
		"text": printable.Line, "join": strings.Join, "nature": declaredTraits, "evidence": evidence,
		"status": statusText, "onOff": onOff, "assignments": assignments[any],
		"id": func(vendor, column, feature int) string { return fmt.Sprintf("c%d-%d-%d", vendor, column, feature) },
		"isLink": func(f field) bool {
			return f.Label == "Source" && strings.HasPrefix(f.Text, "https://") && !strings.Contains(f.Text, " ")
		},
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{"Files": g.Files, "About": g.about, "Vendors": g.vendors()})
}
