package matrix_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/testkit/matrixtest"
)

func builtin(t testing.TB, overlays ...string) *matrix.Matrix {
	text, err := os.ReadFile("../../matrix.hcl")
	require.NoError(t, err)
	sources := matrixtest.Sources("", overlays...)
	sources[0] = sources[0].File("../../matrix.hcl", text)
	m, err := matrix.Load(sources...)
	require.NoError(t, err)
	return m
}

type reportedDevice struct {
	capabilities.Device
	Expect struct{ Vendor, Family string }
	Trap   string
}

func reportedDevices(t *testing.T) []reportedDevice {
	text, err := os.ReadFile("testdata/devices.json")
	require.NoError(t, err)
	var list struct{ Devices []reportedDevice }
	require.NoError(t, json.Unmarshal(text, &list))
	require.NotEmpty(t, list.Devices)
	return list.Devices
}

func TestDevicesAsDriversReportThem(t *testing.T) {
	m := builtin(t)
	for _, entry := range reportedDevices(t) {
		facts := m.Facts(entry.Device, nil, nil)
		assert.Equal(t, entry.Expect.Vendor, facts.Device.Vendor, "%+v", entry)
		assert.Equal(t, entry.Expect.Family, facts.Family, "%+v", entry)
	}
}

func TestNamesAreReadWithoutTheirMarks(t *testing.T) {
	m := builtin(t, `format = 1
family "rdna3" { names = ["Radeon 780M", "amd radeon tm 760m"] }
family "alchemist" {
  vendor = "intel"
  names  = ["Intel Arc A750"]
}`)
	for name, want := range map[string]string{
		"AMD Radeon(TM) 8060S Graphics": "rdna3_5", "AMD Radeon (TM) 8050S": "rdna3_5", "AMD Radeon™ 8060S": "rdna3_5",
		"AMD Radeon(tm) 780M": "rdna3", "AMD Radeon(TM) 760M": "rdna3", "Intel(R) Arc(TM) A750 Graphics": "alchemist",
		"AMD Radeon(TM) Graphics": matrix.Unknown, "Apple A18 Pro": "a18",
	} {
		assert.Equal(t, want, m.Facts(capabilities.Device{API: "vulkan", Name: name}, nil, nil).Family, name)
	}
	assert.Equal(t, "a18", m.Facts(capabilities.Device{API: "metal", Name: "Apple GPU", Arch: "applegpu_g17p"}, nil, nil).Family)
}

func TestUnknownIsBetterThanAGuess(t *testing.T) {
	m := builtin(t)
	for why, device := range map[string]capabilities.Device{
		"a new target under an old name":     {API: "hip", Name: "AMD Radeon RX 7900 XTX", Arch: "gfx1300"},
		"a new target inside the name":       {API: "vulkan", Name: "AMD Radeon RX 7900 (RADV GFX1300)"},
		"a new capability":                   {API: "cuda", Name: "NVIDIA GeForce RTX 5090", Arch: "13.0"},
		"another vendor's name":              {API: "cuda", Name: "Apple M3"},
		"a longer number":                    {API: "metal", Name: "Apple M10"},
		"a phone chip of the M4's number":    {API: "metal", Name: "Apple A17 Pro GPU", Arch: "applegpu_g16p"},
		"names of two families":              {API: "vulkan", Name: "AMD Radeon RX 7900 (RADV NAVI21)"},
		"an Ampere part with Turing's name":  {API: "vulkan", Name: "NVIDIA GeForce RTX 2050"},
		"a driver's text is no pattern":      {API: "metal", Name: "Apple A??"},
		"a PCI vendor that is not its brand": {API: "vulkan", Name: "AMD Radeon VII", VendorID: 0x1414},
	} {
		assert.Equal(t, matrix.Unknown, m.Facts(device, nil, nil).Family, why)
	}
}

func TestEveryFamilysTypicalDeviceIsOfThatFamily(t *testing.T) {
	m := builtin(t)
	assert.Subset(t, m.Families(), []string{
		"generic", "avx2", "avx512", "neon", "i8mm", "m1", "m2", "m3", "m4", "m5", "gcn", "cdna1", "cdna2", "cdna3", "cdna4",
		"rdna1", "rdna2", "rdna3", "rdna3_5", "rdna4", "kepler", "maxwell", "pascal", "volta", "turing", "ampere", "ada", "hopper", "blackwell",
	})
	for _, name := range m.Families() {
		device, ok := m.Typical(name)
		require.True(t, ok)
		assert.NotEmpty(t, device.API)
		facts := m.Facts(device, nil, nil)
		assert.Equal(t, name, facts.Family)
		assert.Equal(t, name == "m5", device.HasTensor)
	}
}

