package roofline

const lineBytes = 64

// line is what memory delivers at once, so reading one word of it costs the whole. That
// keeps more lines in flight than a kernel could, which makes the speed a limit.
type line [lineBytes / 8]uint64

// mark writes each line's size in it, so that a reader's sum is the bytes that it fetched.
func mark(lines []line) (bytes uint64) {
	for i := range lines {
		lines[i][0] = lineBytes
	}
	return uint64(len(lines)) * lineBytes
}

// readers go through memory in one, two and four streams, since processors differ in which they prefetch best.
var readers = []func([]line) (bytes uint64){
	func(lines []line) (bytes uint64) {
		for i := range lines {
			bytes += lines[i][0]
		}
		return bytes
	},
	func(lines []line) (bytes uint64) {
		n := len(lines) / 2
		a, b := lines[:n], lines[n:][:n]
		for i := range a {
			bytes += a[i][0] + b[i][0]
		}
		return bytes
	},
	func(lines []line) (bytes uint64) {
		n := len(lines) / 4
		a, b, c, d := lines[:n], lines[n:][:n], lines[2*n:][:n], lines[3*n:][:n]
		for i := range a {
			bytes += a[i][0] + b[i][0] + c[i][0] + d[i][0]
		}
		return bytes
	},
}
