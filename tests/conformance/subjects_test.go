package conformance

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/amd"
	"github.com/jacquard/jacquard/backends/apple"
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/backends/nvidia"
	"github.com/jacquard/jacquard/backends/vulkan"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/testkit/standin"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

var hardware = flag.String("device", "", "run on this device alone: cuda, hip, metal or vulkan, with an optional :N")

// simulated lists what runs with no GPU. Each skips its test if it is not installed.
func simulated() map[string]func(t *testing.T) plugin.Backend {
	return map[string]func(t *testing.T) plugin.Backend{
		"cpu": func(t *testing.T) plugin.Backend {
			backend, err := cpu.New("")
			require.NoError(t, err)
			return backend
		},
		"lavapipe": func(t *testing.T) plugin.Backend { return vulkan.New(testenv.Vulkan(t)) },
		"cuda":     func(t *testing.T) plugin.Backend { return nvidia.New(standin.CUDA(t, standin.Options{})) },
		"hip32":    func(t *testing.T) plugin.Backend { return amd.New(standin.HIP(t, 32, standin.Options{})) },
		"hip64":    func(t *testing.T) plugin.Backend { return amd.New(standin.HIP(t, 64, standin.Options{})) },
		"metal32":  func(t *testing.T) plugin.Backend { return apple.New(standin.Metal(t, 32, standin.Options{})) },
		"metal64":  func(t *testing.T) plugin.Backend { return apple.New(standin.Metal(t, 64, standin.Options{})) },
	}
}

func probe(t *testing.T, backend plugin.Backend, index int) subject {
	devices, err := backend.Probe()
	require.NoError(t, err)
	require.Greater(t, len(devices), index)
	return subject{backend, devices[index]}
}

// onEach runs a test on every subject.
func onEach(t *testing.T, test func(t *testing.T, s subject)) {
	if *hardware == "" {
		for name, backend := range simulated() {
			t.Run(name, func(t *testing.T) {
				if name == "hip32" || name == "metal64" { // the rest have every API and both widths
					testenv.Slow(t)
				}
				test(t, probe(t, backend(t), 0))
			})
		}
		return
	}
	api, number, _ := strings.Cut(*hardware, ":")
	index, err := strconv.Atoi("0" + number)
	require.NoError(t, err)
	for _, backend := range []plugin.Backend{nvidia.New(""), amd.New(""), apple.New(""), vulkan.New(os.Getenv("JACQUARD_VULKAN_LIBRARY"))} {
		if backend.Name() == api {
			s := probe(t, backend, index)
			t.Logf("on %s (%s)", s.device.Name, s.device.Driver)
			test(t, s)
			return
		}
	}
	t.Fatalf("there is no back end %q", api)
}
