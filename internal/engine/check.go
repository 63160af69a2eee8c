package engine

import "github.com/jacquard/jacquard/core/plugin"

// Check is [Wire], and then returns what the back ends would refuse of the graphs. It touches no device.
// A back end that this build lacks, or that is no [plugin.Checker], refuses nothing.
func Check(config Config) error {
	wirings, graphs, err := wireAll(config)
	if err != nil {
		return err
	}
	for _, load := range config.loads(wirings[0], graphs) {
		backend, wanted, missing := load.request(map[string][]string{})
		if checker, ok := backend.(plugin.Checker); ok && missing == nil {
			if err := checker.Check(wanted); err != nil {
				return err
			}
		}
	}
	return nil
}
