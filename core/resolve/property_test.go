package resolve_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/testkit/matrixtest"
)

// forRandomCases calls check with seeded random overlays, facts and switches.
func forRandomCases(t *testing.T, check func(r *resolve.Resolver, question string, random *rand.Rand)) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words string) string {
		list := strings.Split(words, "|")
		return list[random.IntN(len(list))]
	}
	const features, families = "skip|skip_tau|fuse_rope|fuse_affine|groups", "avx2|m3|m4|m5|rdna3|ampere|hopper"
	for range 100 {
		overlays := lo.Times(random.IntN(5), func(int) string {
			return overlay(pick(features), pick("enabled = true|enabled = true|enabled = false")+";"+
				pick(fmt.Sprintf(`|devices = [%q]|models = ["iswa"]|when = run.quantized_v`, pick(families)))+";"+pick("|evidence { revision = 1 }"))
		})
		r := resolver(t, overlays...)
		for range 20 {
			words := []string{pick(families), pick("|llama|gemma4"), pick("|q8_0|q8_0"), pick("|exact"), pick("||||vulkan")}
			for range random.IntN(5) {
				words = append(words, pick("+|-|JACQUARD_ENABLE=|JACQUARD_DISABLE=")+pick(features+"|all"))
				words = append(words, pick("||TURBO_SKIP=0|TURBO_SKIP=1|TURBO_SKIP_TAU=0|TURBO_SKIP_TAU=0.1|LUCE_WIDTH=1|LUCE_WIDTH=2|"+
					"DS4_METAL_DISABLE_ROPE=1|skip_tau.tau=0.2|groups.width=1|skip.threshold=0.1"))
			}
			check(r, strings.Join(words, " "), random)
		}
	}
}

func TestAnOverrideNeverBeatsCannotRun(t *testing.T) {
	refused := 0
	forRandomCases(t, func(r *resolve.Resolver, question string, _ *rand.Rand) {
		q, p := request(r, question), plan(t, r, question)
		for _, f := range r.Registry().Features() {
			spec := f.Spec()
			can := q.Device.API != "vulkan" &&
				slices.ContainsFunc(spec.Kernels, func(k plugin.Kernel) bool { return k.Backend() == q.Device.API }) &&
				(spec.Requires == nil || spec.Requires(q.Device, q.Model, *q.Run) == nil) &&
				lo.EveryBy(spec.Needs, func(need string) bool { _, on := p.Active(need); return on })
			e := explain(t, p, spec.Name)
			if _, on := p.Active(spec.Name); !can {
				require.False(t, on, "%s for %s", spec.Name, question)
				refused += lo.CountBy(e.Overrides, func(o resolve.Override) bool { return strings.HasPrefix(o.Outcome, "refused") })
			}
		}
	})
	require.Greater(t, refused, 500, "the cases must try to force features on")
}

func TestDisablingAllLeavesNothingOn(t *testing.T) {
	forRandomCases(t, func(r *resolve.Resolver, question string, _ *rand.Rand) {
		byOption, byEnv := request(r, question+" -all"), request(r, question+" JACQUARD_DISABLE=all")
		byEnv.Enable, byEnv.Set = nil, nil
		for _, q := range []resolve.Request{byOption, byEnv} {
			p, err := r.Plan(q)
			require.NoError(t, err)
			for _, d := range p.Decisions {
				require.Equal(t, new(false), d.Enabled, "%s for %s", d.Feature, question)
			}
		}
	})
}

func TestThePlanDoesNotDependOnRegistrationOrder(t *testing.T) {
	forRandomCases(t, func(r *resolve.Resolver, question string, random *rand.Rand) {
		plugins := matrixtest.Plugins()
		random.Shuffle(len(plugins), func(i, j int) { plugins[i], plugins[j] = plugins[j], plugins[i] })
		shuffled := resolve.New(r.Matrix(), matrixtest.Registry(t, plugins...))
		require.Equal(t, string(lo.Must(json.Marshal(plan(t, r, question)))), string(lo.Must(json.Marshal(plan(t, shuffled, question)))))
	})
}

func TestADecisionWithoutAModelHoldsForEveryModel(t *testing.T) {
	forRandomCases(t, func(r *resolve.Resolver, question string, _ *rand.Rand) {
		question = strings.NewReplacer("llama", "", "gemma4", "").Replace(question)
		open := plan(t, r, question)
		for _, model := range []string{" llama", " gemma4"} {
			for i, d := range plan(t, r, question+model).Decisions {
				require.NotNil(t, d.Enabled)
				if want := open.Decisions[i].Enabled; want != nil {
					require.Equal(t, *want, *d.Enabled, "%s for %s", d.Feature, question+model)
				}
			}
		}
	})
}

func TestTheSwitchShownReversesTheDecision(t *testing.T) {
	forRandomCases(t, func(r *resolve.Resolver, question string, _ *rand.Rand) {
		question = "llama " + question
		for _, d := range plan(t, r, question).Decisions {
			if d.Reverse == "" {
				require.Equal(t, resolve.ByRequirement, d.DecidedBy)
				continue
			}
			after := question + " " + strings.NewReplacer("--enable ", "+", "--disable ", "-").Replace(d.Reverse)
			if variable, ok := strings.CutPrefix(d.Reverse, "unset "); ok {
				after = question + " " + variable + "="
			} else if strings.HasPrefix(d.Reverse, "replace ") {
				continue
			}
			_, on := plan(t, r, after).Active(d.Feature)
			require.NotEqual(t, *d.Enabled, on, "%s for %s", d.Feature, after)
		}
	})
}
