package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	monthDay = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`
	fourfold = `(?:0[48]|[2468][048]|[13579][26])`
	date     = `(?:[1-9]\d{3}-` + monthDay + `|(?:[1-9]\d` + fourfold + `|(?:[2468][048]|[13579][26])00)-02-29)`
	hours    = `(?:[01]\d|2[0-3]):[0-5]\d`
	clock    = hours + `:[0-5]\d(?:\.\d{1,6})?(?:Z|[+-]` + hours + `)`
	span     = `T(?:\d{1,6}H(?:\d{1,6}M(?:\d{1,6}S)?)?|\d{1,6}M(?:\d{1,6}S)?|\d{1,6}S)`
	duration = `P(?:(?:\d{1,6}D|\d{1,6}M(?:\d{1,6}D)?|\d{1,4}Y(?:\d{1,6}M(?:\d{1,6}D)?)?)(?:` + span + `)?|` + span + `|\d{1,6}W)`

	label      = `[A-Za-z0-9](?:-?[A-Za-z0-9]){0,19}`
	domain     = `(?:` + label + `\.){1,3}[A-Za-z]{2,12}`
	host       = `(?:` + domain + `|[A-Za-z](?:-?[A-Za-z0-9]){0,19})`
	mailbox    = `[\w+-](?:\.?[\w+-]){0,30}`
	octet      = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4       = octet + `(?:\.` + octet + `){3}`
	hextet     = `[0-9a-fA-F]{1,4}`
	ipv6       = `(?:` + hextet + `(?::` + hextet + `){7}|(?:` + hextet + `(?::` + hextet + `){0,3})?::(?:` + hextet + `(?::` + hextet + `){0,2})?)`
	interface4 = ipv4 + `/(?:3[0-2]|[12]?\d)`
	interface6 = ipv6 + `/(?:12[0-8]|1[01]\d|[1-9]?\d)`

	unreserved = `(?:[\w.~!$&'()*+,;=:@/-]|%[0-9a-fA-F]{2})`
	tail       = `(?:\?(?:` + unreserved + `|\?)*)?(?:#(?:` + unreserved + `|\?)*)?`
	uri        = `[a-z][a-z0-9+]{0,15}://(?:` + host + `|` + ipv4 + `)(?::[1-9]\d{0,3})?(?:/` + unreserved + `*)?` + tail
)

// formats has a pattern for the usual values of each, which is narrower than its standard. One that is empty only annotates.
var formats = map[string]string{
	"date":          `^` + date + `$`,
	"time":          `^` + clock + `$`,
	"date-time":     `^` + date + `T` + clock + `$`,
	"duration":      `^` + duration + `$`,
	"email":         `^` + mailbox + `@` + domain + `$`,
	"hostname":      `^` + host + `$`,
	"ipv4":          `^` + ipv4 + `$`,
	"ipv6":          `^` + ipv6 + `$`,
	"uuid":          `^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`,
	"uri":           `^` + uri + `$`,
	"uri-reference": `^(?:` + uri + `|/(?:[\w.~-]` + unreserved + `*)?` + tail + `)$`,
	"json-pointer":  `^(?:/(?:[^~/"\\\x00-\x1f]|~[01])*)*$`,

	// pydantic's and zod's.
	"uuid1": uuid(1), "uuid3": uuid(3), "uuid4": uuid(4), "uuid5": uuid(5), "uuid6": uuid(6), "uuid7": uuid(7), "uuid8": uuid(8),
	"base64":          `^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?$`,
	"fraction":        `^-?(?:0|[1-9]\d*)(?:/[1-9]\d*|\.\d+)?$`,
	"jwt":             `^eyJ[\w-]+\.[\w-]+\.[\w-]*$`,
	"multi-host-uri":  `^` + uri + `$`,
	"ipvanyaddress":   `^(?:` + ipv4 + `|` + ipv6 + `)$`,
	"ipv4interface":   `^` + interface4 + `$`,
	"ipv6interface":   `^` + interface6 + `$`,
	"ipvanyinterface": `^(?:` + interface4 + `|` + interface6 + `)$`,
	"ipv4network":     `^` + network4() + `$`,
	"ipv6network":     `^` + interface6 + `$`,
	"ipvanynetwork":   `^(?:` + network4() + `|` + interface6 + `)$`,

	// OpenAPI's, pydantic's, and zod's that have their patterns elsewhere.
	"int32": "", "int64": "", "float": "", "double": "", "password": "", "binary": "",
	"path": "", "file-path": "", "directory-path": "", "starts_with": "", "ends_with": "", "includes": "",
}

// padded is base64url as pydantic reads it. zod's has no padding, and spells out its own pattern.
const padded = `^(?:[\w-]{4})*(?:[\w-][AQgw]==|[\w-]{2}[AEIMQUYcgkosw048]=)?$`

// checkedFormats are those that no pattern here is enough for, but the checker knows.
var checkedFormats = []string{"iri", "iri-reference", "uri-template", "relative-json-pointer", "regex", "ipv6network", "ipvanynetwork"}

// standardFormats are those with a pattern here that the checker knows better.
var standardFormats = []string{"date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri", "uri-reference", "json-pointer"}

// knownFormat reports whether a format can be enforced or checked. A pattern beside it stands in for those that zod makes up, but not for the standard's.
func knownFormat(name string, spelledOut bool) bool {
	_, listed := formats[name]
	return listed || name == "base64url" || slices.Contains(checkedFormats, name) || spelledOut && !strings.HasPrefix(name, "idn-")
}

// format returns the pattern for a format, if it has one.
func (k keyword) format() string {
	name := k.text()
	_, spelledOut := k.schema.Values["pattern"]
	if !knownFormat(name, spelledOut) || slices.Contains(checkedFormats, name) {
		k.d.unsupported(k.n.path, fmt.Errorf(`the "format" %.40q cannot be enforced; give a "pattern" instead`, name))
	}
	if name == "base64url" && !spelledOut {
		return padded
	}
	return formats[name]
}

func uuid(version int) string {
	return fmt.Sprintf(`^[0-9a-f]{8}-[0-9a-f]{4}-%d[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`, version)
}

// network4 is an address and a length, past which the address has no bit set.
func network4() string {
	ways := []string{`0\.0\.0\.0/0`}
	for length := 1; length <= 32; length++ {
		whole := (length - 1) / 8
		var values []string
		for value := 0; value < 256; value += 256 >> (length - 8*whole) {
			values = append(values, strconv.Itoa(value))
		}
		ways = append(ways, fmt.Sprintf(`(?:%s\.){%d}(?:%s)(?:\.0){%d}/%d`, octet, whole, strings.Join(values, "|"), 3-whole, length))
	}
	return `(?:` + strings.Join(ways, "|") + `)`
}
