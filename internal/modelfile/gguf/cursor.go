package gguf

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// cursor reads a header. After its first error it yields zeros and empty values,
// so callers check once for each entry. Nothing it returns aliases data, except take.
type cursor struct {
	data []byte
	at   int
	// section names the part being read, for messages.
	section string
	err     error
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("the file is damaged: %s; fetch or convert it again", fmt.Sprintf(format, args...))
}

func incomplete(format string, args ...any) error {
	return fmt.Errorf("the file is incomplete: %s; download or copy it again", fmt.Sprintf(format, args...))
}

// cutError is that of a header which more bytes might complete.
type cutError struct{ error }

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// has reports whether count items of size bytes are left, and fails if not.
func (c *cursor) has(count uint64, size int) bool {
	switch {
	case c.err != nil:
	case count > uint64((len(c.data)-c.at)/size):
		err := incomplete("it ends after %d bytes, inside its %s", len(c.data), c.section)
		if count <= uint64((maxHeaderBytes-c.at)/size) {
			err = cutError{err}
		}
		c.fail(err)
	case c.at+int(count)*size > maxHeaderBytes:
		c.fail(damaged("its %s goes past the limit of %d MiB", c.section, maxHeaderBytes>>20))
	}
	return c.err == nil
}

func (c *cursor) take(count uint64, size int) []byte {
	if !c.has(count, size) {
		return nil
	}
	start := c.at
	c.at += int(count) * size
	return c.data[start:c.at]
}

func (c *cursor) uint32() uint32 {
	if b := c.take(1, 4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (c *cursor) uint64() uint64 {
	if b := c.take(1, 8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

func (c *cursor) string() string { return string(c.take(c.uint64(), 1)) }

// strings reads an array in two passes: one to check and measure it, and one to
// cut its items out of a single copy. A vocabulary costs two allocations.
func (c *cursor) strings(count uint64) []string {
	start := c.at
	for i := uint64(0); i < count && c.err == nil; i++ {
		c.take(c.uint64(), 1)
	}
	if c.err != nil {
		return nil
	}
	rest := string(c.data[start:c.at])
	list := make([]string, count)
	for i := range list {
		var length uint64
		if len(rest) >= 8 {
			length = binary.LittleEndian.Uint64([]byte(rest[:8]))
		}
		if len(rest) < 8 || length > uint64(len(rest)-8) {
			c.fail(mmap.ErrFault) // it was rewritten between the passes
			return nil
		}
		list[i], rest = rest[8:8+length], rest[8+length:]
	}
	return list
}

// value reads the type and the value of the named key.
func (c *cursor) value(key string) any {
	kind, count := c.uint32(), uint64(1)
	array := kind == kindArray
	if array {
		kind, count = c.uint32(), c.uint64()
	}
	switch {
	case kind == kindArray:
		c.fail(fmt.Errorf("key %.80q holds arrays within an array, which are not supported", key))
	case kind >= uint32(len(valueTypes)):
		c.fail(damaged("key %.80q has the unknown value type %d", key, kind))
	case kind != kindString:
		return c.fixed(valueTypes[kind], array, count)
	case array:
		return c.strings(count)
	default:
		return c.string()
	}
	return nil
}

// fixed reads a number or a bool, or an array of them.
func (c *cursor) fixed(t reflect.Type, array bool, count uint64) any {
	data := c.take(count, int(t.Size()))
	if c.err != nil {
		return nil
	}
	list := reflect.MakeSlice(reflect.SliceOf(t), int(count), int(count))
	if _, err := binary.Decode(data, binary.LittleEndian, list.Interface()); err != nil {
		c.fail(err)
	}
	if array {
		return list.Interface()
	}
	return list.Index(0).Interface()
}
