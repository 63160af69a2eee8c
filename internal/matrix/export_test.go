package matrix

import "github.com/jacquard/jacquard/core/plugin"

// LintWork also returns the steps that lint took.
func (m *Matrix) LintWork(registry *plugin.Registry) (Problems, int) {
	l := m.lint(registry)
	return l.sorted(), searchSteps - *l.steps
}
