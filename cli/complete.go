package cli

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/load/probe"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// A shell asks for completions at every tab, so nothing here loads a driver or uses the network.

// whatIfAnnotation is the annotation of a -m or a --device that also takes what the matrix only describes.
const whatIfAnnotation = "imaginary"

func markWhatIf(flag *pflag.Flag) *pflag.Flag {
	flag.Annotations = map[string][]string{whatIfAnnotation: nil}
	return flag
}

// completeFlags tells cobra the values of every command's flags.
func (a *app) completeFlags(root *cobra.Command) {
	for _, cmd := range everyCommand(root) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if values := a.valuesOf(flag); values != nil {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, values) // the flag exists, and is seen once
			}
		})
	}
}

// valuesOf goes by a flag's name, which means the same in every command. It returns nil for a number or free text.
func (a *app) valuesOf(flag *pflag.Flag) cobra.CompletionFunc {
	whatIf := lo.HasKey(flag.Annotations, whatIfAnnotation)
	switch strings.TrimPrefix(flag.Name, "base-") {
	case "model":
		return a.models(whatIf)
	case "device":
		return a.choices(lo.Ternary(whatIf, []lister{deviceNames, familyNames}, []lister{deviceNames})...)
	case "family":
		return a.choices(familyNames)
	case "enable", "disable":
		return commaList(a.choices(featureNames, groupNames, func(*resolve.Resolver) []string { return []string{"all"} }))
	case "set", "sweep":
		return unfinished(a.choices(parameterNames))
	case "cache-type-k", "cache-type-v":
		return oneOf(panel.CacheNames()...)
	case "quant":
		return oneOf(quantNames()...)
	case "prefill":
		return oneOf("fast", "exact")
	case "format":
		return oneOf("table", "markdown", "html")
	case "matrix", "overlay", "to":
		return filesEnding("hcl")
	}
	placeholder, _ := pflag.UnquoteUsage(flag)
	if placeholder == "FILE" || flag.Name == "file" || flag.Name == "logits" {
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	}
	return nil
}

// lister gives names that depend on the matrix, its overlays and the plugins.
type lister func(*resolve.Resolver) []string

func backendNames(r *resolve.Resolver) []string { return r.Matrix().GPUBackends(r.Registry()) }
func deviceNames(r *resolve.Resolver) []string  { return append([]string{"auto"}, probe.Backends(r)...) }
func familyNames(r *resolve.Resolver) []string {
	return append(r.Matrix().InstructionSets(), r.Matrix().Families()...)
}
func profileNames(r *resolve.Resolver) []string {
	return slices.Sorted(maps.Keys(r.Matrix().Profiles()))
}

func featureNames(r *resolve.Resolver) []string {
	return lo.Map(r.Matrix().Features(), func(f *matrix.Feature, _ int) string { return cobra.CompletionWithDesc(f.Name, f.Summary) })
}

func groupNames(r *resolve.Resolver) []string { return r.Matrix().Groups() }

func settingsNames(r *resolve.Resolver) []string {
	return lo.Map(slices.Concat(r.Matrix().Settings(), r.Matrix().Guards()), func(f *matrix.Feature, _ int) string { return f.Name })
}

func parameterNames(r *resolve.Resolver) (names []string) {
	for _, f := range slices.Concat(r.Matrix().Features(), r.Matrix().Settings()) {
		for _, p := range f.Params {
			names = append(names, cobra.CompletionWithDesc(f.Name+"."+p.Name+"=", p.Takes()))
		}
	}
	return names
}

func quantNames() []string {
	return lo.Map(modelfile.Targets(), func(t modelfile.Target, _ int) string { return strings.ToLower(string(t)) })
}

// list gives nothing if the matrix is damaged, which the command itself then reports.
func (a *app) list(listers ...lister) []string {
	resolver, err := a.resolver()
	if err != nil {
		return nil
	}
	return lo.FlatMap(listers, func(list lister, _ int) []string { return list(resolver) })
}

func (a *app) choices(listers ...lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		return oneOf(a.list(listers...)...)(cmd, args, typed)
	}
}

// models offers GGUF files and folders, what the hub's cache has, and profiles if they are taken.
func (a *app) models(profiles bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		names := hub.Repositories(a.env)
		if profiles {
			names = append(names, a.list(profileNames)...)
		}
		if len(startingWith(typed, names)) == 0 {
			return filesEnding("gguf")(cmd, args, typed)
		}
		// A shell offers either our words or its files. No name has a folder in it, so those here are all that could match.
		entries, _ := os.ReadDir(".")
		for _, entry := range entries {
			name := entry.Name()
			if name[0] != '.' && (entry.IsDir() || strings.EqualFold(filepath.Ext(name), ".gguf")) {
				names = append(names, name+lo.Ternary(entry.IsDir(), "/", ""))
			}
		}
		return oneOf(names...)(cmd, args, typed)
	}
}

func startingWith(typed string, words []string) []string {
	return lo.Filter(words, func(word string, _ int) bool { return strings.HasPrefix(word, typed) })
}

func oneOf(words ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return startingWith(typed, words), cobra.ShellCompDirectiveNoFileComp
	}
}

// filesEnding leaves it to the shell to offer folders, and files with an extension.
func filesEnding(extension string) cobra.CompletionFunc {
	return cobra.FixedCompletions([]string{extension}, cobra.ShellCompDirectiveFilterFileExt)
}

// commaList completes the last item of a list.
func commaList(item cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		last := strings.LastIndex(typed, ",") + 1
		words, directive := item(cmd, args, typed[last:])
		return lo.Map(words, func(word string, _ int) string { return typed[:last] + word }), directive
	}
}

// unfinished is for words that the user goes on with.
func unfinished(start cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		words, directive := start(cmd, args, typed)
		return words, directive | cobra.ShellCompDirectiveNoSpace
	}
}

// positional completes each of a command's arguments in its own way.
func positional(each ...cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(each) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return each[len(args)](cmd, args, typed)
	}
}
