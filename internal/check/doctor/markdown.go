package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/internal/diag/printable"
)

// String is the report as Markdown that also reads well in a terminal.
func (r *Report) String() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	line("## Findings\n")
	if r.Healthy {
		line("None, up to position %d.", r.Depth)
	}
	for i, f := range r.Findings {
		line("%d. %s", i+1, strings.Join(f.lines(), "\n   "))
	}
	if len(r.Approximations) > 0 {
		line("\n## Approximations\n\nThese features are meant to change the output a little.\n")
	}
	for _, a := range r.Approximations {
		line("- `%s`: KL divergence %.2g, the same top token at %.0f%% of %d positions; `%s` turns it off",
			a.Feature, a.KL, 100*a.TopAgreement, a.Positions, a.Switch)
	}
	if len(r.Notes) > 0 {
		line("\n## Notes\n\n- %s", strings.Join(r.Notes, "\n- "))
	}
	line("\n## Checks\n")
	for _, c := range r.Checks {
		line("- %s: %s", c.Outcome, c.Name+lo.Ternary(c.Detail == "", "", " ("+c.Detail+")"))
	}
	d, m, run := r.Device, r.Model, r.Run
	line("\n## Setting\n")
	line("- build: jacquard %s", r.Build)
	line("- device: %s (%s, %s, family %s)", printable.Line(d.Name), d.API, printable.Line(d.Arch), d.Family)
	line("- model: %s, %d layers %d wide, %d heads of %d on %d key heads, %d experts; %s",
		m.Architecture, m.Layers, m.Width, m.Heads, m.HeadSize, m.KVHeads, m.Experts, strings.Join(m.WeightTypes, ", "))
	line("- run: `-t %d -b %d -c %d --cache-type-k %s --cache-type-v %s --prefill %s`",
		run.Threads, run.Batch, run.Context, run.CacheTypeK, run.CacheTypeV, run.Prefill)
	line("- features that are on:%s", lo.Ternary(len(r.Features) == 0, " none", ""))
	for _, f := range r.Features {
		settings := lo.Map(slices.Sorted(maps.Keys(f.Params)), func(name string, _ int) string { return fmt.Sprintf(", %s=%v", name, f.Params[name]) })
		line("  - `%s`, revision %d, by %s%s", f.Name, f.Revision, f.DecidedBy, strings.Join(settings, ""))
	}
	return b.String()
}

func (f Finding) lines() (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	switch {
	case f.Kind == DamagedFile:
		add("**The model's file looks damaged or incomplete.** Download or convert it again; `jacquard pull` repairs one from the hub.")
		for _, d := range f.Tensors {
			add("- `%s`: %s", printable.Clip(d.Tensor, 80), d.Detail)
		}
	case f.Kind == FeatureFault && len(f.With) > 0:
		add("**The feature `%s` is wrong together with `%s`.**", f.Feature, strings.Join(f.With, "` and `"))
	case f.Kind == FeatureFault:
		add("**The feature `%s` is wrong.**", f.Feature)
	case f.Kind == KernelFault:
		add("**A fast kernel of the plain graph differs from its portable twin.** No feature is to blame.")
	case f.Kind == DeviceFault:
		add("**The plain graph on the GPU does not give the CPU's results.** No feature is to blame; the driver or a kernel is.")
	case f.Kind == Harmful:
		add("**The approximate feature `%s` changes the output greatly.** Its kernels keep within their bounds, so look at its parameters.", f.Feature)
	case f.Feature != "":
		add("**With `%s`, the logits are not numbers.**", f.Feature)
	default:
		add("**The plain graph's logits are not numbers.** The model's file is most likely damaged: download or convert it again.")
	}
	if d := f.Difference; f.Kind == NotFinite {
		add("The first such node is `%s`, in %s at position %d: %s.", d.Node, d.Phase, d.Position, d.Detail)
	} else if d != nil {
		add("On %s, %s.", f.On, d)
	}
	if f.SelfCheck {
		add("The self-check turns it off whenever this model opens, so it is not what spoils the output.")
	}
	if f.Switch != "" {
		add("Avoid it with `%s`.", f.Switch)
	}
	return lines
}
