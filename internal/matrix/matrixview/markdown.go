package matrixview

import (
	"fmt"
	"io"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/diag/printable"
)

// Markdown writes the grid as a page with a table for each vendor.
func (g *Grid) Markdown(w io.Writer) {
	fmt.Fprintf(w, "# Features by family\n\nWhat the rules of %s say, with no switch set.\n%s\n", escape(strings.Join(g.Files, ", ")), legend)
	for _, columns := range g.vendors() {
		fmt.Fprintf(w, "\n## %s\n\n", escape(columns[0].Vendor))
		markdownHeader(w, append([]string{"Feature"}, lo.Map(columns, func(c Column, _ int) string { return escape(c.Title) })...)...)
		for i, name := range g.Features {
			markdownRow(w, append([]string{code(name)}, lo.Map(columns, func(column Column, _ int) string {
				c := column.Cells[i]
				return c.mark() + lo.Ternary(c.State == "none", "", ", "+c.Standing())
			})...)...)
		}
	}
}

// Switches writes every feature's variables and parameters as a Markdown page.
func (g *Grid) Switches(w io.Writer) {
	fmt.Fprint(w, "# Switches\n\n"+
		"A truth value is `1` or `0`, `true` or `false`, `on` or `off`, `yes` or `no`, in any letter case. Empty is unset.\n"+
		"A flag beats a variable, and a variable beats the rules. At one level, off beats on.\n\n## For every feature\n\n")
	markdownHeader(w, "Flag", "Variable", "Effect")
	markdownRow(w, "`--enable NAMES`", "`JACQUARD_ENABLE`", "turns on the features named, separated by commas; `all` is every exact one")
	markdownRow(w, "`--disable NAMES`", "`JACQUARD_DISABLE`", "turns them off; `all` leaves the plain graph")
	markdownRow(w, "`--set FEATURE.PARAM=VALUE`", "", "sets a parameter")
	markdownRow(w, "`--overlay FILE`", "`JACQUARD_OVERLAY`", "puts files ahead of the matrix; the variable is a list like `PATH`")
	markdownRow(w, "`--no-overlay`", "", "skips every overlay")
	markdownRow(w, "`--matrix FILE`", "", "reads a file in place of the built-in matrix")
	markdownRow(w, "", "`JACQUARD_CPU_ISA`", "caps the instruction set, and with it the CPU's family")

	fmt.Fprint(w, "\n## For one feature\n\n")
	markdownHeader(w, "Feature", "Variable", "Effect", "What the feature does")
	for _, e := range g.about {
		for i, s := range e.Switches {
			markdownRow(w, code(e.Decision.Feature), code(s.Variable), escape(s.Effect), lo.Ternary(i == 0, escape(join(". ", e.Summary, nature(e))), ""))
		}
	}

	fmt.Fprint(w, "\n## Parameters\n\n")
	markdownHeader(w, "Parameter", "Default", "Takes", "Meaning")
	for _, e := range g.about {
		for _, p := range e.Params {
			markdownRow(w, code(e.Decision.Feature+"."+p.Name), escape(fmt.Sprint(p.Default)), escape(p.Takes), escape(p.Summary))
		}
	}
}

func markdownHeader(w io.Writer, titles ...string) {
	markdownRow(w, titles...)
	fmt.Fprintf(w, "|%s\n", strings.Repeat("---|", len(titles)))
}

func markdownRow(w io.Writer, cells ...string) {
	fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
}

// escape keeps text from being read as Markdown or HTML. An underscore inside a
// word marks nothing, and is left for those who read the source.
func escape(s string) string {
	return strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "[", `\[`, "]", `\]`, "|", `\|`, "~", `\~`,
		" _", ` \_`, "_ ", `\_ `, "<", "&lt;", ">", "&gt;", "&", "&amp;").Replace(printable.Line(s))
}

func code(s string) string {
	if escaped := escape(s); escaped != s {
		return escaped
	}
	return "`" + s + "`"
}
