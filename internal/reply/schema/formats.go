package schema

const (
	monthDay = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`
	fourfold = `(?:0[48]|[2468][048]|[13579][26])`
	date     = `(?:[1-9]\d{3}-` + monthDay + `|(?:[1-9]\d` + fourfold + `|(?:[2468][048]|[13579][26])00)-02-29)`
	hours    = `(?:[01]\d|2[0-3]):[0-5]\d`
	clock    = hours + `:[0-5]\d(?:\.\d{1,6})?(?:Z|[+-]` + hours + `)`
	span     = `T(?:\d{1,6}H(?:\d{1,6}M(?:\d{1,6}S)?)?|\d{1,6}M(?:\d{1,6}S)?|\d{1,6}S)`
	duration = `P(?:(?:\d{1,6}D|\d{1,6}M(?:\d{1,6}D)?|\d{1,4}Y(?:\d{1,6}M(?:\d{1,6}D)?)?)(?:` + span + `)?|` + span + `|\d{1,6}W)`

	label   = `[A-Za-z0-9](?:-?[A-Za-z0-9]){0,19}`
	domain  = `(?:` + label + `\.){1,3}[A-Za-z]{2,12}`
	host    = `(?:` + domain + `|[A-Za-z](?:-?[A-Za-z0-9]){0,19})`
	mailbox = `[\w+-](?:\.?[\w+-]){0,30}`
	octet   = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4    = octet + `(?:\.` + octet + `){3}`
	hextet  = `[0-9a-fA-F]{1,4}`
	ipv6    = `(?:` + hextet + `(?::` + hextet + `){7}|(?:` + hextet + `(?::` + hextet + `){0,3})?::(?:` + hextet + `(?::` + hextet + `){0,2})?)`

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
	"uuid4":         `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`,
	"uri":           `^` + uri + `$`,
	"uri-reference": `^(?:` + uri + `|/(?:[\w.~-]` + unreserved + `*)?` + tail + `)$`,

	// OpenAPI's and pydantic's.
	"int32": "", "int64": "", "float": "", "double": "", "password": "", "binary": "", "path": "",
}

// otherFormats is the rest of the standard's. A pattern does not stand in for these, as it does for those that zod makes up.
var otherFormats = []string{"idn-email", "idn-hostname", "iri", "iri-reference", "uri-template", "json-pointer", "relative-json-pointer", "regex"}
