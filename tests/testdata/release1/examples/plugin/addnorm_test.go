package addnorm_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"example.com/addnorm"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/cli"
)

// Given a profile, qualify makes a small random model, so the test needs no file.
func TestLogitsKeepTheirBits(t *testing.T) {
	for _, profile := range []string{"llama", "gemma4"} {
		var out, log bytes.Buffer
		args := []string{"qualify", "-m", profile, "--device", "cpu", "-d", "128", "--no-overlay", "--json", addnorm.Name}
		if status := cli.Jacquard(t.Context(), args, cli.IO{Out: &out, Err: &log}, addnorm.Feature{}); status != 0 {
			t.Fatalf("%s: %s%s", profile, &log, &out)
		}
		// Correct is false too if the kernel never ran.
		var report struct{ Results []struct{ Correct bool } }
		if err := json.Unmarshal(out.Bytes(), &report); err != nil || len(report.Results) != 1 || !report.Results[0].Correct {
			t.Errorf("%s: not shown to be exact (%v): %s", profile, err, &out)
		}
	}
}

func TestTheOverlayTurnsItOnAndTheRollbackOff(t *testing.T) {
	for _, c := range []struct {
		overlays []string
		rollback string
		want     bool
	}{
		{nil, "", false},
		{[]string{"overlay.hcl"}, "", true},
		{[]string{"overlay.hcl"}, "1", false},
	} {
		plan, err := jacquard.Resolve("llama", jacquard.WithPlugins(addnorm.Feature{}), jacquard.WithOverlay(c.overlays...),
			jacquard.WithEnvironment(map[string]string{"ADD_NORM_DISABLE": c.rollback}))
		if err != nil {
			t.Fatal(err)
		}
		if _, on := plan.Active(addnorm.Name); on != c.want {
			t.Errorf("with overlays %q and rollback %q, on is %t", c.overlays, c.rollback, on)
		}
	}
}
