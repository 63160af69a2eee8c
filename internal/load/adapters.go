package load

import (
	"context"
	"fmt"

	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/modelfile/hub"
)

// withAdaptersHere downloads the adapters that are on the hub, and returns options that name their paths.
// They are small, so they come before the model, whose outline can then be refused with them.
func (o *Options) withAdaptersHere(ctx context.Context) (_ *Options, err error) {
	here := *o
	here.Adapters = nil
	for _, a := range o.Adapters {
		if hub.IsRef(a.Path) {
			fetch := o.hubOptions(nil, modelfile.CheckIsAdapter)
			fetch.VetConfig, fetch.Adapter = nil, true
			if a.Path, err = hub.Fetch(ctx, a.Path, fetch); err != nil {
				return nil, fmt.Errorf("the adapter %w", err)
			}
		}
		here.Adapters = append(here.Adapters, a)
	}
	return &here, nil
}
