package load

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/diag/printable"
	"github.com/jacquard/jacquard/internal/load/probe"
	"github.com/jacquard/jacquard/internal/load/trial"
	"github.com/jacquard/jacquard/internal/matrix"
)

// Trials is what a program needs to take a GPU that no rule speaks of: other processes, in which a driver may crash.
// Only the commands have them, since no other program can be started again without its doing something else.
type Trials struct {
	trial.Cache
	Probe func(ctx context.Context, registry *plugin.Registry, api string) probe.Answer
	// Spawn has another process do [TrialJob.Run]. If that dies, the error is a [LostError]. With nil, a trial stays due.
	Spawn func(ctx context.Context, jobFile string) error
	// Unopened keeps [Resolve] from asking a GPU how long a context it has room for.
	Unopened bool
}

// LostError reports a process that crashed or hung.
type LostError struct {
	Outcome resolve.TrialOutcome
	error
}

// Lost marks an error as that of a process which ended so.
func Lost(outcome resolve.TrialOutcome, err error) error { return LostError{outcome, err} }

// driverRest is how long a driver is left alone after it broke while listing its devices. It gave no version, whose change would end that.
const driverRest = 24 * time.Hour

// search looks for the GPUs that only a trial can admit.
type search struct {
	options  *Options
	resolver *resolve.Resolver
	// known has the devices of the back ends that some rule admits.
	known candidates
	// survey waits for the drivers' answers. It gives those GPUs, the preferred first, and the drivers that broke.
	survey func() ([]capabilities.Device, []resolve.DeviceTrial)
	// stop ends the processes that are still asking.
	stop func()
}

// searchGPUs returns nil unless the device is left open, and the program can hold trials.
// If there is no admitted GPU to be had, it starts to ask the drivers.
func (o *Options) searchGPUs(ctx context.Context, resolver *resolve.Resolver, known candidates) *search {
	if o.Trials == nil || !IsAuto(o.Device) || o.GPULayers == 0 {
		return nil
	}
	s := &search{options: o, resolver: resolver, known: known}
	ctx, s.stop = context.WithCancel(ctx)
	s.survey = sync.OnceValues(func() ([]capabilities.Device, []resolve.DeviceTrial) { return s.ask(ctx) })
	if len(known.gpus) == 0 {
		go s.survey()
	}
	return s
}

func (s *search) close() {
	if s != nil {
		s.stop()
	}
}

func (s *search) library(api string) string { return s.options.Env.Vars[resolve.LibraryEnv(api)] }

func (s *search) ask(ctx context.Context) (gpus []capabilities.Device, broken []resolve.DeviceTrial) {
	m, registry, trials := s.resolver.Matrix(), s.resolver.Registry(), s.options.Trials
	apis := m.UnruledBackends(registry)
	faults := make([]resolve.DeviceTrial, len(apis))
	answers := probe.Each(apis, func(api string) probe.Answer {
		if slices.Contains(m.AdmittedBackends(registry), api) {
			return probe.Answer{Devices: lo.Filter(s.known.gpus, func(d capabilities.Device, _ int) bool { return d.API == api })}
		}
		key, fault := trial.DriverKey(api, s.library(api)), &faults[slices.Index(apis, api)]
		if old, date, ok := trials.Read(key); ok && time.Since(date).Abs() < driverRest {
			*fault = old
			return probe.Answer{}
		}
		answer := trials.Probe(ctx, registry, api)
		if answer.Fault != "" && ctx.Err() == nil {
			*fault = resolve.DeviceTrial{Device: api, Outcome: answer.Fault, Reason: answer.Reason}
			if trials.Spawn != nil {
				_ = trials.Write(key, fault) // it is then asked again
			}
		}
		return answer
	})
	for _, answer := range answers {
		gpus = append(gpus, lo.Filter(answer.Devices, func(d capabilities.Device, _ int) bool {
			plan, _ := s.resolver.Plan(resolve.Request{Device: d}) // only a switch can be wrong, and it has none
			return plan.Admission.DecidedBy == resolve.ByDefault || plan.Admission.Enabled == nil
		})...)
	}
	return gpus, lo.Filter(faults, func(t resolve.DeviceTrial, _ int) bool { return t.Outcome != "" })
}

