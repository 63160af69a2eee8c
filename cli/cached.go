package cli

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard/internal/diag/bytesize"
	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
)

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the downloaded models",
		Long: `List the models in the hub's cache, whichever program put them there, by the
names that -m, show and rm take. The kind is gguf, safetensors, unfinished (a
download that can go on) or other (no model of ours, such as an image encoder).
The total counts a file once, however many revisions have it.`,
		Example: "  jacquard list\n  jacquard list --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			entries, err := hub.List(a.env)
			if err != nil {
				return err
			}
			total := hub.TotalBytes(entries)
			if a.json {
				return a.printJSON(map[string]any{"models": entries, "bytes": total})
			}
			if len(entries) == 0 {
				fmt.Fprintln(a.Err, "No model is cached. jacquard pull hf:OWNER/REPO fetches one.")
				return nil
			}
			table := tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tKIND\tSIZE\tFETCHED")
			for _, e := range entries {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", printable.Line(e.Name), e.Kind, bytesize.Text(e.Bytes), e.Modified.Format(time.DateOnly))
			}
			fmt.Fprintf(table, "%s in all\n", bytesize.Text(total))
			return table.Flush()
		},
	}
}

func (a *app) rmCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "rm hf:OWNER/REPO[@REVISION][:QUANT|/FILE]...",
		Short: "Delete downloaded models",
		Long: `Delete models from the hub's cache, which other programs share. Each name is one
that list shows, or one that chooses a single GGUF. A file that another revision
or repository also has stays on the disk. Nothing is deleted outside the cache,
or from a repository that is being downloaded.`,
		Example: "  jacquard rm hf:unsloth/Qwen3-0.6B-GGUF:Q8_0\n  jacquard rm --all hf:unsloth/Qwen3-0.6B-GGUF",
		Args:    cobra.MinimumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			entries, _ := hub.List(a.env) // the command reports it
			return oneOf(lo.Uniq(lo.Map(entries, func(e hub.Entry, _ int) string { return printable.Line(e.Name) }))...)(cmd, args, typed)
		},
		RunE: func(_ *cobra.Command, names []string) (failures error) {
			for _, name := range names {
				removal, err := hub.Remove(hub.AsRef(name), all, a.env)
				if err == nil {
					err = a.printResult(removal, "%s", describeRemoval(removal))
				}
				failures = errors.Join(failures, err)
			}
			return failures
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "delete all that the cache holds of each repository")
	return cmd
}

func describeRemoval(r *hub.Removal) string {
	var text strings.Builder
	for _, e := range r.Removed {
		fmt.Fprintf(&text, "Removed %s (%s)\n", printable.Line(e.Name), e.Kind)
	}
	text.WriteString("Freed " + bytesize.Text(r.Freed))
	if r.Kept > 0 {
		fmt.Fprintf(&text, "; %s stays, since something else uses it or it lies outside the cache", bytesize.Text(r.Kept))
	}
	if len(r.Left) > 0 {
		fmt.Fprintf(&text, "\nThe cache still has %s of this repository", bytesize.Text(hub.TotalBytes(r.Left)))
	}
	return text.String()
}
