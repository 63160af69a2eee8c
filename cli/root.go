package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard/internal/sys/version"
)

// asRoot gives a command what both programs have: --json, --version, help and completion.
func (a *app) asRoot(root *cobra.Command) *cobra.Command {
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")

	build := version.Running()
	asJSON, _ := json.Marshal(build) // strings always encode
	root.Version = build.String()
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v
	root.SetVersionTemplate(`{{if eq (.Flag "json").Value.String "true"}}` + string(asJSON) + "{{else}}{{.Name}} {{.Version}}{{end}}\n")

	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.AddCommand(completionCommand(root))
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"}) // it has just been added
	help.Long, help.Example = "", "  "+root.Name()+" help completion"
	help.Args = func(_ *cobra.Command, topic []string) error {
		_, _, err := root.Find(topic)
		return err
	}
	return root
}

func completionCommand(root *cobra.Command) *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion " + strings.Join(shells, "|"),
		Short: "Print a script with which a shell completes commands, flags and their values",
		Long: `Print a script with which a shell completes commands, flags and their values.
Put the line for your shell in its start-up file. Bash needs bash-completion.`,
		Example: fmt.Sprintf(`  source <(%s completion bash)
  source <(%[1]s completion zsh)
  %[1]s completion fish | source
  %[1]s completion powershell | Out-String | Invoke-Expression`, root.Name()),
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: positional(oneOf(shells...)),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch out := cmd.OutOrStdout(); strings.ToLower(args[0]) {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return usageError{fmt.Errorf("the shell is %q, but must be one of %s", args[0], strings.Join(shells, ", "))}
		},
	}
}
