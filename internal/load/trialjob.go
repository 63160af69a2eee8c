package load

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/load/trial"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
	"github.com/jacquard/jacquard/internal/sys/gobfile"
)

// TrialJob is what another process needs, beside its plugins and its environment, to come to the same plans and try them.
type TrialJob struct {
	Path, Key string
	GPU, CPU  capabilities.Device

	// These are the options that a plan turns on.
	Quant                string
	Pure                 bool
	Metadata             plugin.Metadata
	Adapters             []modelfile.AdapterRef
	MatrixFile           string
	Overlays             []string
	NoOverlays           bool
	Enable, Disable, Set []string
	Settings             capabilities.Run

	// Without names the features that a second try leaves off, and Why is the reason that plans are to give.
	Without []string
	Why     string

	file string
}

func (o *Options) trialJob(ref, key string, gpu, cpu *resolve.Plan) *TrialJob {
	if path, cached := hub.Cached(ref, o.Env); cached && hub.IsRef(ref) {
		ref = path
	}
	return &TrialJob{
		Path: ref, Key: key, GPU: gpu.Device.Device, CPU: cpu.Device.Device,
		Quant: o.Quant, Pure: o.Pure, Metadata: o.Metadata, MatrixFile: o.MatrixFile, Overlays: o.Overlays, NoOverlays: o.NoOverlays,
		Enable: o.Enable, Disable: o.Disable, Set: o.Set, Settings: o.Run, Adapters: o.Adapters,
	}
}

// Apply is an option that sets the job's.
func (j *TrialJob) Apply(o *Options) {
	o.Quant, o.Pure, o.Metadata, o.MatrixFile, o.Overlays, o.NoOverlays = j.Quant, j.Pure, j.Metadata, j.MatrixFile, j.Overlays, j.NoOverlays
	o.Enable, o.Disable, o.Set, o.Run, o.Adapters = j.Enable, j.Disable, j.Set, j.Settings, j.Adapters
}

// spawnTrial has another process hold a trial.
func (o *Options) spawnTrial(ctx context.Context, j *TrialJob) (result resolve.DeviceTrial) {
	folder, err := os.MkdirTemp("", "jacquard-trial")
	if err != nil {
		return trial.Unavailable(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	j.file = filepath.Join(folder, "job")
	err = gobfile.Write(j.file, j)
	if err == nil {
		err = o.Trials.Spawn(ctx, j.file)
	}
	if err == nil {
		err = gobfile.Read(j.resultFile(), &result)
	}
	if lost, is := errors.AsType[LostError](err); is {
		return resolve.DeviceTrial{Outcome: lost.Outcome, Reason: "the process that tried it " + lost.Error()}
	}
	if err != nil {
		return trial.Unavailable(err)
	}
	return result
}

func (j *TrialJob) resultFile() string { return j.file + ".result" }

// ReadTrialJob reads what [Trials.Spawn] was given.
func ReadTrialJob(file string) (*TrialJob, error) {
	j := &TrialJob{file: file}
	return j, gobfile.Read(file, j)
}

// Run holds the trial, and leaves its result for the process that asked. The resolver was made with [TrialJob.Apply].
func (j *TrialJob) Run(ctx context.Context, resolver *resolve.Resolver, env map[string]string, alive func(task string), now func() time.Time) (err error) {
	o := &Options{Logger: slog.New(slog.DiscardHandler)}
	o.Env.Vars = env
	j.Apply(o)
	alive("reading the model")
	file := new(File)
	file.File, file.mapping, err = o.mapFile(ctx, resolver.Registry(), j.Path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.mapping.Close()) }()
	file.Network, file.Facts, err = describe(resolver.Registry(), file.File)
	if err != nil {
		return err
	}
	p, err := o.newPlanner(resolver, candidates{}, new(File), &file.Facts)
	if err != nil {
		return err
	}
	gpu, gpuErr := p.resolve(j.GPU, &p.run)
	cpu, cpuErr := p.resolve(j.CPU, &p.run)
	if err := errors.Join(gpuErr, cpuErr); err != nil {
		return err
	}
	if trial.Key(resolver.Registry(), file.File, gpu, cpu, env[resolve.LibraryEnv(j.GPU.API)]) != j.Key {
		return fmt.Errorf("%s, an overlay or the program has just changed", j.Path)
	}
	for _, name := range j.Without {
		gpu = gpu.Without(name, errors.New(j.Why))
	}
	return gobfile.Write(j.resultFile(), trial.Run(ctx, trial.Subject{Model: p.subject(file, gpu), GPU: gpu, CPU: cpu, Alive: alive, Now: now}))
}
