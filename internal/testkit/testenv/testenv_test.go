package testenv_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// recorder notes how a test would have ended.
type recorder struct {
	testing.TB
	outcome string
}

func (r *recorder) end(outcome string) {
	r.outcome = outcome
	runtime.Goexit()
}

func (r *recorder) Skip(args ...any)  { r.end("skip: " + fmt.Sprint(args...)) }
func (r *recorder) Fatal(args ...any) { r.end("fail: " + fmt.Sprint(args...)) }

func (r *recorder) Fatalf(format string, args ...any) { r.Fatal(fmt.Sprintf(format, args...)) }

func outcome(t *testing.T, need func(testing.TB) string) string {
	r := &recorder{TB: t}
	var wg sync.WaitGroup
	wg.Go(func() { r.outcome = "found: " + need(r) })
	wg.Wait()
	return r.outcome
}

func TestNeedsSkipOrFail(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ name, require, folder, want string }{
		{"unset", "", "", "skip: needs a copy of HuggingFaceTB/SmolLM2-135M-Instruct: set JACQUARD_TEST_FOLDER"},
		{"required", "all", "", "fail: needs a copy of"},
		{"misspelt level", "al", "", `fail: JACQUARD_TEST_REQUIRE is "al"`},
		{"wrong path", "", filepath.Join(dir, "absent"), "fail: JACQUARD_TEST_FOLDER should be"},
		{"present", "all", dir, "found: " + dir},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("JACQUARD_TEST_REQUIRE", c.require)
			t.Setenv("JACQUARD_TEST_FOLDER", c.folder)
			assert.Contains(t, outcome(t, testenv.RealFolder), c.want)
		})
	}
}

func TestMissingSharedFileIsNamed(t *testing.T) {
	t.Setenv("JACQUARD_TEST_REQUIRE", "")
	got := outcome(t, func(t testing.TB) string { return testenv.Shared(t, "no/such.file") })
	assert.Contains(t, got, "skip: needs ../shared/no/such.file")
}
