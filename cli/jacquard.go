package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

var errNoModel = usageError(errors.New("name a model with -m, such as -m hf:HuggingFaceTB/SmolLM2-135M-Instruct"))

// Jacquard is the jacquard command, with plugins beside the built-in ones.
func Jacquard(ctx context.Context, args []string, streams IO, plugins ...plugin.Plugin) int {
	a := newApp(streams, plugins)
	a.args = args
	return a.execute(ctx, a.rootCommand(), args)
}

func (a *app) rootCommand() *cobra.Command {
	root := a.asRoot(&cobra.Command{
		Use:   "jacquard",
		Short: "Run, convert and measure language models",
		Long: `Run, convert and measure language models. A model is a GGUF file, a Hugging Face
folder, or hf:OWNER/REPO[/FILE], which is downloaded. The command resolve shows
which optimisations are on, and why.`,
		Example: `  jacquard run -m hf:HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
  jacquard bench -m model.gguf
  jacquard --version`,
	})
	root.AddCommand(a.runCommand(), a.serveCommand(), a.pullCommand(), a.quantizeCommand(),
		a.tokenizeCommand(), a.perplexityCommand(), a.klCommand(), a.needleCommand(), a.benchCommand(), a.qualifyCommand(), a.doctorCommand())
	return root
}

// app is what the subcommands share.
type app struct {
	IO
	args    []string
	plugins []plugin.Plugin
	bar     *progressBar
	json    bool
	model   modelFlags
	plan    planFlags
	// looked says that lookForGPUs has had its turn.
	looked bool
}

func newApp(streams IO, plugins []plugin.Plugin) *app {
	a := &app{IO: streams, plugins: withDrivers(plugins), bar: newProgressBar(streams.Err)}
	a.bar.observe = streams.process.heartbeat
	return a
}

// baseOptions are for every call into the library.
func (a *app) baseOptions(more ...jacquard.Option) []jacquard.Option {
	return append([]jacquard.Option{
		jacquard.WithPlugins(a.plugins...),
		jacquard.WithLogger(newLogger(a.Err)),
		jacquard.WithProgress(a.bar.update),
	}, more...)
}

// withModel gives a subcommand the flags that useModel reads.
func (a *app) withModel(cmd *cobra.Command) *cobra.Command {
	a.model.register(cmd.Flags())
	a.plan.register(cmd.Flags())
	return cmd
}

// useModel opens the model that the flags name, with one session, for the length of a call.
func (a *app) useModel(ctx context.Context, use func(*jacquard.Model, *jacquard.Session) error) error {
	return a.usePlan(ctx, func(model *jacquard.Model) error {
		session, err := model.NewSession()
		if err != nil {
			return err
		}
		return use(model, session)
	})
}

// usePlan opens the model as the flags set it up, for the length of a call.
func (a *app) usePlan(ctx context.Context, use func(*jacquard.Model) error, more ...jacquard.Option) error {
	planOptions, err := a.plan.options(environ.Read())
	if err != nil {
		return err
	}
	return a.open(ctx, append(planOptions, more...), use)
}

// open is usePlan with other options in place of the flags that choose features.
func (a *app) open(ctx context.Context, options []jacquard.Option, use func(*jacquard.Model) error) (err error) {
	if a.model.model == "" {
		return errNoModel
	}
	modelOptions, err := a.model.options()
	if err != nil {
		return err
	}
	suggestGPUs := a.lookForGPUs(ctx)
	model, err := jacquard.Open(ctx, a.model.model, a.baseOptions(slices.Concat(modelOptions, options)...)...)
	a.bar.end()
	if suggestGPUs(model); err != nil {
		return blameFlags(err)
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	return use(model)
}

func (a *app) printJSON(v any) error {
	encoder := json.NewEncoder(a.Out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// readFile reads a file, or standard input for "-".
func (a *app) readFile(path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(a.In)
	}
	return os.ReadFile(path)
}