// load is [Model.load] on the devices that decide gives. While the drivers are asked, the model
// starts to load on the CPU, so that a machine with no GPU, or with one that has lost its trial, loses no time.
func (s *search) load(ctx context.Context, ref string, m *Model) error {
	if len(s.known.gpus) == 0 {
		early, cancel := context.WithCancel(ctx)
		defer cancel()
		outlook := sync.OnceValues(func() ([]resolve.DeviceTrial, bool) { return s.staysOnCPU(ctx, m.File) })
		go func() {
			if _, stays := outlook(); !stays {
				cancel()
			}
		}()
		err := m.load(early, s.options, s.resolver, s.known)
		if trials, stays := outlook(); stays {
			if err == nil {
				s.warn(trials)
				m.Plan.Trials = trials
			}
			return err
		}
		if err == nil {
			if err, m.Engine = m.Engine.Close(), nil; err != nil {
				return err
			}
		}
	}
	devices, err := s.decide(ctx, &m.Facts, func(gpu, cpu *resolve.Plan) resolve.DeviceTrial { return s.verdict(ctx, ref, m.File, gpu, cpu) })
	if err != nil {
		return err
	}
	s.warn(devices.trials)
	return m.load(ctx, s.options, s.resolver, devices)
}

// staysOnCPU reports whether every GPU has lost its trial already, and gives those trials.
func (s *search) staysOnCPU(ctx context.Context, file *File) ([]resolve.DeviceTrial, bool) {
	if gpus, broken := s.survey(); len(gpus) == 0 {
		return broken, true
	}
	devices, err := s.decide(ctx, &file.Facts, func(gpu, cpu *resolve.Plan) resolve.DeviceTrial { return s.remembered(file, gpu, cpu) })
	due := slices.ContainsFunc(devices.trials, func(t resolve.DeviceTrial) bool { return t.Outcome == resolve.TrialDue })
	return devices.trials, err == nil && len(devices.gpus) == 0 && !due
}

// decide adds the trials to the candidates, and the GPUs that won theirs, the fastest first.
// Where a rule admits a GPU for the model, there is nothing to decide.
func (s *search) decide(ctx context.Context, facts *capabilities.Model, verdict func(gpu, cpu *resolve.Plan) resolve.DeviceTrial) (candidates, error) {
	known := s.known
	known.absent = s.options.Trials.Unopened
	if facts != nil {
		// A trial runs no prediction layer.
		facts = new(*facts)
		facts.Prediction, facts.NoPrediction = "", ""
	}
	p, err := s.options.newPlanner(s.resolver, known, new(File), facts)
	if err != nil || len(p.admittedGPUs()) > 0 {
		return known, err
	}
	cpu, err := p.resolve(known.processor, &p.run)
	if err != nil {
		return known, err
	}
	gpus, broken := s.survey()
	known.gpus, known.trials = nil, slices.Clone(broken)
	speedups := map[capabilities.Device]float64{}
	// A card that is taken through one API needs no other, and cards of one kind need to be timed only once.
	settled, timed := map[string]bool{}, map[capabilities.Device]resolve.DeviceTrial{}
	for _, gpu := range gpus {
		plan, err := p.resolve(gpu, &p.run)
		if err != nil || plan.Admission.DecidedBy != resolve.ByDefault || p.refusal(plan) != nil || settled[probe.Card(gpu)] {
			continue
		}
		kind := gpu
		kind.Index, kind.UUID = 0, ""
		t, twin := timed[kind]
		if !twin {
			t = verdict(plan, cpu)
		}
		if ctx.Err() != nil {
			return known, ctx.Err()
		}
		t.Device = matrix.DeviceName(gpu)
		known.trials = append(known.trials, t)
		settled[probe.Card(gpu)] = t.Outcome == resolve.TrialFaster || t.Outcome == resolve.TrialDue
		if t.Speedup > 0 {
			timed[kind] = t
		}
		if t.Outcome == resolve.TrialFaster {
			known.gpus, speedups[gpu] = append(known.gpus, gpu), t.Speedup
		}
	}
	slices.SortStableFunc(known.gpus, func(a, b capabilities.Device) int { return cmp.Compare(speedups[b], speedups[a]) })
	return known, ctx.Err()
}

