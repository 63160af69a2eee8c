package amd

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/internal/drivertest"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/testkit/standin"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func TestEveryListedChipLoadsAKernelOrResolveSaysWhyNot(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "matrix.hcl"))
	require.NoError(t, err)
	chips := lo.Uniq(regexp.MustCompile(`gfx\d\w+`).FindAllString(string(text), -1))
	resolver, err := jacquard.NewResolver(jacquard.WithEnvironment(nil), jacquard.WithPlugins(New("")))
	require.NoError(t, err)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	opened := map[int]int{}
	for _, version := range []int{60342134, 70051831} {
		narrow, wide := lo.FilterReject(chips, func(chip string, _ int) bool { return strings.HasPrefix(chip, "gfx1") })
		for wave, archs := range map[int][]string{32: narrow, 64: wide} {
			d := hip{standin.HIP(t, wave, standin.Options{Archs: archs, Version: version})}
			found, err := d.Probe()
			require.NoError(t, err)
			for _, facts := range found {
				facts.Emulated = false
				admission := lo.Must(resolver.Plan(resolve.Request{Device: facts})).Admission
				device, err := d.Open(facts.Index)
				if err != nil {
					assert.Equal(t, fmt.Sprint("cannot run: ", err), admission.Reason)
					continue
				}
				assert.NotEqual(t, resolve.ByRequirement, admission.DecidedBy, facts.Arch)
				_, err = device.Load(drivertest.Image(t, device.Limits().Target))
				assert.NoError(t, err, facts.Arch)
				require.NoError(t, device.Close())
				opened[version]++
			}
		}
	}
	assert.Equal(t, map[int]int{60342134: 5, 70051831: 19}, opened)
}
