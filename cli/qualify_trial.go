package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/pflag"

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/internal/qualify"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

// trialFlags are those that say what qualify measures. Evidence records them as a
// command line, and --check reads them back from it.
type trialFlags struct {
	modelFlags
	enable, disable, set []string
	file                 string
	depth, prompt        int
}

func (f *trialFlags) register(flags *pflag.FlagSet) {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.modelFlags.register(all)
	all.StringVar(&f.guessing.draft, draftFlag, "", "the draft `MODEL` or prediction layer to judge; also -md")
	f.placed = true // all of the model is on the device
	all.VisitAll(func(flag *pflag.Flag) {
		// Evidence names a model by its hash, which would not cover an override, and speaks of one device.
		if !slices.Contains([]string{"override-kv", templateFileFlag, gpuLayersFlag, cpuExpertsFlag, allCPUExpertsFlag}, flag.Name) {
			flags.AddFlag(flag)
		}
	})
	markWhatIf(flags.Lookup("model")).Usage = "a GGUF file, a Hugging Face folder, hf:OWNER/REPO[/FILE], or a profile"
	flags.Lookup("ctx-size").Usage = "tokens of context (default: what -d takes)"
	flags.StringArrayVar(&f.enable, "enable", nil, "judge within a plan that has these `NAMES` on, separated by commas")
	flags.StringArrayVar(&f.disable, "disable", nil, "judge within a plan that has these `NAMES` off, or all")
	flags.StringArrayVar(&f.set, "set", nil, "set a parameter, as `FEATURE.PARAM=VALUE`")
	flags.StringVarP(&f.file, "file", "f", "", "a text to use in place of the built-in one, or - for standard input")
	flags.IntVarP(&f.depth, "n-depth", "d", qualify.DefaultDepth, "the position that the checks reach, and at which features are timed")
	flags.IntVarP(&f.prompt, "n-prompt", "p", 0, "tokens in one turn of timing prefill (default: 32, or up to 128 on a fast device)")
}

func (f *trialFlags) check() error {
	if f.depth < qualify.MinDepth || f.depth > qualify.MaxDepth {
		return usageError{fmt.Errorf("-d is %d, but must be from %d to %d", f.depth, qualify.MinDepth, qualify.MaxDepth)}
	}
	if f.prompt != 0 && (f.prompt < 2 || f.prompt > f.depth/2) {
		return usageError{fmt.Errorf("-p is %d, but must be from 2 to %d, which is half of -d", f.prompt, f.depth/2)}
	}
	return nil
}

// command spells the flags that differ from their defaults. A public one names no folder.
func (f *trialFlags) command(env environ.Snapshot, public bool, more ...string) string {
	path := func(name string) string {
		whole, err := filepath.Abs(name)
		if _, missing := os.Stat(name); name == "" || err != nil || missing != nil {
			return name
		}
		return lo.Ternary(public, filepath.Base(whole), whole)
	}
	number := func(n, usual int) string { return lo.Ternary(n == usual, "", strconv.Itoa(n)) }
	word := func(s, usual string) string { return lo.Ternary(strings.EqualFold(s, usual), "", s) }
	words := []string{"jacquard", "qualify"}
	if limit := env.Vars[cpu.LimitEnv]; limit != "" {
		words = slices.Insert(words, 0, cpu.LimitEnv+"="+limit)
	}
	for _, flag := range [][2]string{
		{"-m", path(f.model)}, {"--" + draftFlag, path(f.guessing.draft)}, {"--device", f.device}, {"--quant", f.quant},
		{"-t", number(f.threads, 0)}, {"-c", number(f.context, 0)}, {"-b", number(f.batch, 0)},
		{"--cache-type-k", f.cacheK}, {"--cache-type-v", word(f.cacheV, "f16")}, {"--prefill", word(f.prefill, "fast")},
		{"-f", path(f.file)}, {"-d", number(f.depth, qualify.DefaultDepth)}, {"-p", number(f.prompt, 0)},
		{"--enable", strings.Join(f.enable, ",")}, {"--disable", strings.Join(f.disable, ",")},
	} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	if f.pure {
		words = append(words, "--pure")
	}
	for _, setting := range f.set {
		words = append(words, "--set", setting)
	}
	// CSV with blanks for commas quotes a path as a shell would have it, and can be read back.
	var line strings.Builder
	writer := csv.NewWriter(&line)
	writer.Comma = ' '
	_ = writer.WriteAll([][]string{append(words, more...)}) // a builder never fails
	return strings.TrimSpace(line.String())
}

// parseTrial reads the flags of a recorded command. Nothing else in it is obeyed.
func parseTrial(command string) (f trialFlags, err error) {
	reader := csv.NewReader(strings.NewReader(command))
	reader.Comma = ' '
	words, err := reader.Read()
	if start := slices.Index(words, "qualify"); start >= 0 {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.SetOutput(io.Discard)
		flags.ParseErrorsAllowlist.UnknownFlags = true
		f.register(flags)
		err = flags.Parse(words[start+1:])
		return f, err
	}
	return f, errors.Join(errors.New("it is not a command of jacquard qualify"), err)
}
