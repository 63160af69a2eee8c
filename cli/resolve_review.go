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

func (r *resolveApp) lintCommand() *cobra.Command {
	return r.withFiles(&cobra.Command{
		Use:               "lint [MATRIX]",
		Short:             "Find mistakes in the matrix and its overlays",
		Example:           "  resolve lint matrix.hcl\n  resolve lint --overlay mine.hcl",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: positional(filesEnding("hcl")),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && r.plan.matrix != "" {
				return usageError(errors.New("name the matrix once, with or without --matrix"))
			}
			r.plan.matrix = lo.FirstOr(args, r.plan.matrix)
			return r.lint()
		},
	})
}

func (r *resolveApp) lint() error {
	resolver, err := r.resolver()
	problems, broken := errors.AsType[matrix.Problems](err)
	if err == nil {
		problems = resolver.Matrix().Lint(resolver.Registry())
	} else if !broken {
		return err
	}
	err = r.show(append(matrix.Problems{}, problems...), func() {
		if len(problems) > 0 {
			fmt.Fprintf(r.Out, "%s\n\n", problems.Error())
			return
		}
		r.view.Note("No findings in %s.", strings.Join(lo.Map(resolver.Matrix().Sources(), func(s matrix.Source, _ int) string { return s.String() }), ", "))
	})
	if err == nil && len(problems) > 0 {
		return fmt.Errorf("lint has %d %s", len(problems), lo.Ternary(len(problems) == 1, "finding", "findings"))
	}
	return err
}

func (r *resolveApp) diffCommand() *cobra.Command {
	return r.withFiles(&cobra.Command{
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
			before, after, err := r.sides(args)
			if err != nil {
				return err
			}
			changes, err := r.diff(before, after)
			if _, broken := errors.AsType[matrix.Problems](err); broken && len(args) > 0 && !strings.HasPrefix(args[1], "+") {
				return fmt.Errorf("%w\n\nBoth were read as whole matrices. For an overlay, write +FILE", err)
			} else if err != nil {
				return err
			}
			return r.show(changes, func() { r.view.Changes(changes) })
		},
	})
}

func (r *resolveApp) diff(before, after []jacquard.Option) ([]resolve.Change, error) {
	old, err := jacquard.NewResolver(r.baseOptions(before...)...)
	if err != nil {
		return nil, err
	}
	now, err := jacquard.NewResolver(r.baseOptions(after...)...)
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
func (r *resolveApp) sides(args []string) (before, after []jacquard.Option, err error) {
	if len(args) == 0 {
		after, err = r.plan.options(r.env)
		return append(slices.Clone(after), jacquard.WithoutOverlays()), after, err
	}
	side := func(name string) []jacquard.Option {
		return []jacquard.Option{
			jacquard.WithEnvironment(nil),
			jacquard.WithMatrix(lo.Ternary(name == "builtin", "", name)),
			jacquard.WithOverlay(lo.Ternary(r.plan.noOverlay, nil, r.plan.overlays)...),
		}
	}
	if r.plan.matrix != "" {
		return nil, nil, usageError(errors.New("--matrix has no meaning beside two named matrices"))
	}
	if overlay, ok := strings.CutPrefix(args[1], "+"); ok {
		return side(args[0]), append(side(args[0]), jacquard.WithOverlay(overlay)), nil
	}
	return side(args[0]), side(args[1]), nil
}

func (r *resolveApp) gridCommand() *cobra.Command {
	var format, output string
	cmd := r.withFiles(&cobra.Command{
		Use:     "grid",
		Short:   "Show every feature against every family",
		Example: "  resolve grid\n  resolve grid --format html --output grid.html",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			switch strings.ToLower(format) {
			case "table":
				return r.page(output, func(g *matrixview.Grid, w io.Writer) error {
					matrixview.Terminal{Out: w, Color: r.view.Color && output == ""}.Grid(g)
					return nil
				})
			case "markdown", "md":
				return r.page(output, func(g *matrixview.Grid, w io.Writer) error { g.Markdown(w); return nil })
			case "html":
				return r.page(output, (*matrixview.Grid).HTML)
			}
			return usageError(fmt.Errorf("--format is %q, but must be table, markdown or html", format))
		},
	})
	cmd.Flags().StringVar(&format, "format", "table", "table, markdown or html")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `FILE`")
	return cmd
}

func (r *resolveApp) switchesCommand() *cobra.Command {
	var output string
	cmd := r.withFiles(&cobra.Command{
		Use:     "switches",
		Short:   "List every variable and parameter, in Markdown",
		Example: "  resolve switches\n  resolve switches --output switches.md",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if r.json {
				return usageError(errors.New(`switches has no JSON form; "explain FEATURE --json" lists a feature's`))
			}
			return r.page(output, func(g *matrixview.Grid, w io.Writer) error { g.Switches(w); return nil })
		},
	})
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `FILE`")
	return cmd
}

// page renders the grid to a file, or to standard output if none is named.
func (r *resolveApp) page(output string, render func(*matrixview.Grid, io.Writer) error) error {
	resolver, err := r.resolver()
	if err != nil {
		return err
	}
	grid, err := matrixview.NewGrid(resolver)
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if r.json {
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
		return write(r.Out)
	}
	if err := atomicfile.Spare(output, r.plan.files(r.env)...); err != nil {
		return usageError(err)
	}
	return atomicfile.Write(output, write)
}
