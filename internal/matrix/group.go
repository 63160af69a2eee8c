package matrix

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
)

// maxSharedRules bounds the copies that groups make of their rules.
const maxSharedRules = 1 << 16

// group is features that share rules. Loading gives each a copy of them.
type group struct {
	features []word
	rules    []writtenRule
}

func (l *loader) group(name string, b *body) {
	g := l.groups.byName[name]
	if g == nil {
		g = &group{}
		l.groups.set(name, g)
	}
	b.get("summary", new(string))
	g.features = append(g.features, b.names("features")...)
	if len(g.features) == 0 && !l.lost[name] {
		l.fail(b.at, fmt.Sprintf("Group %q has no features", name), `Add a line such as: features = ["fuse_qkv"], or name a group of the matrix.`)
	}
	b.named("rule", func(name string, b *body) { g.rules = append(g.rules, b.rule(name)) })
}

// linkGroups puts the groups' rules after those that a feature has of its own in the same file.
func (l *loader) linkGroups() {
	type key struct {
		feature *Feature
		overlay int
		rule    string
	}
	taken := map[key]*Rule{}
	for _, f := range l.m.features.values() {
		for _, r := range f.Rules {
			taken[key{f, r.Overlay, r.Name}] = r
		}
	}
	copies := 0
	for _, g := range l.groups.values() {
		members := l.members(g)
		copies += len(members) * len(g.rules)
		if copies > maxSharedRules {
			l.fail(g.features[0].at, "Too many shared rules", fmt.Sprintf("The limit is %d, counting each once for every feature.", maxSharedRules))
			return
		}
		for _, f := range members {
			for _, written := range g.rules {
				r := new(*written.Rule)
				if other := taken[key{f, r.Overlay, r.Name}]; other != nil {
					l.fail(r.at, fmt.Sprintf("Duplicate rule %q for %s", r.Name, f.Name), "It is also declared at "+other.Range+". Rename one.")
				}
				taken[key{f, r.Overlay, r.Name}] = r
				l.bind(f, r, written)
				f.Rules = append(f.Rules, r)
			}
		}
	}
	for _, f := range l.m.features.values() {
		slices.SortStableFunc(f.Rules, func(a, b *Rule) int { return cmp.Compare(b.Overlay, a.Overlay) })
	}
}

func (l *loader) members(g *group) (members []*Feature) {
	for _, name := range g.features {
		if f := l.m.Feature(name.text); f != nil {
			members = append(members, f)
		} else {
			l.missing("feature", name, l.m.features.names)
		}
	}
	return lo.Uniq(members)
}