func TestAnOverlayExtendsAFamilyOrTakesAChipFromIt(t *testing.T) {
	m := builtin(t, `
family "RDNA4" { arch = ["gfx1202"] }
family "navi31" {
  vendor = "amd"
  arch   = ["gfx1100"]
}`)
	for arch, want := range map[string]string{"gfx1202": "rdna4", "gfx1200": "rdna4", "gfx1100": "navi31", "gfx1101": "rdna3"} {
		assert.Equal(t, want, m.Facts(capabilities.Device{API: "hip", Arch: arch}, nil, nil).Family)
	}
	device, _ := m.Typical("rdna3")
	assert.Equal(t, "gfx1101", device.Arch)
}

func TestAFamilyNeedsNoVendorBlock(t *testing.T) {
	m := matrixtest.Load(t, `format = 1
family "rdna2" {
  vendor = "amd"
  arch   = ["gfx1030"]
  typical { api = "hip" }
}`)
	facts := m.Facts(capabilities.Device{API: "hip", Arch: "gfx1030:xnack-"}, nil, nil)
	assert.Equal(t, "amd rdna2", facts.Device.Vendor+" "+facts.Family)
}

func TestProductsAreFoundAsPeopleTypeThem(t *testing.T) {
	m := builtin(t)
	for family, names := range map[string][]string{
		"ada":       {"RTX 4090", "rtx4090", " GeForce  RTX-4070 Ti SUPER ", "NVIDIA® GeForce RTX™ 4060", "RTX 6000 Ada", "rtx4000ada", "L40S", "l4"},
		"ampere":    {"rtx 3090ti", "A100", "a10", "RTX A6000"},
		"blackwell": {"RTX 5090", "RTX PRO 6000"},
		"turing":    {"Quadro RTX 5000", "T4", "gtx 1660"},
		"maxwell":   {"M40"},
		"hopper":    {"h100", "H 100"},
		"rdna3":     {"rx 7900 xtx", "RX7900XTX", "radeonrx7600", "780M"},
		"rdna3_5":   {"AMD Radeon(TM) 8060S Graphics", "8060s", "strixhalo"},
		"rdna1":     {"RX 5700 XT"},
		"gcn":       {"RX 580", "Vega 64"},
		"cdna3":     {"Instinct MI300X", "mi 300x"},
		"m4":        {"M4 Max", "m4pro", "AppleM4"},
		// No card is guessed at.
		"":             {"RTX 5000", "RTX 4000", "RTX 2050", "RTX 40900", "RTX 6090", "M4000", "RTX 40?0", "rtx", "Vegas", "4", "™"},
		matrix.Unknown: {"NVIDIA Tesla M4", "AMD RTX 4090", "Apple A10", "NVIDIA GeForce RTX 6090"},
	} {
		for _, name := range names {
			device, ok := m.FindDevice(name)
			if assert.Equal(t, family != "", ok, name) && ok {
				assert.Equal(t, family, m.Facts(device, nil, nil).Family, name)
			}
		}
	}
	device, _ := m.FindDevice("m5 max")
	assert.True(t, device.HasTensor, "a product has its family's typical facts")
}

func TestEveryReportedNameAloneFindsItsFamily(t *testing.T) {
	m := builtin(t)
	for _, entry := range reportedDevices(t) {
		if entry.Expect.Family == matrix.Unknown || entry.Name == "AMD Radeon Graphics" {
			continue
		}
		device, _ := m.FindDevice(entry.Name)
		assert.Equal(t, entry.Expect.Family, m.Facts(device, nil, nil).Family, entry.Name)
	}
}

func FuzzFindDevice(f *testing.F) {
	f.Add("AMD Radeon(TM) RX7900XTX")
	f.Add("geforce rtx 4٠90 ?")
	m := builtin(f)
	f.Fuzz(func(t *testing.T, text string) {
		if device, ok := m.FindDevice(text); ok {
			assert.Equal(t, device.Vendor, m.Facts(device, nil, nil).Device.Vendor)
			assert.NotEmpty(t, device.API)
		}
	})
}

func TestFindDevice(t *testing.T) {
	m := builtin(t)
	for text, want := range map[string]string{
		"RDNA2": "amd hip rdna2", "gfx90a": "amd hip cdna2", "8.9": "nvidia cuda ada", "gfx1300": "amd hip unknown",
		"Apple M6": "apple metal unknown", "Apple M4 Max": "apple metal m4",
	} {
		device, ok := m.FindDevice(text)
		require.True(t, ok, text)
		assert.Equal(t, want, device.Vendor+" "+device.API+" "+m.Facts(device, nil, nil).Family)
	}
	for _, text := range []string{"rdna9", "apple", ""} {
		_, ok := m.FindDevice(text)
		assert.False(t, ok, text)
	}
}
