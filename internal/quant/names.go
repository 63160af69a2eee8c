package quant

import (
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
)

// ParseType finds a type by its name, in any letter case.
func ParseType(name string) (dtype.Type, error) {
	for _, t := range dtype.All() {
		if strings.EqualFold(t.String(), name) {
			return t, nil
		}
	}
	return 0, fmt.Errorf("unknown weight type %q; the supported types are %s", name, TypeNames(dtype.All()))
}

// TypeNames joins the names of types for a message.
func TypeNames(types []dtype.Type) string {
	return strings.Join(lo.Map(types, func(t dtype.Type, _ int) string { return t.String() }), ", ")
}
