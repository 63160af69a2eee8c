package jacquard

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/load/probe"
)

func probeEach(ctx context.Context, registry *plugin.Registry, apis []string) []probe.Answer {
	return probe.Each(apis, func(api string) probe.Answer { return probe.One(ctx, registry, api) })
}

// choices are the devices that a model may go to.
type choices struct {
	// gpus are tried in turn, if the matrix admits them for the model.
	gpus []capabilities.Device
	// last must serve if none of them does. It is the device that the caller named, or the processor.
	last, processor capabilities.Device
}

func (c *config) automatic() bool {
	name := strings.ToLower(strings.TrimSpace(c.device))
	return name == "" || name == "auto"
}

// findDevices loads no driver but that of the named device, or those that some rule admits.
func (c *config) findDevices(ctx context.Context, resolver *resolve.Resolver) (found choices, err error) {
	if found.processor, err = findNamed(ctx, resolver.Registry(), resolve.CPU); err != nil {
		return found, err
	}
	switch found.last = found.processor; {
	case !c.automatic():
		found.last, err = findNamed(ctx, resolver.Registry(), c.device)
	case c.gpuLayers != 0:
		for _, p := range probeEach(ctx, resolver.Registry(), resolver.Hopeful()) {
			found.gpus = append(found.gpus, p.Devices...)
		}
		err = ctx.Err()
	}
	return found, err
}

// admitted lists the GPUs that may be taken unasked.
func (found choices) admitted(q question) []capabilities.Device {
	return lo.Filter(found.gpus, func(d capabilities.Device, _ int) bool {
		return lo.FromPtrOr(lo.FromPtr(q.resolver.Admit(d, q.facts, &q.run)).Enabled, false)
	})
}

// first is the device that a model goes to if it will serve.
func (found choices) first(q question) capabilities.Device {
	return lo.FirstOr(found.admitted(q), found.last)
}

// absentError reports a back end that has no device at all.
type absentError probe.Answer

func (e absentError) Error() string {
	return fmt.Sprintf(`there is no %s device: %s; "resolve devices" lists what there is`, e.API, e.Reason)
}

func findNamed(ctx context.Context, registry *plugin.Registry, id string) (none capabilities.Device, err error) {
	api, number, numbered := strings.Cut(strings.ToLower(strings.TrimSpace(id)), ":")
	if _, err := registry.Backend(api); err != nil {
		return none, err
	}
	index := 0
	if numbered {
		if index, err = strconv.Atoi(number); err != nil || index < 0 {
			return none, fmt.Errorf("there is no device %q; a back end's devices are numbered from 0, as in %s:0", id, api)
		}
	}
	switch p := probe.One(ctx, registry, api); {
	case ctx.Err() != nil:
		return none, ctx.Err()
	case len(p.Devices) == 0:
		return none, absentError(p)
	default:
		if device, ok := lo.Find(p.Devices, func(d capabilities.Device) bool { return d.Index == index }); ok {
			return device, nil
		}
		return none, fmt.Errorf("there is no device %q; %s has %d, numbered from 0", id, api, len(p.Devices))
	}
}
