package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

const cardScript = "../scripts/card.sh"

// kit is a folder with the script and its programs.
type kit struct {
	t      *testing.T
	folder string
}

func (k kit) run(env string, args ...string) (status int, output string) {
	cmd := exec.CommandContext(k.t.Context(), "bash", append([]string{"./card.sh"}, args...)...)
	cmd.Dir = k.folder
	cmd.Env = append(cmd.Environ(), strings.Fields(env+" OUT="+k.folder+" MODELS="+k.folder)...)
	text, _ := cmd.CombinedOutput()
	return cmd.ProcessState.ExitCode(), string(text)
}

func (k kit) read(name string) string {
	text, err := os.ReadFile(filepath.Join(k.folder, name))
	require.NoError(k.t, err)
	return string(text)
}

// scriptedKit has programs with a crash, a stall and speeds of their own.
func scriptedKit(t *testing.T) kit {
	k := kit{t, t.TempDir()}
	for name, text := range map[string]string{
		"card.sh": string(lo.Must(os.ReadFile(cardScript))),
		"conformance": `[ "$1" = -test.list ] && exec printf 'TestCrash\nTestStall\nTestSound\n'
echo "$3" >>calls
case $3 in *Crash*) kill -KILL $$ ;; *Stall*) [ -z "$STALL" ] || exec sleep 600 ;; esac`,
		"peerbench": `touch "$4"`,
		"resolve": `case $* in *mfma*) echo "warning: tq4_mmq: refused" >&2 ;; esac
echo '{"device":{"family":"rdna3"}}'`,
		"jacquard": `case $* in *--roofline*)
case $* in *half_product*) products=30000 ;; *) products=6000 ;; esac
exec printf '%s\n' 'Limits: 800.0 GB/s read; 20000 G multiply-adds/s in int8, and 9000 in float32.' \
  'prefill 512 at depth 0 time' "all 100.0% 9.0 $products 1% arithmetic" 'decode 64 at depth 0 time' 'all 100.0% 600.0 5.0 75% memory'
esac
case $* in
*"-p 0 -n"*--parallel*) set 100 550 ;;
*tokens=256*) set 120 10 ;;
*tokens=512*) set 150 10 ;;
*submission_gib=64*) set 102 10 ;;
*submission_gib=256*) set 200 9 ;;
*half_product*) set 300 10; echo "warning: half_product: off, since it failed its self-check" >&2 ;;
*"--disable flash_attention"*) set 130 10 ;;
*variant=halves*) exit 1 ;;
*wmma*) set 140 10 ;;
*mfma*) set 900 10 ;;
*) set 100 10 ;;
esac
echo "[{\"avg_ts\":$1,\"stddev_ts\":0},{\"avg_ts\":$2,\"stddev_ts\":0}]"`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(k.folder, name), []byte("#!/bin/sh\n"+text+"\n"), 0o700))
	}
	return k
}

func TestTheCardScriptOutlivesACrashAndGoesOnWhereItStopped(t *testing.T) {
	k := scriptedKit(t)
	status, output := k.run("BUDGET=4 STALL=1", "check", "hip")
	require.Equal(t, 3, status, output)
	status, output = k.run("", "check", "hip")
	assert.Equal(t, 1, status, output)
	assert.Regexp(t, `(?s)failed \(137\) .* check-TestCrash\n.*ok .* check-TestStall\nok .* check-TestSound\n$`, k.read("summary.txt"))
	assert.Equal(t, 1, strings.Count(k.read("calls"), "Crash"))
}

func TestTheCardScriptGivesARowOnlyToAWinnerThatRan(t *testing.T) {
	k := scriptedKit(t)
	for range 2 {
		status, output := k.run("", "tune", "hip:0")
		assert.Equal(t, 1, status, output)
	}
	assert.Equal(t, 3, strings.Count(k.read("rows.hcl"), "rule "), k.read("rows.hcl"))
	plan, err := jacquard.Resolve("llama", jacquard.WithEnvironment(nil), jacquard.WithDevice("rdna3"), jacquard.WithOverlay(filepath.Join(k.folder, "rows.hcl")))
	require.NoError(t, err)
	assert.Equal(t, 512, plan.Run.Batch)
	_, flash := plan.Active("flash_attention")
	assert.False(t, flash)
	mmq, _ := lo.Find(plan.Decisions, func(d resolve.Decision) bool { return d.Feature == "tq4_mmq" })
	assert.Equal(t, "rdna3_swept wmma untested", mmq.Rule+" "+mmq.Params.Text("variant")+" "+string(mmq.Status))
}

func TestTheCardScriptSumsUpItsTimes(t *testing.T) {
	k := scriptedKit(t)
	status, output := k.run("GBS=1000 TOPS=200", "time", "hip")
	require.Zero(t, status, output)
	assert.Equal(t, `time-roofline: prefill at 6000 G multiply-adds/s, 30% of the measured int8 dot products, 6% of the rated int8 peak
time-roofline: decode at 600 GB/s, 75% of the measured bandwidth, 60% of the rated one
time-roofline-units: prefill at 30000 G multiply-adds/s, 150% of the measured int8 dot products, 30% of the rated int8 peak
time-streams: 8 streams at 5.5 times the speed of one
`, k.read("figures.txt"))
}

func TestTheCardScriptOnLavapipe(t *testing.T) {
	testenv.Slow(t)
	withoutDrivers(t)
	t.Setenv(resolve.LibraryEnv("vulkan"), testenv.Vulkan(t))
	k := kit{t, t.TempDir()}
	execute(t, exec.CommandContext(t.Context(), "bash", cardScript, "build", k.folder))
	for _, stage := range []string{"check", "time"} {
		status, output := k.run("ONLY=TestRoPE SHAPE=llama TYPE=q8_0 PROMPT=16 REPLY_TOKENS=2 DEPTH=8 RUNS=1", stage, "vulkan")
		require.Zero(t, status, output)
	}
	assert.Contains(t, k.read("check-TestRoPE.txt"), "--- PASS: TestRoPE")
	assert.Regexp(t, `(?s)Limits: .*decode 2 at depth 0 .*\n +all +100.0% .*% +(memory|arithmetic)\n`, k.read("time-roofline.txt"))

	assert.Regexp(t, `(?s)prefill at .* dot products\n.*decode at .* bandwidth\n.*8 streams at`, k.read("figures.txt"))

	status, output := k.run("", "check", "cuda")
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "there is no cuda device here")
}
