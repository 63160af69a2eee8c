package matrixedit

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/testkit/matrixtest"
)

func admit(t *testing.T, overlay string, a Admission) (*Edit, error) {
	t.Helper()
	return Admit(matrixtest.Sources(matrixtest.Text, overlay), 1, matrixtest.Registry(t, matrixtest.Plugins()...), a)
}

// admitTwice returns the edited overlay, and checks that a second admission leaves it alone.
func admitTwice(t *testing.T, overlay string, a Admission) string {
	t.Helper()
	edit, err := admit(t, overlay, a)
	require.NoError(t, err)
	require.NotEmpty(t, edit.Changes)
	again, err := admit(t, string(edit.Text), a)
	require.NoError(t, err)
	assert.Equal(t, string(edit.Text), string(again.Text))
	assert.Empty(t, again.Added)
	return string(edit.Text)
}

func TestAdmitKeepsCommentsAndLayout(t *testing.T) {
	const rule = `  rule "hopper_cuda" {
    devices  = ["hopper"]
    backends = ["cuda"]
    enabled  = true
    status   = "untested"
  }
`
	tabbed := strings.NewReplacer("    dev", "\t\tdev", "    ", "\t\t", "  rule", "\trule", "  }", "\t}").Replace(rule)
	for name, c := range map[string]struct{ before, after string }{
		"a new file":       {"", "format = 1\n\nfeature \"skip\" {\n" + rule + "}\n"},
		"no final newline": {"format=1 # mine", "format=1 # mine\n\nfeature \"skip\" {\n" + rule + "}\n"},
		"an empty block":   {"feature \"skip\" {} # later\n", "feature \"skip\" {\n" + rule + "} # later\n"},
		"a one-line block": {`feature "skip" { summary = "x" }`, "feature \"skip\" {\n  summary = \"x\"\n" + rule + "}"},
		"no rules yet":     {"feature \"skip\" {\n  # none\n}\n", "feature \"skip\" {\n  # none\n" + rule + "}\n"},
		"an alias, tabs and a rule that says off": {
			"Feature \"Sparse\"   {\n\n\t# Off for now.\n\trule \"off\" { enabled=false }\n}\n",
			"Feature \"Sparse\"   {\n\n" + tabbed + "\t# Off for now.\n\trule \"off\" { enabled=false }\n}\n",
		},
	} {
		a := Admission{Feature: "skip", Device: capabilities.Device{API: "cuda", Arch: "9.0"}}
		assert.Equal(t, c.after, admitTwice(t, c.before, a), name)
		if strings.Contains(c.before, "\n") {
			windows := func(s string) string {
				s, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n"))
				require.NoError(t, err)
				return s
			}
			assert.Equal(t, windows(c.after), admitTwice(t, windows(c.before), a), name)
			for _, head := range []string{"\ufeff# Größe\n", "# Gr\xf6\xdfe\n"} {
				for _, end := range []string{"\n", "\r\n", "\r"} {
					save := func(s string) string { return strings.ReplaceAll(head+s, "\n", end) }
					assert.Equal(t, save(c.after), admitTwice(t, save(c.before), a), "%s after %q with %q", name, head, end)
				}
			}
		}
	}
}

func TestAdmitFoundsAFamily(t *testing.T) {
	for want, c := range map[string]struct{ admitted, sibling, stranger capabilities.Device }{
		"gfx1300": {
			capabilities.Device{API: "hip", Arch: "gfx1300:xnack-"},
			capabilities.Device{API: "hip", Arch: "gfx1300"}, capabilities.Device{API: "hip", Arch: "gfx1301"}},
		"m6": {
			capabilities.Device{API: "metal", Name: "Apple M6 Max"},
			capabilities.Device{API: "metal", Name: "Apple M6"}, capabilities.Device{API: "metal", Name: "Apple M60"}},
		"nvidia_13_0": {
			capabilities.Device{API: "cuda", Arch: "13.0"},
			capabilities.Device{API: "cuda", Arch: "13.0", Name: "other"}, capabilities.Device{API: "hip", Arch: "13.0"}},
		"amd_0x7590": {
			capabilities.Device{API: "hip", Arch: "9.0", DeviceID: 0x7590},
			capabilities.Device{API: "vulkan", VendorID: 0x1002, DeviceID: 0x7590}, capabilities.Device{API: "hip", Arch: "9.0"}},
	} {
		m := matrixtest.Load(t, matrixtest.Text, admitTwice(t, "", Admission{Feature: "skip", Device: c.admitted}))
		assert.Equal(t, want, m.Facts(c.sibling, nil, nil).Family)
		assert.Equal(t, matrix.Unknown, m.Facts(c.stranger, nil, nil).Family)
	}
}

func TestAdmitJoinsAFamilyForSomeModels(t *testing.T) {
	device := capabilities.Device{API: "hip", Arch: "gfx1104"}
	m := matrixtest.Load(t, matrixtest.Text, admitTwice(t, "", Admission{Feature: "skip", Device: device, Family: "RDNA3", Models: []string{"iswa"}}))
	rule := m.Feature("skip").Rules[0]
	for profile, want := range map[string]matrix.Truth{"gemma4": matrix.Yes, "llama": matrix.No} {
		facts := m.Facts(device, new(m.Profiles()[profile]), nil)
		assert.Equal(t, "rdna3", facts.Family)
		assert.Equal(t, want, facts.Meet(rule))
	}
}

func TestAdmitEditsAWholeMatrix(t *testing.T) {
	edit, err := Admit(matrixtest.Sources(matrixtest.Text), 0, matrixtest.Registry(t, matrixtest.Plugins()...),
		Admission{Feature: "skip", Device: capabilities.Device{API: "hip", Arch: "gfx1300"}})
	require.NoError(t, err)
	family, rule, _ := strings.Cut(edit.Added, "rule ")
	assert.Equal(t, matrixtest.Text, strings.NewReplacer("\n"+family, "", indented("rule "+rule, "  "), "").Replace(string(edit.Text)))
}

func TestADriversTextStaysTextInWrittenHCL(t *testing.T) {
	device := capabilities.Device{API: "cuda", Arch: "13\"]\n}\nfeature \"groups\" { ${x} %{if} \\ \x1b[2j"}
	overlay := admitTwice(t, "", Admission{Feature: "skip", Device: device})
	assert.NotContains(t, overlay, "\x1b")
	m := matrixtest.Load(t, matrixtest.Text, overlay)
	typical, _ := m.Typical(m.Facts(device, nil, nil).Family)
	assert.Equal(t, device.Arch, typical.Arch)
	assert.Len(t, m.Feature("groups").Rules, 1)
}

func TestAdmitRefuses(t *testing.T) {
	hopper := capabilities.Device{API: "cuda", Arch: "9.0"}
	for want, c := range map[string]struct {
		overlay string
		Admission
	}{
		"nothing tells this chip":  {"", Admission{Feature: "skip", Device: capabilities.Device{API: "metal", Name: "Apple Paravirtual device"}}},
		`Did you mean "iswa"?`:     {"", Admission{Feature: "skip", Device: hopper, Models: []string{"isw"}}},
		"of the family hopper":     {"", Admission{Feature: "skip", Device: hopper, Family: "ampere"}},
		"overlay1.hcl:1: Unclosed": {"feature \"skip\" {", Admission{Feature: "skip", Device: hopper}},
		"edit it there":            {"feature \"skip\" {\nrule \"hopper_cuda\" { enabled = false }\n}", Admission{Feature: "skip", Device: hopper}},
	} {
		_, err := admit(t, c.overlay, c.Admission)
		assert.ErrorContains(t, err, want)
	}
}
