package matrixedit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/matrix"
)

// recordBackend is Record for a back end. A pass admits it on the device's family, for
// any model, since the self-check tries each one's kernels. A failure bars it for
// the model's architecture, and only a pass with that architecture lifts the bar.
func recordBackend(sources []matrix.Source, target int, registry *plugin.Registry, f Finding) ([]byte, Recorded, error) {
	m, was, err := f.ask(sources, registry)
	if err != nil {
		return nil, Recorded{}, err
	}
	facts := m.Facts(f.Case.Device, nil, nil)
	if facts.Family == matrix.Unknown {
		return nil, Recorded{}, errors.New(`the device has no family to write a rule for; give it one with "resolve admit FEATURE"`)
	}
	f.Evidence.Family, f.Evidence.Backend = facts.Family, facts.Device.API
	rule := matrix.Rule{Name: facts.Family, Status: f.Status, Enabled: f.Status == matrix.Verified, Reason: f.Reason, Evidence: []matrix.Evidence{f.Evidence}}
	var when []string
	if narrow := facts.Family + "_" + f.Case.Model.Architecture; !rule.Enabled || was.Decision.Rule == narrow {
		rule.Name, when = narrow, []string{"model.architecture == " + literal(f.Case.Model.Architecture)}
	}

	overlay := lo.CountBy(sources[:target+1], func(s matrix.Source) bool { return s.Kind == matrix.Overlay })
	met := lo.FilterMap(was.Rules, func(t resolve.Trial, _ int) (string, bool) {
		return t.Name, t.Matches == matrix.Yes && t.Overlay == overlay
	})
	sources = slices.Clone(sources)
	sources[target].Text, err = splice(sources[target].Text, func(d document) (document, error) {
		return d.setRule("backend", []string{f.Feature}, rule.Name, spellRule(rule, matrix.Evidence{Family: facts.Family}, when), met)
	})
	if err == nil {
		err = f.decides(sources, registry, rule.Name)
	}
	if err != nil {
		return nil, Recorded{}, err
	}
	return sources[target].Text, Recorded{f.Feature, rule.Name, false, rule.Status, rule.Enabled, lo.FromPtr(was.Decision.Admitted)}, nil
}

// decides returns an error unless the edited sources load, and a rule decides the finding's case.
func (f Finding) decides(sources []matrix.Source, registry *plugin.Registry, rule string) error {
	_, is, err := f.ask(sources, registry)
	if err != nil {
		return fmt.Errorf("the edit would not load: %w", err)
	}
	if is.Decision.Rule != rule {
		return fmt.Errorf("the new rule would lose to %s at %s", is.Decision.Rule, is.Decision.Range)
	}
	return nil
}
