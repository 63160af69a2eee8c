package cpu

import "github.com/jacquard/jacquard/core/plugin"

// Check implements plugin.Checker.
func (b backend) Check(config plugin.Config) error {
	_, err := b.prepare(config, true)
	return err
}
