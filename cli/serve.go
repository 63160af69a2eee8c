package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
	"github.com/jacquard/jacquard/internal/server"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

const (
	keyFlag = "api-key"
	keyEnv  = "JACQUARD_API_KEY"

	maxQueue = 1 << 16
)

// serveRunner is the serve subcommand. It is never left to a supervised child, which would be killed in mid-drain.
type serveRunner struct {
	*app
	host   string
	port   uint16
	config server.Config
	// cacheMiB is 0 for the default.
	cacheMiB uint32
}

func (a *app) serveCommand() *cobra.Command {
	s := &serveRunner{app: a}
	cmd := a.withModel(&cobra.Command{
		Use:   "serve -m MODEL",
		Short: "Answer OpenAI's API over HTTP",
		Example: `  jacquard serve -m hf:HuggingFaceTB/SmolLM2-135M-Instruct
  jacquard serve -m model.gguf --port 8081 -np 4 -c 8192
  ` + keyEnv + `=secret jacquard serve -m model.gguf --host 0.0.0.0`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := s.checkFlags(); err != nil {
				return usageError{err}
			}
			return s.serve(cmd.Context())
		},
	})
	flags, c := cmd.Flags(), &s.config
	a.model.guessing.register(flags)
	flags.StringVar(&s.host, "host", "127.0.0.1", "listen on this `ADDRESS`; 0.0.0.0 is all of this machine's")
	flags.Uint16Var(&s.port, "port", 8080, "listen on port `N`; 0 picks a free one")
	flags.StringArrayVar(&c.Keys, keyFlag, nil, "ask for one of these `KEYS`, separated by commas, everywhere but at /health (default: $"+keyEnv+")")
	flags.IntVar(&c.Parallel, parallelFlag, 8, "make `N` replies at once, each with a context of -c tokens; also -np")
	flags.Uint32Var(&s.cacheMiB, "cache-memory", 0, "let all caches take at most `MIB`, or one context if that is more (default: most of what is free)")
	flags.IntVar(&c.Queue, "queue", 64, "let `N` more requests wait, and answer 429 to the rest")
	flags.StringVarP(&c.Name, "alias", "a", "", "call the model `NAME`, and refuse requests for any other")
	flags.DurationVar(&c.Drain, "drain", 30*time.Second, "how long the requests under way may go on after SIGTERM")
	flags.StringSliceVar(&c.Hosts, "allow-host", nil, "also accept these `NAMES` in the Host header, such as a proxy's")
	flags.StringSliceVar(&c.Origins, "allow-origin", nil, "also let web pages from these `ORIGINS` call, such as https://app.example.com")
	return cmd
}

// checkFlags also fills in the rest of the config.
func (s *serveRunner) checkFlags() error {
	c := &s.config
	if list, set := s.env.Vars[keyEnv]; set && len(c.Keys) == 0 {
		c.Keys = []string{list}
	}
	c.Keys = splitKeys(c.Keys)
	switch {
	case s.model.model == "":
		return errNoModel
	case slices.Contains(c.Keys, ""):
		return errors.New("an API key is blank; give one, or leave --api-key and " + keyEnv + " out")
	case s.host == "":
		return errors.New("--host is empty; 0.0.0.0 is every address")
	case c.Parallel < 1:
		return fmt.Errorf("--parallel is %d, but must be 1 or more", c.Parallel)
	case c.Queue < 0 || c.Queue > maxQueue:
		return fmt.Errorf("--queue is %d, but must be from 0 to %d", c.Queue, maxQueue)
	case c.Drain < 0:
		return errors.New("--drain cannot be negative")
	}
	i := slices.IndexFunc(c.Hosts, func(host string) bool { return strings.Contains(host, "/") })
	if i >= 0 {
		return fmt.Errorf("--allow-host is %q, but must be a name alone, such as llm.example.com", c.Hosts[i])
	}
	for i, origin := range c.Origins {
		c.Origins[i] = strings.TrimSuffix(origin, "/")
		u, err := url.Parse(c.Origins[i])
		if origin != "*" && (err != nil || u.Scheme == "" || u.Host == "" || u.Path != "") {
			return fmt.Errorf("--allow-origin is %q, but must be a scheme and a host, such as https://app.example.com, or *", origin)
		}
	}
	c.OnlyName = c.Name != ""
	if !c.OnlyName {
		c.Name = modelName(s.model.model, s.env)
	}
	c.Logger = newLogger(s.Err)
	return nil
}

func splitKeys(lists []string) (keys []string) {
	for _, list := range lists {
		for key := range strings.SplitSeq(list, ",") {
			keys = append(keys, strings.TrimSpace(key))
		}
	}
	return keys
}

// modelName tells clients nothing of where the file lies.
func modelName(ref string, env environ.Snapshot) string {
	name, onHub := strings.CutPrefix(hub.Name(ref, env), "hf:")
	if !onHub {
		if path, err := filepath.Abs(ref); err == nil {
			name = filepath.Base(path)
		}
	}
	if extension := filepath.Ext(name); strings.EqualFold(extension, ".gguf") {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

// serve takes its port first, since a model may be minutes in loading.
func (s *serveRunner) serve(ctx context.Context) error {
	host := strings.Trim(s.host, "[]")
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(int(s.port))))
	if err != nil {
		return fmt.Errorf("%w; choose another --host or --port", err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	if !bound.IP.IsLoopback() && len(s.config.Keys) == 0 {
		s.config.Logger.Warn("anyone who can reach this machine can use the server; set " + keyEnv + " or --api-key")
	}
	// The address that is printed must be one that is let in.
	if bound.IP.IsLoopback() || len(s.config.Hosts) > 0 {
		s.config.Hosts = append(s.config.Hosts, host)
	}
	running := server.Start(listener, s.config)
	defer running.Close()
	err = s.open(ctx, s.plan, func(model *jacquard.Model) error {
		running.Offer(model)
		name, address := s.config.Name, "http://"+net.JoinHostPort(host, strconv.Itoa(bound.Port))
		err := s.printResult(map[string]string{"url": address, "model": name}, "Serving %s at %s", name, address)
		if err != nil {
			return err
		}
		return running.Wait(ctx)
	}, jacquard.WithParallel(s.config.Parallel), jacquard.WithCacheMemory(int64(s.cacheMiB)<<20))
	if errors.Is(err, context.Canceled) {
		return nil // a signal is how a server is meant to end, even while it loads
	}
	return err
}