// remembered is the verdict of an earlier trial, or else due. The file's File is nil for a profile or no model.
func (s *search) remembered(file *File, gpu, cpu *resolve.Plan) resolve.DeviceTrial {
	if file.File == nil {
		return resolve.DeviceTrial{Outcome: resolve.TrialDue, Reason: "each kind of model has its own trial; name a file with -m to see it"}
	}
	if t, _, ok := s.options.Trials.Read(trial.Key(s.resolver.Registry(), file.File, gpu, cpu, s.library(gpu.Device.API))); ok {
		return t
	}
	return resolve.DeviceTrial{Outcome: resolve.TrialDue, Reason: "the next run tries it against the CPU, and takes it if it is right and faster"}
}

// verdict is the one that is remembered, or else that of a new trial if one can be held.
func (s *search) verdict(ctx context.Context, ref string, file *File, gpu, cpu *resolve.Plan) resolve.DeviceTrial {
	o, name := s.options, matrix.DeviceName(gpu.Device.Device)
	if t := s.remembered(file, gpu, cpu); t.Outcome != resolve.TrialDue || o.Trials.Spawn == nil || file.File == nil {
		return t
	}
	key := trial.Key(s.resolver.Registry(), file.File, gpu, cpu, s.library(gpu.Device.API))
	o.Logger.Info(fmt.Sprintf("Trying %s against the CPU, once for this driver, build and kind of model (--device cpu skips that)", name))
	defer o.Trials.AwaitTurn(ctx)()
	if t, _, ok := o.Trials.Read(key); ok {
		return t
	}
	t := s.hold(ctx, o.trialJob(ref, key, gpu, cpu), file, gpu)
	if ctx.Err() != nil {
		return t
	}
	t.Device = name
	if err := o.Trials.Write(key, &t); err != nil {
		o.Logger.Warn(fmt.Sprintf("the trial of %s will be held again, since its verdict cannot be kept: %v (--device skips it)", name, err))
	}
	if t.Speedup > 0 {
		o.Logger.Info(fmt.Sprintf("%s is %s: %s", name, t.Outcome, t.Reason))
	}
	return t
}

// hold has a job done. If the GPU breaks, the job is done once more without the approximate features' kernels,
// since a process that has died cannot say which was to blame.
func (s *search) hold(ctx context.Context, job *TrialJob, file *File, gpu *resolve.Plan) resolve.DeviceTrial {
	first := s.options.spawnTrial(ctx, job)
	if ctx.Err() != nil || !slices.Contains([]resolve.TrialOutcome{resolve.TrialFailed, resolve.TrialCrashed, resolve.TrialHung}, first.Outcome) {
		return first
	}
	model := crosscheck.Model{Registry: s.resolver.Registry(), Device: job.GPU}
	job.Without = model.Lab(gpu).Approximations(crosscheck.Thin(file.Network))
	if len(job.Without) == 0 {
		return first
	}
	names := strings.Join(job.Without, " and ")
	job.Why = fmt.Sprintf("the GPU passed its trial only without %s; before that, %s", names, first.Reason)
	s.options.Logger.Info(fmt.Sprintf("Trying %s again without %s, since %s", matrix.DeviceName(job.GPU), names, first.Reason))
	return s.options.spawnTrial(ctx, job)
}

// warn says in a line each why some GPUs are not taken. That one is slower is no fault.
func (s *search) warn(trials []resolve.DeviceTrial) {
	for _, t := range trials {
		if t.Speedup > 0 || t.Outcome == resolve.TrialDue {
			continue
		}
		cure := "--device " + t.Device + " insists on it"
		if t.File != "" {
			cure += "; to try it again, delete " + t.File
		}
		s.options.Logger.Warn(printable.Line(fmt.Sprintf("%s is passed over: %s (%s)", t.Device, t.Reason, cure)))
	}
}
