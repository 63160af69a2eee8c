package matrix

import (
	"slices"
	"strings"

	"github.com/jacquard/jacquard/capabilities"
)

// findProduct returns the device that a person means by a product's name.
// Case, spacing and trademark signs do not matter, and its brands may be left out.
func (m *Matrix) findProduct(text string) (capabilities.Device, bool) {
	words := productWords(capabilities.Device{Name: text})
	typed, maker := m.withoutBrands(strings.Join(words, ""))
	families := slices.DeleteFunc(m.families.values(), func(f *family) bool { return maker != "" && f.vendor != maker })
	// As a driver would spell it, or else as the matrix does.
	for _, name := range []string{strings.TrimSpace(text), m.listedName(typed, families)} {
		var found []capabilities.Device
		for _, f := range families {
			d := m.typicalDevice(f)
			d.Name, d.Arch, d.DeviceID = name, "", 0
			if _, family, _ := m.classify(d); family == f.name {
				found = append(found, d)
			}
		}
		if len(found) == 1 {
			return found[0], true
		}
	}
	return capabilities.Device{}, false
}

// withoutBrands takes the brands off the front of a name that has no spaces, and says whose they were.
func (m *Matrix) withoutBrands(name string) (rest, vendor string) {
	for _, v := range m.vendors.values() {
		for _, brand := range v.brands {
			if after, ok := strings.CutPrefix(name, brand); ok && after != "" {
				rest, _ = m.withoutBrands(after)
				return rest, v.name
			}
		}
	}
	return name, ""
}

// listedName spells out a name that has neither spaces nor brands, after the longest
// listed name that it begins with. It is empty if the name may be short for another family's.
func (m *Matrix) listedName(typed string, families []*family) string {
	var best mark
	var length int
	var longer []*family
	for _, f := range families {
		for _, k := range f.marks {
			if k.basis != byName {
				continue
			}
			listed, _ := m.withoutBrands(strings.ReplaceAll(k.text, " ", ""))
			switch {
			case !beginsWith(typed, listed):
				if beginsWith(listed, typed) {
					longer = append(longer, f)
				}
			case len(listed) > length:
				best, length = k, len(listed)
			}
		}
	}
	if length == 0 || slices.ContainsFunc(longer, func(f *family) bool { return f != best.family }) {
		return ""
	}
	// From the end, since the listed name may begin with brands.
	name := []byte(best.text)
	for i, j := len(name)-1, length-1; j >= 0; i-- {
		if name[i] != ' ' {
			name[i], j = typed[j], j-1
		}
	}
	return strings.TrimSpace(string(name) + " " + typed[length:])
}

// beginsWith reports whether a name is another, or goes on from the end of its
// model number, as "rx7900xtx" does from "rx7??0", but "m40" does not from "m4".
func beginsWith(name, start string) bool {
	rest, ok := strings.CutPrefix(shape(name), shape(start))
	if !ok || !digitsAgree(start, name) {
		return false
	}
	return rest == "" || strings.Contains(shape(start), "?") && rest[0] != '?'
}
