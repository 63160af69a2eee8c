package matrix

import (
	_ "embed" // for the profiles
	"slices"
	"strings"

	"github.com/samber/lo"
)

//go:embed profiles.hcl
var profiles string

// addProfiles adds the built-in profiles whose names the matrix has not taken.
func (l *loader) addProfiles() {
	b := l.openFile(Source{Name: l.unusedName("built-in profiles.hcl"), Text: []byte(profiles), Builtin: true})
	b.labelled("profile", func(name string, b *body) {
		if !l.m.profiles.has(name) {
			l.profile(name, b)
			b.close()
		}
	})
}

func (l *loader) profile(name string, b *body) {
	model := l.m.profiles.byName[name]
	b.get("summary", new(string))
	b.fill(&model)
	model.Architecture = strings.ToLower(model.Architecture)
	model.WeightTypes = lo.Map(model.WeightTypes, func(t string, _ int) string { return strings.ToLower(t) })
	slices.Sort(model.WeightTypes)
	l.m.profiles.set(name, model)
}
