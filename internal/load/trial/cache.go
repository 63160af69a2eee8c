package trial

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/sys/atomicfile"
	"github.com/jacquard/jacquard/internal/sys/version"
)

// Key stands for all that a verdict turns on: the build, both devices with their drivers, the model's shapes and
// types, and what the plans run. It leaves out the weights' values, the context, the drafters, and which rule decided what.
func Key(registry *plugin.Registry, file *plugin.File, gpu, cpu *resolve.Plan, library string) string {
	parts := []any{library, gpu.Model}
	for _, w := range file.Weights {
		parts = append(parts, w.Name, w.Type.String(), w.Shape)
		for _, factor := range w.Adapter.Weights() {
			parts = append(parts, factor.Shape)
		}
	}
	guesses := map[string]bool{}
	for _, f := range registry.Features() {
		_, drafts := f.(plugin.Drafter)
		guesses[f.Spec().Name] = drafts && len(f.Spec().Kernels) == 0
	}
	for _, plan := range []*resolve.Plan{gpu, cpu} {
		device, run := plan.Device.Device, *plan.Run
		// An integrated GPU's memory is what the system has left.
		device.Memory, run.Context, run.DraftModel = 0, 0, ""
		parts = append(parts, device, run, plan.BackendSettings())
		for _, d := range plan.Decisions {
			if params, on := plan.Active(d.Feature); on && !guesses[d.Feature] {
				parts = append(parts, d.Feature, params)
			}
		}
	}
	return keyOf(gpu.Device.API, parts...)
}

// DriverKey stands for a driver that has not said what it is.
func DriverKey(api, library string) string { return keyOf(api, library) }

func keyOf(api string, parts ...any) string {
	hash := sha256.New()
	fmt.Fprintln(hash, version.Running())
	for _, part := range parts {
		_ = json.NewEncoder(hash).Encode(part) // facts and parameters always encode
	}
	return fmt.Sprintf("%s-%x", api, hash.Sum(nil)[:12])
}

// Cache is a folder with a file for each verdict. Whatever is wrong with it costs only another trial.
type Cache struct {
	// Folder is empty for a user who has no cache folder.
	Folder string
	// Program, if not nil, tells apart the programs of one version. Another's verdict then counts for nothing.
	Program func() string
}

// record is what a file holds.
type record struct {
	Program string    `json:"program"`
	Date    time.Time `json:"date"`
	resolve.DeviceTrial
}

// lasting are the outcomes that another trial would repeat.
var lasting = []resolve.TrialOutcome{resolve.TrialFaster, resolve.TrialSlower, resolve.TrialFailed, resolve.TrialCrashed, resolve.TrialHung}

const (
	// largestRecord is far more than any verdict takes.
	largestRecord = 1 << 20
	// longestWait is for another process's trial. One that takes longer has been stopped.
	longestWait, lockInterval = 10 * time.Minute, 50 * time.Millisecond
)

func (c Cache) path(key string) string { return filepath.Join(c.Folder, key+".json") }

// Empty reports whether it has no verdict at all.
func (c Cache) Empty() bool {
	entries, _ := os.ReadDir(c.Folder) // one that cannot be read has none
	return len(entries) == 0
}

// Read returns a verdict and when it was reached, if there is one.
func (c Cache) Read(key string) (_ resolve.DeviceTrial, _ time.Time, ok bool) {
	info, err := os.Stat(c.path(key))
	if c.Folder == "" || err != nil || !info.Mode().IsRegular() || info.Size() > largestRecord {
		return resolve.DeviceTrial{}, time.Time{}, false
	}
	text, _ := os.ReadFile(c.path(key)) // nothing is no record
	r, ok := parse(text)
	if !ok || c.Program != nil && r.Program != c.Program() {
		return resolve.DeviceTrial{}, time.Time{}, false
	}
	r.File = c.path(key)
	return r.DeviceTrial, r.Date, true
}

func parse(text []byte) (r record, ok bool) {
	ok = json.Unmarshal(text, &r) == nil && slices.Contains(lasting, r.Outcome)
	return r, ok && (r.Outcome == resolve.TrialFaster) == (r.Speedup > 1)
}

// Write keeps a verdict that will last, and tells it where.
func (c Cache) Write(key string, t *resolve.DeviceTrial) error {
	if !slices.Contains(lasting, t.Outcome) {
		return nil
	}
	if err := c.create(); err != nil {
		return err
	}
	r := record{Date: time.Now(), DeviceTrial: *t}
	if c.Program != nil {
		r.Program = c.Program()
	}
	err := atomicfile.Write(c.path(key), func(w io.Writer) error { return json.NewEncoder(w).Encode(r) })
	if err == nil {
		t.File = c.path(key)
	}
	return err
}

func (c Cache) create() error {
	if c.Folder == "" {
		return errors.New("there is no cache folder")
	}
	return os.MkdirAll(c.Folder, 0o700)
}

// AwaitTurn keeps two trials from spoiling each other's times, as far as the folder allows.
func (c Cache) AwaitTurn(ctx context.Context) (done func()) {
	if c.create() != nil {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	lock := flock.New(filepath.Join(c.Folder, "lock"))
	_, _ = lock.TryLockContext(ctx, lockInterval) // a trial without it is better than none
	return func() { _ = lock.Close() }
}
