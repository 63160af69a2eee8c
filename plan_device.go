package jacquard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/diag/suggest"
)

// imagine is findDevices for a question, whose device need not be here.
func (c *config) imagine(ctx context.Context, resolver *resolve.Resolver) (choices, error) {
	found, err := c.findDevices(ctx, resolver)
	if err == nil || found.processor.API == "" {
		return found, err
	}
	text, m := strings.TrimSpace(c.device), resolver.Matrix()
	name, _, _ := strings.Cut(strings.ToLower(text), ":")
	_, unbuilt := resolver.Registry().Backend(name)
	absent, isAbsent := errors.AsType[absentError](err)
	switch device, imagined := m.Imagine(text); {
	case strings.HasPrefix(text, "{"):
		found.last, err = deviceFromJSON(text)
	case isAbsent:
		c.logger.Warn(fmt.Sprintf("there is no %s device here, so the plan is for one of no known family", name), "reason", absent.Reason)
		found.last, err = capabilities.Device{API: name}, nil
	case unbuilt == nil:
	case slices.Contains(m.Backends(), name):
		found.last, err = capabilities.Device{API: name}, nil
	case imagined:
		found.last, err = device, nil
	default:
		err = fmt.Errorf("the device %q is not a back end, a family, an architecture or a JSON entry. %s",
			text, suggest.Hint(text, slices.Concat(m.Backends(), m.Families())))
	}
	return found, err
}

func deviceFromJSON(text string) (capabilities.Device, error) {
	var entry struct {
		capabilities.Device
		// A list of devices carries these notes, and a plan's device these conclusions.
		Expect, Source, Trap, Family, Classes, ID, Admission, Also any
		Basis                                                      any `json:"family_told_by"`
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&entry)
	switch {
	case err != nil:
	case decoder.More():
		err = errors.New("there is more than one entry")
	case entry.API == "":
		err = errors.New(`"api" is missing`)
	default:
		return entry.Device, nil
	}
	return capabilities.Device{}, fmt.Errorf(`cannot read the device: %w; write it like {"api": "hip", "name": "AMD Radeon", "arch": "gfx1100"}`, err)
}
