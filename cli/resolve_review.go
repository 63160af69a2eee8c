package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/matrix/matrixview"
	"github.com/jacquard/jacquard/internal/sys/atomicfile"
)

func (a *app) lintCommand() *cobra.Command {
	return a.withFiles(&cobra.Command{
		Use:               "lint [MATRIX]",
		Short:             "Find mistakes in the matrix and its overlays",
		Example:           "  resolve lint matrix.hcl\n  resolve lint --overlay mine.hcl",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: positional(filesEnding("hcl")),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && a.plan.matrix != "" {
				return usageError{errors.New("name the matrix once, with or without --matrix")}
			}
			a.plan.matrix = lo.FirstOr(args, a.plan.matrix)
			return a.lint()
		},
	})
}

func (a *app) lint() error {
	resolver, err := a.resolver()
	problems, broken := errors.AsType[matrix.Problems](err)
	if err == nil {
		problems = resolver.Matrix().Lint(resolver.Registry())
	} else if !broken {
		return err
	}
	err = a.show(append(matrix.Problems{}, problems...), func() {
		if len(problems) > 0 {
			fmt.Fprintf(a.Out, "%s\n\n", problems.Error())
			return
		}
		a.view.Note("No findings in %s.", strings.Join(lo.Map(resolver.Matrix().Sources(), func(s matrix.Source, _ int) string { return s.String() }), ", "))
	})
	if err == nil && len(problems) > 0 {
		return fmt.Errorf("lint has %d %s", len(problems), lo.Ternary(len(problems) == 1, "finding", "findings"))
	}
	return err
}

func (a *app) diffCommand() *cobra.Command {
	return a.withFiles(&cobra.Command{
		Use:   "diff [A B]",
		Short: "List the decisions that an edit changes, over every family and profile",
		Long: "List the decisions that an edit changes, over every family and profile.\n\n" +
			"A and B are matrix files, or \"builtin\". A B of +FILE is A with that overlay.\n" +
			"With neither, it lists what your overlays change.",
		Example:           "  resolve diff <(git show main:matrix.hcl) matrix.hcl\n  resolve diff builtin +overlay.hcl\n  resolve diff",
		ValidArgsFunction: positional(filesEnding("hcl"), filesEnding("hcl")),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 0 && len(args) != 2 {
				return errors.New("diff takes two matrices, or none")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error {
			before, after, err := a.sides(args)
			if err != nil {
				return err
			}
			changes, err := a.diff(before, after)
			_, broken := errors.AsType[matrix.Problems](err)
			if broken && len(args) > 0 && !strings.HasPrefix(args[1], "+") {
				return fmt.Errorf("%w\n\nBoth were read as whole matrices. For an overlay, write +FILE", err)
			} else if err != nil {
				return err
			}
			return a.show(changes, func() { a.view.Changes(changes) })
		},
	})
}

func (a *app) diff(before, after []jacquard.Option) ([]resolve.Change, error) {
	old, err := jacquard.NewResolver(a.baseOptions(before...)...)
	if err != nil {
		return nil, err
	}
	now, err := jacquard.NewResolver(a.baseOptions(after...)...)
	if err != nil {
		return nil, err
	}
	usual, err := jacquard.Resolve("", jacquard.WithEnvironment(nil), jacquard.WithDevice(matrix.CPU))
	if err != nil {
		return nil, err
	}
	return resolve.Diff(old, now, *usual.Run), nil
}

// sides returns the options for each side of a diff. Two named files are compared
// without the user's own overlays, so that every reviewer sees the same.
func (a *app) sides(args []string) (before, after []jacquard.Option, err error) {
	if len(args) == 0 {
		after, err = a.plan.options(a.env)
		return append(slices.Clone(after), jacquard.WithoutOverlays()), after, err
	}
	side := func(name string) []jacquard.Option {
		return []jacquard.Option{
			jacquard.WithEnvironment(nil),
			jacquard.WithMatrix(lo.Ternary(name == "builtin", "", name)),
			jacquard.WithOverlay(lo.Ternary(a.plan.noOverlay, nil, a.plan.overlays)...),
		}
	}
	if a.plan.matrix != "" {
		return nil, nil, usageError{errors.New("--matrix has no meaning beside two named matrices")}
	}
	if overlay, ok := strings.CutPrefix(args[1], "+"); ok {
		return side(args[0]), append(side(args[0]), jacquard.WithOverlay(overlay)), nil
	}
	return side(args[0]), side(args[1]), nil
}

func (a *app) gridCommand() *cobra.Command {
	var format, output string
	cmd := a.withFiles(&cobra.Command{
		Use:     "grid",
		Short:   "Show every feature against every family",
		Example: "  resolve grid\n  resolve grid --format html --output grid.html",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			switch strings.ToLower(format) {
			case "table":
				return a.page(output, func(g *matrixview.Grid, w io.Writer) error {
					matrixview.Terminal{Out: w, Color: a.view.Color && output == ""}.Grid(g)
					return nil
				})
			case "markdown", "md":
				return a.page(output, func(g *matrixview.Grid, w io.Writer) error { g.Markdown(w); return nil })
			case "html":
				return a.page(output, (*matrixview.Grid).HTML)
			}
			return usageError{fmt.Errorf("--format is %q, but must be table, markdown or html", format)}
		},
	})
	cmd.Flags().StringVar(&format, "format", "table", "table, markdown or html")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `FILE`")
	return cmd
}

func (a *app) switchesCommand() *cobra.Command {
	var output string
	cmd := a.withFiles(&cobra.Command{
		Use:     "switches",
		Short:   "List every variable and parameter, in Markdown",
		Example: "  resolve switches\n  resolve switches --output switches.md",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return usageError{errors.New(`switches has no JSON form; "explain FEATURE --json" lists a feature's`)}
			}
			return a.page(output, func(g *matrixview.Grid, w io.Writer) error { g.Switches(w); return nil })
		},
	})
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `FILE`")
	return cmd
}

// page renders the grid to a file, or to standard output if none is named.
func (a *app) page(output string, render func(*matrixview.Grid, io.Writer) error) error {
	resolver, err := a.resolver()
	if err != nil {
		return err
	}
	grid, err := matrixview.NewGrid(resolver)
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if a.json {
		err = (&app{IO: IO{Out: &page}}).printJSON(grid)
	} else {
		err = render(grid, &page)
	}
	if err != nil {
		return err
	}
	write := func(w io.Writer) error {
		_, err := page.WriteTo(w)
		return err
	}
	if output == "" {
		return write(a.Out)
	}
	if err := atomicfile.CheckNotInput(output, a.plan.files(a.env)...); err != nil {
		return usageError{err}
	}
	return atomicfile.Write(output, write)
}
